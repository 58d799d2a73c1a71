"""Two learners that are not networks: Wang et al.'s parser, and plain recall.

    python launch/baselines.py --out runs/baselines

About a minute on two cores. Expect the parser above 31% on the full logs. Neither learner has a
size or anything random in it, so --paper and --tiny change nothing.
"""

import common
import numpy as np
import table2

from fastflex_jax import catalog
from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.evaluation import adaptation, statistics
from fastflex_jax.evaluation.outcomes import accuracies
from fastflex_jax.evaluation.page import Section, Table, percent
from fastflex_jax.evaluation.statistics import Estimate

BASELINES = ("parser", "memory")

SUBSETS = {"full logs": "all", "paper's subset": "paper"}
PUBLISHED_PARSER = {"full logs": 33.3, "all words": 55}


def measure(context: Context, _size: common.Size) -> Figures:
    methods = [catalog.method_of(name, None, {}) for name in BASELINES]
    speakers: Figures = {}
    for name, subset in SUBSETS.items():
        sessions = context.sessions("shrdlurn", "test", subset)
        speakers[name] = {
            learner: statistics.estimate(accuracies(played))
            for learner, played in zip(
                BASELINES, adaptation.sweep(methods, sessions, context.engine), strict=True
            )
        }
        speakers[name]["live"] = statistics.estimate([s.live_accuracy() or 0.0 for s in sessions])
    sessions = context.sessions("word_recovery")
    played = adaptation.sweep(methods, sessions, context.engine)
    scores = np.array([accuracies(method) for method in played])
    recovery = {
        name: dict(zip(BASELINES, part.mean(1), strict=True))
        for name, part in table2.by_condition(sessions, scores).items()
    }
    return {"speakers": speakers, "word_recovery": recovery}


def present(figures: Figures) -> list[Section]:
    speakers = [
        [
            name,
            Estimate(*row["parser"]).text(),
            PUBLISHED_PARSER.get(name, ""),
            percent(row["live"][0]),
            Estimate(*row["memory"]).text(),
        ]
        for name, row in figures["speakers"].items()
    ]
    recovery = [
        [name, percent(row["parser"]), PUBLISHED_PARSER.get(name, ""), percent(row["memory"])]
        for name, row in figures["word_recovery"].items()
    ]
    return [
        Section(
            "Human speakers",
            [
                "Mean online accuracy in percent over the test speakers, with 95% intervals. The "
                "live parser's is the share of turns at which the logs show that it ranked the "
                "target first.",
                Table(["turns", "parser", "published parser", "live parser", "memory"], speakers),
            ],
        ),
        Section(
            "Word recovery",
            [
                "Both start knowing no words, so corruption costs them nothing. The parser has "
                "only the game's actions, which cannot name a pile by its number.",
                Table(["corrupted", "parser", "published parser", "memory"], recovery),
            ],
        ),
    ]


EXPERIMENT = Experiment(
    "launch/baselines.py",
    "Baselines",
    __doc__,
    common.SIZES,
    measure,
    present,
    datasets=("shrdlurn", "word_recovery"),
)

if __name__ == "__main__":
    EXPERIMENT.launch()
