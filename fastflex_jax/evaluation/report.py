"""The sections of the reports of `pretrain` and `adapt`."""

import collections
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fastflex_jax.evaluation import confidence, plots, statistics
from fastflex_jax.evaluation import outcomes as scoring
from fastflex_jax.evaluation.outcomes import Outcome
from fastflex_jax.evaluation.page import Plot, Section, Table, percent
from fastflex_jax.evaluation.turn_tables import draw_turns
from fastflex_jax.sessions.domains import Domain

_SMOOTHING = 9
_DRAWN_TURNS = 80
_DRAWN_SESSIONS = 12
_DRAWN_CELLS = 30_000
_SESSIONS_AS_BARS = 40
_MOST_BANDS = 4
_FEWEST_SCORED_ROWS = 20
_THRESHOLDS = (0, 0.5, 0.8, 0.9, 0.95)
_COPY_COLUMNS = {
    "correct": "turns right (%)",
    "weights": "share chosen (%)",
    "diverged": "turns diverged (%)",
    "losses": "median loss",
}


def adaptation_sections(
    domain: Domain,
    outcomes: Sequence[Outcome],
    config: Mapping[str, Any],
    model_name: str | None = None,
) -> list[Section]:
    figures = scoring.figures(outcomes)
    overall = statistics.estimate(scoring.accuracies(outcomes))
    rows = [
        ["online accuracy, mean over sessions", overall.text(), figures["turns"]],
        *(
            [f"utterances: {name}", percent(part["accuracy"]), part["turns"]]
            for name, part in figures["by_familiarity"].items()
        ),
    ]
    if "top_5_accuracy" in figures:
        top_5 = statistics.estimate([outcome.top_5_accuracy for outcome in outcomes])
        rows.insert(1, ["among the first five guesses", top_5.text(), figures["turns"]])
    model = f", with the model {model_name}" if model_name else ""
    summary = (
        f"The learner is {config.get('learner')}{model}. "
        "Each turn was predicted before its target was seen. In the second half of a session, "
        f"{percent(figures['second_half_accuracy'])}% were right."
    )
    if share := figures.get("inexpressible_share"):
        summary += f" {listed_text(share)}"
    if overall.low is not None:
        summary += " The interval is 95%, over sessions."
    sections = [
        Section("Result", [summary, Table(["", "accuracy (%)", "turns"], rows)]),
        Section("Learning curve", banded_curves({"": [outcomes]})),
        *_by_position(figures),
        *_confidence(outcomes),
        *_copies(outcomes),
        Section("Accuracy by session", _by_session(outcomes)),
        Section("Turns", _drawn(domain, outcomes)),
        _settings({**config, **({"model": f"{model_name} ({config['model']})"} if model else {})}),
    ]
    if figures["skipped"]:
        sections.append(
            Section("Skipped lines", [Table(["note"], [[n] for n in figures["skipped"]])])
        )
    return sections


def listed_text(unlisted: float) -> str:
    return f"The target was among the candidates in {1 - unlisted:.1%} of the predictions."


def beside_table(learner: str, figures: Mapping[str, Any], others: Mapping[str, Any]) -> Table:
    """The stored figures of release 0.2.0 tell only new utterances from repeated ones."""
    split = "by_familiarity" if "by_familiarity" in figures else "by_novelty"
    rows = [
        [
            name,
            percent(each["online_accuracy"]),
            *(percent(p["accuracy"]) for p in each[split].values()),
        ]
        for name, each in {learner: figures, **others}.items()
    ]
    return Table(["right (%)", "all turns", *figures[split]], rows)


def pretraining_summary(figures: Mapping[str, Any]) -> str:
    """Releases up to 0.4.0 did not count the validation rows."""

    def score(accuracy: float, count: int | None, split: str, is_estimate: bool = False) -> str:
        rows = (
            f"the {split} rows" if count is None else f"{count:,} {split} row{'s' * (count != 1)}"
        )
        if count is not None and count < _FEWEST_SCORED_ROWS:
            return f"no figure from {rows}, which is too few"
        return f"{'an estimated ' * is_estimate}{accuracy:.1%} of {rows}"

    validation = score(
        figures["validation_accuracy"],
        figures.get("validation_turns"),
        "validation",
        figures.get("validation_accuracy_is_estimate", False),
    )
    test = score(figures["accuracy"], figures.get("turns"), "test")
    return f"Whole states right at step {figures['best_step']:,}: {validation}; {test}."


