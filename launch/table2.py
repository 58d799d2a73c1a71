"""Table 2: recovering corrupted words, on the 35 published sessions (section 4.2).

    python launch/table2.py --out runs/table2

About 25 minutes on two cores. Expect row 1 above 85% for one to three words, and 65% for all.
"""

import dataclasses
import itertools
from collections.abc import Sequence

import common
import numpy as np

from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.domains.blocks import corruption
from fastflex_jax.evaluation import adaptation, plots, statistics
from fastflex_jax.evaluation.outcomes import accuracies
from fastflex_jax.evaluation.page import Section, Table, percent
from fastflex_jax.learners.ensemble.method import EnsembleMethod
from fastflex_jax.online.regimes import Regime
from fastflex_jax.sessions.turns import Session

CONDITIONS = ("1 word", "2 words", "3 words", "all words")
FIRST, SINGLE = "1. reuse all, adapt new words", "4. as row 1, with k = 1"
_RANDOM_ENCODER, _ALL_RANDOM = (93.8, 85.9, 82.4, 55.5), (43.3, 35.5, 36.1, 36.7)
# The authors' code copies the trained encoder even where the paper says that it is random.
ROWS = {
    FIRST: (Regime("all", "new_words"), (90.9, 88.1, 86.1, 73.3)),
    "2. reuse decoder, adapt encoder": (Regime("decoder", "encoder"), _RANDOM_ENCODER),
    "2. as coded: reuse all, adapt encoder": (Regime("all", "encoder"), _RANDOM_ENCODER),
    "3. reuse nothing, adapt all": (Regime("none", "all"), _ALL_RANDOM),
    "3. as coded: reuse encoder, adapt all": (Regime("encoder", "all"), _ALL_RANDOM),
    SINGLE: (Regime("all", "new_words"), (86.1, 84.3, 81.8, 55.0)),
}


def condition(session: Session) -> str:
    """A session's name lists its corrupted words."""
    return CONDITIONS[-1 if session.name == "all" else session.name.count("_")]


def by_condition(sessions: Sequence[Session], scores: np.ndarray) -> dict[str, np.ndarray]:
    """Splits the last axis of `scores`, which runs over sessions."""
    conditions = np.array([condition(session) for session in sessions])
    return {name: scores[..., conditions == name] for name in CONDITIONS if name in conditions}


def measure(context: Context, size: common.Size) -> Figures:
    model = context.model_or(size.pretraining)
    sessions = context.sessions("word_recovery")
    searches, scores, seeds = {}, {}, {}
    for row, (regime, _) in ROWS.items():
        seeds[row] = size.seeds if size.exhaustive or row in (FIRST, SINGLE) else size.seeds[:1]
        validation = [
            corruption.corrupted_speaker(corruption.VALIDATION_WORDS, seed=seed)
            for seed in seeds[row]
        ]
        start = dataclasses.replace(size.settings(), copies=1 if row == SINGLE else size.copies)
        method, searches[row] = common.tune(
            context, size, row, EnsembleMethod(model, regime, start), validation
        )
        repeats = [
            dataclasses.replace(method, settings=dataclasses.replace(method.settings, seed=seed))
            for seed in seeds[row]
        ]
        played = adaptation.sweep(repeats, sessions, context.engine)
        scores[row] = np.array([accuracies(repeat) for repeat in played])
    gains = by_condition(sessions, scores[FIRST] - scores[SINGLE])
    return {
        "model": model.fingerprint(),
        "seeds": seeds,
        "accuracy": {
            row: {name: part.mean() for name, part in by_condition(sessions, scores[row]).items()}
            for row in ROWS
        },
        # A condition with one session has only its seeds to vary.
        "gain_from_copies": {
            name: statistics.difference(gain.mean(0) if gain.shape[1] > 1 else gain[:, 0])
            for name, gain in gains.items()
        },
        "gain_from_trained_encoder": {
            row[:1]: statistics.paired_difference(scores[row].mean(0), scores[printed].mean(0))
            for printed, row in itertools.pairwise(ROWS)
            if row[:1] == printed[:1]
        },
        "searches": searches,
    }


def present(figures: Figures) -> list[Section]:
    accuracy, gains = figures["accuracy"], figures["gain_from_copies"]
    published = {row: dict(zip(CONDITIONS, ROWS[row][1], strict=True)) for row in ROWS}
    rows = [
        [
            row,
            ", ".join(map(str, figures["seeds"][row])),
            *(f"{percent(ours)} [{published[row][name]}]" for name, ours in accuracy[row].items()),
        ]
        for row in accuracy
    ]
    gain_rows = [
        [
            name,
            statistics.Estimate(*gain).text("+"),
            f"{published[FIRST][name] - published[SINGLE][name]:+.1f}",
        ]
        for name, gain in gains.items()
    ]
    series = {row: list(by_name.values()) for row, by_name in accuracy.items()}
    added = " and ".join(
        f"{statistics.Estimate(*gain).text('+')} points to row {row}"
        for row, gain in figures["gain_from_trained_encoder"].items()
    )
    as_coded = (
        "The rows marked as coded start from the trained encoder, as the authors' code does. Over "
        f"all sessions that adds {added}, with 95% intervals over sessions."
    )
    return [
        Section(
            "Online accuracy",
            [
                "In percent, as a mean over sessions and seeds. Published figures are in brackets.",
                Table(["", "seeds", *gains], rows),
                plots.bars("accuracy by condition", list(gains), series),
                as_coded,
            ],
        ),
        Section(
            "Seven copies against one",
            [
                "Row 1 minus row 4, in points, with 95% intervals over sessions. The "
                "last condition has one session, so its interval is over the few seeds, and too "
                "narrow.",
                Table(["corrupted", "ours", "published"], gain_rows),
            ],
        ),
        Section(
            "Settings",
            [
                "Chosen on generated sessions, one for each seed, that corrupt the paper's "
                "validation words.",
                common.search_table(figures["searches"]),
            ],
        ),
    ]


EXPERIMENT = Experiment(
    "launch/table2.py",
    "Table 2: word recovery",
    __doc__,
    common.SIZES,
    measure,
    present,
    datasets=("word_recovery",),
    takes_model=True,
)

if __name__ == "__main__":
    EXPERIMENT.launch()
