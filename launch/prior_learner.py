"""The prior learner on the 96 test speakers and on word recovery, with an ablation.

    python launch/prior_learner.py --out runs/prior_learner

About 10 minutes on two cores. Expect over 45% as typed, and over 37% with random words.
"""

import dataclasses
import itertools
import time
from collections.abc import Sequence

import cells
import numpy as np
import table2

from fastflex_jax import bundled, catalog
from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.domains.blocks.simulation import speakers
from fastflex_jax.evaluation import adaptation, outcomes, report, statistics
from fastflex_jax.evaluation.outcomes import accuracies
from fastflex_jax.evaluation.page import Section, Table, percent
from fastflex_jax.evaluation.statistics import Estimate
from fastflex_jax.learners.prior.learner import Parts, PriorLearner
from fastflex_jax.learners.prior.method import PriorMethod
from fastflex_jax.learners.prior.refit import Variances
from fastflex_jax.sessions.invented_words import replace_words
from fastflex_jax.sessions.turns import Session

TYPED, RANDOM, WHOLE = "as typed", "random words", "the whole learner"
PUBLISHED_PARSER = 33.3
# With no reader to correct, the log-linear model must do all the work, under a wider prior.
_ALONE = Variances(0.3, 0.5, 0.3, 0.01, 0.1)
ABLATIONS = {
    "the log-linear model alone": Parts(history=False, reader=False, correction=_ALONE),
    "with the lexicon and hints": Parts(reader=False, correction=_ALONE),
    "the reader alone, learning nothing online": Parts(history=False, correction=None),
    "with the lexicon and hints, and no log-linear model": Parts(correction=None),
    WHOLE: Parts(),
}


@dataclasses.dataclass(frozen=True)
class Size:
    timed_turn: int


def both_ways(sessions: Sequence[Session]) -> dict[str, Sequence[Session]]:
    return {TYPED: sessions, RANDOM: list(map(replace_words, sessions))}


def milliseconds_a_turn(turn: int) -> float:
    """The median, over simulated speakers, of the time to rank and then learn that turn."""
    times = []
    for session in itertools.islice(speakers.sessions("timing", 2 * turn), 0, 20, 4):
        learner = PriorLearner(bundled.prior_model())
        for earlier in session.turns[:turn]:
            began = time.perf_counter()
            learner.rank(earlier.request)
            learner.learn(earlier.request, earlier.target)
        times.append(time.perf_counter() - began)
    return 1000 * float(np.median(times))


def measure(context: Context, size: Size) -> Figures:
    model = bundled.prior_model()
    methods = {name: PriorMethod(model, parts) for name, parts in ABLATIONS.items()}
    test = context.sessions("shrdlurn", "test")
    parser = adaptation.adapt(catalog.method_of("parser", None, {}), test, context.engine)
    people: Figures = {}
    for way, sessions in both_ways(test).items():
        played = adaptation.sweep(list(methods.values()), sessions, context.engine)
        whole = played[-1]
        people[way] = {
            "ablation": dict(
                zip(methods, map(statistics.estimate, map(accuracies, played)), strict=True)
            ),
            "top_5": statistics.estimate([outcome.top_5_accuracy for outcome in whole]),
            "over_parser": statistics.paired_difference(accuracies(whole), accuracies(parser)),
            "by_turn": np.round(outcomes.accuracy_by_turn(whole), 3).tolist(),
        }

    def scores(sessions: Sequence[Session]) -> dict[str, np.ndarray]:
        return {
            way: np.array(accuracies(adaptation.adapt(methods[WHOLE], spoken, context.engine)))
            for way, spoken in both_ways(sessions).items()
        }

    recovery = context.sessions("word_recovery")
    figures = {
        "prior": model.fingerprint(),
        "speakers": len(test),
        "people": people,
        "parser_by_turn": np.round(outcomes.accuracy_by_turn(parser), 3).tolist(),
        "validation": {
            w: s.mean() for w, s in scores(context.sessions("shrdlurn", "validation")).items()
        },
        "recovery": {
            way: {name: part.mean() for name, part in table2.by_condition(recovery, each).items()}
            for way, each in scores(recovery).items()
        },
        "turn": [size.timed_turn, milliseconds_a_turn(size.timed_turn)],
    }
    return cells.rounded(figures)


def present(figures: Figures) -> list[Section]:
    people = figures["people"]
    method = (
        f"Mean online accuracy in percent over the full logs of {figures['speakers']} test "
        "speakers, with 95% intervals over them. With random words, each word, number "
        "and mark is replaced in one way throughout a session. Only that row compares with the "
        "published parser, which knows no English."
    )
    main = [
        [
            way,
            Estimate(*row["ablation"][WHOLE]).text(),
            Estimate(*row["top_5"]).text(),
            Estimate(*row["over_parser"]).text("+"),
            PUBLISHED_PARSER if way == RANDOM else "",
            percent(figures["validation"][way]),
        ]
        for way, row in people.items()
    ]
    header = ["", "top 1", "top 5", "over our parser", "published parser", "validation speakers"]
    by_turn = {way: row["by_turn"] for way, row in people.items()}
    curves = report.learning_curves({**by_turn, "the parser": figures["parser_by_turn"]})
    cost = "Ranking and then learning turn {} takes {:.0f} ms on one core.".format(*figures["turn"])
    ablation = [
        ["yes" if used else "no" for used in (parts.reader, parts.history, parts.correction)]
        + [Estimate(*row["ablation"][name]).text() for row in people.values()]
        for name, parts in ABLATIONS.items()
    ]
    recovery = [[way, *map(percent, row.values())] for way, row in figures["recovery"].items()]
    recovery.append(["Table 2's row 1, published", *table2.ROWS[table2.FIRST][1]])
    return [
        Section("Human speakers", [method, Table(header, main), *curves, cost]),
        Section(
            "What each part adds",
            [Table(["reader", "lexicon and hints", "log-linear model", *people], ablation)],
        ),
        Section("Word recovery", [Table(["corrupted", *figures["recovery"][TYPED]], recovery)]),
    ]


EXPERIMENT = Experiment(
    "launch/prior_learner.py",
    "The prior learner",
    __doc__,
    {"two_cores": Size(100), "paper": Size(100), "tiny": Size(2)},
    measure,
    present,
    datasets=("shrdlurn", "word_recovery"),
)

if __name__ == "__main__":
    EXPERIMENT.launch()