def pretraining_sections(
    domain: Domain, figures: Mapping[str, Any], test: Sequence[Outcome], config: Mapping[str, Any]
) -> list[Section]:
    steps, accuracies = ([each[n] for each in figures["history"]] for n in ("step", "accuracy"))
    is_estimate = figures["validation_accuracy_is_estimate"]
    title = f"{'estimated ' * is_estimate}validation accuracy"
    method = ["It is judged from the scores of the true answers, with no search."] * is_estimate
    curve = Section(
        title.capitalize(), [*method, plots.curves(title, {"": (steps, accuracies)}, "step")]
    )
    wrong = [row for row in scoring.prediction_rows(test) if not row["correct"]]
    mistakes = draw_turns(domain, wrong[:10]) if wrong else "There were none."
    return [
        Section("Result", [f"{pretraining_summary(figures)} {figures['held_out']}"]),
        *[curve] * (figures["validation_turns"] >= _FEWEST_SCORED_ROWS),
        Section("First mistakes on the test split", [mistakes]),
        _settings(config),
    ]


def learning_curves(
    by_turn: Mapping[str, Sequence[float]], bands: Mapping[str, Any] | None = None, note: str = ""
) -> list[str | Plot]:
    series = {name: (range(1, len(v) + 1), _smoothed(v).tolist()) for name, v in by_turn.items()}
    return [
        f"Accuracy at each turn, as a moving mean over {_SMOOTHING} turns, for as long as a "
        f"quarter of the sessions last. {note}".strip(),
        plots.curves("accuracy by turn", series, "turn", bands=bands),
    ]


def banded_curves(runs: Mapping[str, Sequence[Sequence[Outcome]]]) -> list[str | Plot]:
    """Each run has its outcomes for one seed or more."""
    by_turn, bands = {}, {}
    for name, seeds in runs.items():
        marks = collections.defaultdict(list)
        for outcome in itertools.chain(*seeds):
            marks[outcome.session.name].append(outcome.correct)
        sessions = [np.mean(each, axis=0) for each in marks.values()]
        by_turn[name] = np.mean(list(map(scoring.accuracy_by_turn, seeds)), axis=0).tolist()
        if len(sessions) > 1 and len(runs) <= _MOST_BANDS:
            smooth, turns = list(map(_smoothed, sessions)), range(len(by_turn[name]))
            columns = [[each[t] for each in smooth if t < len(each)] for t in turns]
            ends = [statistics.estimate(column)[1:] for column in columns]
            bands[name] = np.array(ends, float).T
    note = "A band is a 95% interval over sessions." * bool(bands)
    return learning_curves(by_turn, {name: tuple(band) for name, band in bands.items()}, note)


def _smoothed(values: Any) -> np.ndarray:
    reach = _SMOOTHING // 2
    return np.array(
        [np.mean(values[max(t - reach, 0) : t + reach + 1]) for t in range(len(values))]
    )


def position_table(figures: Mapping[str, Any]) -> Table:
    parts = enumerate(figures["by_position"], start=1)
    rows = [[number, percent(part["accuracy"]), part["turns"]] for number, part in parts]
    return Table(["place in the conversation", "accuracy (%)", "turns"], rows)


def _by_position(figures: Mapping[str, Any]) -> list[Section]:
    return [Section("Conversations", [position_table(figures)])] if "by_position" in figures else []


def _confidence(outcomes: Sequence[Outcome]) -> list[Section]:
    if not (sure := scoring.confidences(outcomes)):
        return []
    bins = confidence.reliability(*sure)
    summary = (
        f"The calibration error is {bins.calibration_error:.3f}. That is the gap between "
        "confidence and accuracy in each tenth of the range of confidence, as a mean over turns. "
        "A point under the line is overconfident."
    )
    reliability = plots.scatter(
        "reliability", bins.confidence, bins.accuracy, "confidence (%)", "accuracy (%)"
    )
    levels = np.quantile(sure[0], np.linspace(0, 0.98, 50), method="lower").tolist()
    _, shares, accuracies = zip(*confidence.answering_the_surest(*sure, levels), strict=True)
    series = {"": ([100 * share for share in shares], accuracies)}
    curve = plots.curves("accuracy when it may abstain", series, "turns answered, surest first (%)")
    rows = [
        [f"{least:g}", percent(share), percent(accuracy)]
        for least, share, accuracy in confidence.answering_the_surest(*sure, _THRESHOLDS)
    ]
    table = Table(["min_confidence", "turns answered (%)", "right, of those (%)"], rows)
    return [Section("Confidence", [summary, reliability, curve, table])]


