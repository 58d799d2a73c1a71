"""The meta-learner on the 96 test speakers and on word recovery, and on moves and swaps.

    python launch/meta_learner.py --out runs/meta_learner

About 5 minutes on one core.
"""

import collections
import dataclasses
import random
from collections.abc import Sequence

import cells
import numpy as np
import prior_learner
import table2

import fastflex_jax as ff
from fastflex_jax import bundled
from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.evaluation import adaptation, outcomes, statistics
from fastflex_jax.evaluation.outcomes import Outcome
from fastflex_jax.evaluation.page import Section, Table, percent
from fastflex_jax.evaluation.statistics import Estimate
from fastflex_jax.learners.in_context.method import MetaMethod
from fastflex_jax.sessions.turns import Session, Turn

_PHRASE, _USES, _FIRST_SCORED_USE = "do the usual thing", 10, 4


@dataclasses.dataclass(frozen=True)
class Size:
    """`rehashings` of the validation speakers' words are averaged. Each habit has `speakers`."""

    rehashings: int = 4
    speakers: int = 16


def with_a_habit(habit: str, number: int) -> Session:
    """Ordinary turns, among which a phrase moves or swaps the tops of two fixed piles."""
    rng, turns = random.Random(f"{habit} {number}"), []
    source, goal = rng.choice([(0, -1), (-1, 0), (0, 1), (1, 3), (-2, 0), (2, -1)])
    for ordinary in next(ff.simulate("blocks", number, _USES)).turns:
        state = [rng.choices(range(4), k=rng.randint(1, 3)) for _ in range(rng.randint(4, 7))]
        target = [list(pile) for pile in state]
        if habit == "move":
            target[goal].append(target[source].pop())
        else:
            target[source][-1], target[goal][-1] = state[goal][-1], state[source][-1]
        before, after = (tuple(map(tuple, each)) for each in (state, target))
        turns += [ordinary] * (number % 2) + [Turn(before, _PHRASE, after)]
    return Session(f"{habit} {number}", tuple(turns))


def on_the_phrase(played: Outcome) -> list[bool]:
    pairs = zip(played.session.turns, played.correct, strict=True)
    return [right for turn, right in pairs if turn.utterance == _PHRASE][_FIRST_SCORED_USE - 1 :]


def averaged(runs: Sequence[Outcome]) -> float:
    """One speaker's accuracy, where each turn takes the state with most probability in all."""
    right = []
    for number, turn in enumerate(runs[0].session.turns):
        totals = collections.Counter[object]()
        for run in runs:
            totals.update(dict((run.guesses or ())[number]))
        right.append(totals.most_common(1)[0][0] == turn.target)
    return float(np.mean(right))


def measure(context: Context, size: Size) -> Figures:
    method = MetaMethod(bundled.meta_model())

    def played(sessions: Sequence[Session]) -> dict[str, list[outcomes.Outcome]]:
        ways = prior_learner.both_ways(sessions)
        return {way: adaptation.adapt(method, each, context.engine) for way, each in ways.items()}

    test, validation = (context.sessions("shrdlurn", split) for split in ("test", "validation"))
    recovery, checks = context.sessions("word_recovery"), played(validation)
    habits = {h: [with_a_habit(h, n) for n in range(size.speakers)] for h in ("move", "swap")}
    rehashed = [
        adaptation.adapt(method, [ff.replace_words(s, seed) for s in validation], context.engine)
        for seed in range(size.rehashings)
    ]
    figures = {
        "meta": method.model.fingerprint(),
        "speakers": len(test),
        "people": {
            way: {
                "top_1": statistics.estimate(outcomes.accuracies(each)),
                "top_5": statistics.estimate([outcome.top_5_accuracy for outcome in each]),
                "calibration_error": outcomes.figures(each)["calibration_error"],
                "validation": outcomes.online_accuracy(checks[way]),
            }
            for way, each in played(test).items()
        },
        "recovery": {
            way: {
                name: part.mean()
                for name, part in table2.by_condition(
                    recovery, np.array(outcomes.accuracies(each))
                ).items()
            }
            for way, each in played(recovery).items()
        },
        "habits": {
            habit: np.mean(list(map(on_the_phrase, adaptation.adapt(method, each, context.engine))))
            for habit, each in habits.items()
        },
        "rehashing": {
            "count": size.rehashings,
            "each": np.mean(list(map(outcomes.online_accuracy, rehashed))),
            "averaged": np.mean(list(map(averaged, zip(*rehashed, strict=True)))),
        },
    }
    return cells.rounded(figures)


def present(figures: Figures) -> list[Section]:
    method = (
        f"Mean online accuracy in percent over the full logs of {figures['speakers']} test "
        "speakers, with 95% intervals over them."
    )
    people = [
        [
            way,
            *(Estimate(*row[n]).text() for n in ("top_1", "top_5")),
            f"{row['calibration_error']:.3f}",
            percent(row["validation"]),
        ]
        for way, row in figures["people"].items()
    ]
    header = ["", "top 1", "top 5", "calibration error", "validation speakers"]
    recovery = [[way, *map(percent, row.values())] for way, row in figures["recovery"].items()]
    habits = (
        "An unknown phrase moves or swaps the tops of two fixed piles, on new boards. "
        "From its fourth use on, {}% of moves and {}% of swaps are right."
    ).format(*map(percent, figures["habits"].values()))
    count, each, together = figures["rehashing"].values()
    rehashing = (
        f"With their words replaced, the validation speakers get {percent(each)}%. Averaging over "
        f"{count} such replacements, at {count} times the cost, gives {percent(together)}%."
    )
    return [
        Section(
            "Human speakers",
            [method, Table(header, people), rehashing],
        ),
        Section(
            "Word recovery",
            [Table(["corrupted", *figures["recovery"][prior_learner.TYPED]], recovery)],
        ),
        Section("Moves and swaps", [habits]),
    ]


EXPERIMENT = Experiment(
    "launch/meta_learner.py",
    "The meta-learner",
    __doc__,
    {"two_cores": Size(), "paper": Size(speakers=256), "tiny": Size(1, 1)},
    measure,
    present,
    datasets=("shrdlurn", "word_recovery"),
)

if __name__ == "__main__":
    EXPERIMENT.launch()
