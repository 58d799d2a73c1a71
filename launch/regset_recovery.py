"""Joins the two papers: k copies recover renamed regex symbols online, from labelled strings.

    python launch/regset_recovery.py --out runs/regset_recovery

About 5 minutes on two cores. Expect about 75% by the end with seven copies, where chance is 50%.
"""

import collections
import dataclasses
import itertools
import random
from collections.abc import Sequence

import cells
import numpy as np

from fastflex_jax import bundled
from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.engine import user_tasks
from fastflex_jax.evaluation import report, statistics
from fastflex_jax.evaluation.page import Section, Table, percent
from fastflex_jax.evaluation.statistics import Estimate
from fastflex_jax.online.settings import Settings
from fastflex_jax.regset import classifiers, metrics, renaming
from fastflex_jax.regset.examples import Example
from fastflex_jax.regset.models import automaton_folders

# Longer regexes would double the compiled shape.
MOST_CHARACTERS = 12
MANY, ONE, NONE = "k = 7", "k = 1", "no adaptation"


@dataclasses.dataclass(frozen=True)
class Size:
    sessions: int = 20
    tuning_sessions: int = 4
    turns: int = 60
    steps: int = 15
    rates: tuple[float, ...] = (0.03, 0.1, 0.3)
    l2: tuple[float, ...] = (0.0,)


def draw(examples: Sequence[Example], count: int, turns: int) -> list[list[Example]]:
    """Each turn has a random regex and a random answer, so guessing gets half."""
    rng, groups = random.Random(0), collections.defaultdict(list)
    for example in examples:
        if len(example.regex) <= MOST_CHARACTERS:
            groups[example.regex, example.answer].append(example)
    regexes = sorted({regex for regex, answer in groups if (regex, not answer) in groups})
    return [
        [rng.choice(groups[rng.choice(regexes), rng.random() < 0.5]) for _ in range(turns)]
        for _ in range(count)
    ]


def measure(context: Context, size: Size) -> Figures:
    model = automaton_folders.load_automaton(bundled.AUTOMATON_FOLDER)
    task = renaming.task(model)
    rows = {
        split: draw(context.examples("explore", split), count, size.turns)
        for split, count in (("dev", size.tuning_sessions), ("test", size.sessions))
    }

    def right(split: str, settings: Settings) -> np.ndarray:
        rng = random.Random(split)
        sessions = [renaming.session(model, examples, rng) for examples in rows[split]]
        outputs = user_tasks.run_task(task, sessions, settings, context.engine)
        answers = [[row.answer for row in session] for session in rows[split]]
        return np.array(outputs) == answers

    chosen = {}
    for name, copies in ((MANY, 7), (ONE, 1)):
        grid = itertools.product(size.rates, size.l2)
        trials = [Settings(copies, size.steps, "adam", rate, l2) for rate, l2 in grid]
        chosen[name] = max(trials, key=lambda settings: right("dev", settings).mean())
    marks = {name: right("test", settings) for name, settings in chosen.items()}
    marks[NONE] = right("test", Settings(1, 0))
    plain, late = list(itertools.chain(*rows["test"])), 2 * size.turns // 3
    figures = {
        "automaton": model.fingerprint(),
        "sessions": size.sessions,
        "settings": {name: settings.describe() for name, settings in chosen.items()},
        "by_turn": {name: each.mean(0).tolist() for name, each in marks.items()},
        "accuracy": {
            name: [statistics.estimate(part.mean(1)) for part in (each, each[:, late:])]
            for name, each in marks.items()
        },
        "gain": statistics.paired_difference(marks[MANY].mean(1), marks[ONE].mean(1)),
        "not_renamed": float(np.mean(metrics.are_right(plain, classifiers.predict(model, plain)))),
    }
    return cells.rounded(figures)


def present(figures: Figures) -> list[Section]:
    settings = "; ".join(
        "{name}: {steps} steps of Adam at {learning_rate:g}, L2 {l2:g}".format(name=name, **chosen)
        for name, chosen in figures["settings"].items()
    )
    method = (
        f"Each of {figures['sessions']} sessions renames the six symbols in its own way. Its "
        f"{len(figures['by_turn'][NONE])} turns are rows of Exploration's test split, with regexes "
        f"of up to {MOST_CHARACTERS} characters. Selection is greedy. The rest was chosen on "
        f"sessions from the dev split ({settings}). Intervals are 95%, over sessions."
    )
    rows = [[n, *(Estimate(*e).text() for e in each)] for n, each in figures["accuracy"].items()]
    summary = (
        f"Over all turns, seven copies differ from one by {Estimate(*figures['gain']).text('+')} "
        f"points. With no renaming, the model gets {percent(figures['not_renamed'])}% right."
    )
    table = Table(["accuracy (%)", "all turns", "last third"], rows)
    curves = report.learning_curves(figures["by_turn"])
    return [Section("Renamed symbols", [method, table, summary, *curves])]


EXPERIMENT = Experiment(
    "launch/regset_recovery.py",
    "Recovering renamed regex symbols",
    __doc__,
    {
        "two_cores": Size(),
        "paper": Size(256, 64, 150, 100, (0.03, 0.1, 0.3, 1.0), (0.0, 1e-3, 1e-2)),
        "tiny": Size(2, 1, 3, 1, (0.1,)),
    },
    measure,
    present,
    datasets=("regset_explore",),
)

if __name__ == "__main__":
    EXPERIMENT.launch()