def _copies(outcomes: Sequence[Outcome]) -> list[Section]:
    """An ensemble's copies: how far apart they were, and which of them the rule trusted."""
    turns = [details for outcome in outcomes for details in outcome.details or [{}]]
    if not all(len(turn.get("copy_correct", ())) > 1 for turn in turns):
        return []

    def by_turn(score: Callable[[list[bool]], Any]) -> list[float]:
        return scoring.mean_by_turn(
            [[score(turn["copy_correct"]) for turn in each.details or ()] for each in outcomes]
        )

    curves = {"the prediction": scoring.accuracy_by_turn(outcomes), "a copy": by_turn(np.mean)}
    band = {"a copy": (_smoothed(by_turn(all)), _smoothed(by_turn(any)))}
    note = "The band runs from turns on which every copy was right to those on which any was."
    columns = {
        title: np.array([turn[f"copy_{name}"] for turn in turns], float).T
        for name, title in _COPY_COLUMNS.items()
        if f"copy_{name}" in turns[0]
    }

    def summary(title: str, values: np.ndarray) -> str:
        if title.endswith("(%)"):
            return percent(values.mean())
        return f"{np.median(np.nan_to_num(values, nan=np.inf)):.2f}"

    rows = [
        [n + 1, *(summary(title, values[n]) for title, values in columns.items())]
        for n in range(len(turns[0]["copy_correct"]))
    ]
    header = ["copy", *columns]
    return [Section("The copies", [*learning_curves(curves, band, note), Table(header, rows)])]


def _by_session(outcomes: Sequence[Outcome]) -> list[Plot | Table]:
    names = [outcome.session.name for outcome in outcomes]
    accuracies = scoring.accuracies(outcomes)
    header = ["session", "turns", "accuracy (%)"]
    rows = [[o.session.name, len(o.predictions), percent(o.accuracy)] for o in outcomes]
    if any(outcome.session.live_ranks for outcome in outcomes):
        header.append("the game's live parser (%)")
        for row, outcome in zip(rows, outcomes, strict=True):
            row.append(percent(outcome.session.live_accuracy()))
    if len(outcomes) == 1:
        return [Table(header, rows)]
    if len(outcomes) <= _SESSIONS_AS_BARS:
        plot = plots.bars("accuracy by session", names, {"": accuracies})
    else:
        plot = plots.histogram("accuracy by session", accuracies, "sessions")
    return [plot, Table(header, rows, fold="As a table")]


def _drawn(domain: Domain, outcomes: Sequence[Outcome]) -> list[str | Table]:
    items: list[str | Table] = [
        f"Up to {_DRAWN_TURNS} evenly spaced turns of each of the first {_DRAWN_SESSIONS} "
        f"sessions. {domain.legend} predictions.jsonl holds all the turns."
    ]
    for outcome in outcomes[:_DRAWN_SESSIONS]:
        rows = list(scoring.prediction_rows([outcome]))
        largest = max(_cells(turn.target) for turn in outcome.session.turns)
        room = _DRAWN_CELLS // (min(len(outcomes), _DRAWN_SESSIONS) * max(largest, 1))
        count = min(len(rows), _DRAWN_TURNS, max(room, 1))
        indices = np.linspace(0, len(rows) - 1, count).round().astype(int)
        fold = outcome.session.name if len(outcomes) > 1 else None
        items.append(draw_turns(domain, [rows[index] for index in indices], fold))
    return items


def _cells(state: Any) -> int:
    """JSON is drawn as a short difference, whatever its size."""
    return 30 if isinstance(state, dict | list) else sum(map(len, state))


def _settings(config: Mapping[str, Any]) -> Section:
    def text(value: Any) -> str:
        if isinstance(value, Mapping):
            return ", ".join(f"{name} {inner}" for name, inner in value.items())
        return str(value)

    rows = [[name, text(value)] for name, value in config.items() if name != "sessions"]
    return Section("Settings", [Table(["setting", "value"], rows)])
