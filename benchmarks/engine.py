"""The engine's waits, widths and memory, beside those of the last release.

    python benchmarks/engine.py --out runs/engine

Under 20 minutes on two idle cores. It needs this repository's history, to check that release out.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import releases

from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.evaluation.page import Section, Table
from fastflex_jax.storage import files

LEARNERS = {
    "the ensemble": ("ensemble", "seq2conv"),
    "the meta-learner": ("meta", "meta"),
    "the prior": ("prior", "prior"),
    "the ensemble, on text": ("ensemble", "strings"),
    "the meta-learner, on text": ("meta", "strings"),
}


@dataclasses.dataclass(frozen=True)
class Size:
    """
    Attributes:
      release: the commit to compare with. None compares this checkout with itself.
      steps, wide_steps: for each turn, in the measure of memory and in the comparison of widths.
    """

    release: str | None = releases.LAST_RELEASE
    learners: tuple[str, ...] = tuple(LEARNERS)
    speakers: int = 16
    steps: int = 100
    wide_steps: int = 20
    rounds: int = 2
    learner: str = "ensemble"


def measure(context: Context, size: Size) -> Figures:
    with releases.beside(size.release, context, size.speakers) as bench:

        def kept(name: str, measurement: Callable[..., object], *arguments: object) -> object:
            if not (path := context.progress / f"{name}.json").exists():
                files.write_json(path, measurement(*arguments))
            return files.read_json(path)

        def first_turns() -> Figures:
            rounds = [
                [
                    [bench.probe(tree, "first_turn", *LEARNERS[name]) for tree in bench.trees]
                    for name in size.learners
                ]
                for _ in range(size.rounds)
            ]
            return dict(zip(size.learners, np.mean(np.array(rounds), 0).tolist(), strict=True))

        steps = f"--steps={size.wide_steps}"
        widths = [(releases.ROOT, steps, f"--tile_width={width}") for width in (1, 8)]
        return {
            "size": dataclasses.asdict(size),
            "first_turn": kept("first_turn", first_turns),
            "memory": kept(
                "memory",
                lambda: [bench.probe(t, "gradient_memory", size.steps) for t in bench.trees],
            ),
            "widths": kept("widths", bench.time_adapt, size.learner, *widths),
        }


def present(figures: Figures) -> list[Section]:
    size = figures["size"]

    def row(name: str, pair: Any, digits: int = 0) -> list[str]:
        return [name, *(f"{each:.{digits}f}" for each in pair), f"{pair[1] / pair[0]:.2f}x"]

    rows = [
        row(f"{name}: {what} (s)", [before[part], now[part]], 1)
        for name, (before, now) in figures["first_turn"].items()
        for part, what in enumerate(("first prediction", "whole first turn"))
    ]
    rows.append(row("memory for the gradient of four turns (GiB)", figures["memory"], 2))
    method = (
        "A first turn starts in a new process with no compiled programs, after imports, and "
        f"includes loading the model. It is the mean of {size['rounds']} rounds, in which the two "
        "sides take turns. Memory is the compiler's plan for `jax.grad` of `rollout` with "
        "`ff.Settings()`."
    )
    timed = (
        f"One run of the whole command, on {size['speakers']} evenly spaced test speakers' full "
        "logs, with compiled programs in the cache."
    )
    widths = [row(f"`adapt`, {size['wide_steps']} steps a turn (s)", np.ravel(figures["widths"]))]
    header = ["", f"commit {size['release']}", "now", "ratio"]
    return [
        Section("Against the last release", [method, Table(header, rows)]),
        Section(
            "Widths", [timed, Table(["", "one session a core", "--tile_width 8", "ratio"], widths)]
        ),
    ]


EXPERIMENT = Experiment(
    "benchmarks/engine.py",
    "The engine",
    __doc__,
    {
        "two_cores": Size(),
        "paper": Size(),
        "tiny": Size(None, ("the prior",), 1, 0, 0, 1, "memory"),
    },
    measure,
    present,
    datasets=("shrdlurn",),
)

if __name__ == "__main__":
    EXPERIMENT.launch()
