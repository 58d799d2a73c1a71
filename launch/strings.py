"""String editing: the text task on 14 people who describe edits to words.

    python launch/strings.py --out runs/strings

About 4 minutes on one core. Expect about 80% from the bundled model. --paper adds Algorithm 1.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

from fastflex_jax import catalog
from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.evaluation import adaptation, outcomes, report, statistics
from fastflex_jax.evaluation.outcomes import Outcome, accuracies
from fastflex_jax.evaluation.page import Section, Table
from fastflex_jax.evaluation.statistics import Estimate
from fastflex_jax.learners.in_context.text.model import TextModel
from fastflex_jax.sessions import discovery
from fastflex_jax.sessions.invented_words import replace_words
from fastflex_jax.sessions.turns import Session

FROZEN, META = "pre-trained and frozen", "the meta-learner"
# Each online row's learner and options. All else is as `fastflex adapt` has it.
ONLINE: dict[str, tuple[str, dict[str, Any]]] = {
    "Algorithm 1": ("ensemble", {}),
    META: ("meta", {}),
}
ROWS = ("changing nothing", FROZEN, "Algorithm 1", META)
ENGLISH, REPLACED = "in their own words", "with their words replaced"


@dataclasses.dataclass(frozen=True)
class Size:
    learners: tuple[str, ...] = tuple(ONLINE)


def play(context: Context, model: TextModel, size: Size, sessions: Sequence[Session]) -> Figures:
    played = {
        ROWS[0]: [Outcome(each, tuple(turn.state for turn in each.turns)) for each in sessions],
        FROZEN: adaptation.adapt(
            catalog.method_of("frozen", model, {}, "text"), sessions, context.engine
        ),
    }
    for row in size.learners:
        learner, options = ONLINE[row]
        method = catalog.method_of(learner, model, options, "text")
        played[row] = adaptation.adapt(method, sessions, context.engine)
    return {
        row: {
            "accuracy": statistics.estimate(accuracies(each)),
            "gain": statistics.paired_difference(accuracies(each), accuracies(played[FROZEN])),
            "by_turn": [round(mean, 4) for mean in outcomes.accuracy_by_turn(each)],
        }
        for row, each in played.items()
    } | {"calibration_error": outcomes.figures(played[META])["calibration_error"]}


def measure(context: Context, size: Size) -> Figures:
    model: Any = context.model or catalog.load_model("strings")
    sessions = discovery.read_sessions(model.domain, [context.data["strings"]], "test")
    return {
        "strings": model.fingerprint(),
        "speakers": len(sessions),
        "turns": sum(len(session.turns) for session in sessions),
        ENGLISH: play(context, model, size, sessions),
        REPLACED: play(context, model, size, list(map(replace_words, sessions))),
    }


def present(figures: Figures) -> list[Section]:
    method = (
        "Mean online accuracy in percent over {speakers} test speakers and their {turns} turns, "
        "with seed 0. Intervals are 95%, over speakers. A gain is over the frozen "
        "model, paired by speaker.".format(**figures)
    )

    def texts(row: str, words: str) -> list[str]:
        found = figures[words][row]
        is_adapted = row in ("Algorithm 1", META)
        return [
            Estimate(*found["accuracy"]).text(),
            Estimate(*found["gain"]).text("+") * is_adapted,
        ]

    shown = [row for row in ROWS if row in figures[ENGLISH]]
    rows = [[row, *texts(row, ENGLISH), *texts(row, REPLACED)] for row in shown]
    curves = {row: figures[REPLACED][row]["by_turn"] for row in shown[1:]}
    table = Table(["", ENGLISH, "gain", REPLACED, "gain"], rows)
    errors = (figures[words]["calibration_error"] for words in (ENGLISH, REPLACED))
    calibration = "The meta-learner's calibration errors are {:.3f} and {:.3f}.".format(*errors)
    return [
        Section("Online accuracy", [method, table, calibration]),
        Section("Learning replaced words", report.learning_curves(curves)),
    ]


EXPERIMENT = Experiment(
    "launch/strings.py",
    "String editing",
    __doc__,
    {"two_cores": Size((META,)), "paper": Size(), "tiny": Size((META,))},
    measure,
    present,
    datasets=("strings",),
    takes_model=True,
    load_model=TextModel.load,
)

if __name__ == "__main__":
    EXPERIMENT.launch()
