"""The time of `fastflex adapt` with the ensemble's defaults, beside that of the last release.

    python benchmarks/main_job.py --out runs/main_job

About 5 minutes on two idle cores. It needs this repository's history, to check that release out.
"""

import dataclasses

import releases
from rounds import spread

from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.evaluation.page import Section, Table


@dataclasses.dataclass(frozen=True)
class Size:
    """`release` is the commit to compare with. None compares this checkout with itself."""

    release: str | None = releases.LAST_RELEASE
    speakers: int = 8
    steps: int = 100
    learner: str = "ensemble"
    rounds: int = 3


def measure(context: Context, size: Size) -> Figures:
    with releases.beside(size.release, context, size.speakers) as bench:
        commands = ((tree, f"--steps={size.steps}") for tree in bench.trees)
        seconds = bench.time_adapt(size.learner, *commands, rounds=size.rounds)
        return {**dataclasses.asdict(size), "seconds": seconds}


def present(figures: Figures) -> list[Section]:
    method = (
        "The whole command, on {speakers} evenly spaced test speakers' full logs, with {steps} "
        "steps a turn and with compiled programs in the cache. Each figure is the median of "
        "{rounds} rounds, in which the two sides take turns, with the range in brackets."
    )
    before, now = figures["seconds"]
    ratios = [old / new for old, new in zip(before, now, strict=True)]
    row = ["`adapt` (s)", spread(before, ".0f", ""), spread(now, ".0f", ""), spread(ratios)]
    table = Table(["", f"commit {figures['release']}", "now", "speed-up"], [row])
    return [Section("The main job", [method.format(**figures), table])]


EXPERIMENT = Experiment(
    "benchmarks/main_job.py",
    "The main job",
    __doc__,
    {"two_cores": Size(), "paper": Size(), "tiny": Size(None, 1, 0, "memory", 1)},
    measure,
    present,
    datasets=("shrdlurn",),
)

if __name__ == "__main__":
    EXPERIMENT.launch()
