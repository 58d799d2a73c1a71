"""The time of `fastflex adapt` with the ensemble's defaults, beside that of the last release.

    python benchmarks/main_job.py --out runs/main_job

Under ten minutes on two idle cores. It needs this repository's history, to check that release out.
"""

import dataclasses

import releases

from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.reports.page import Section, Table


@dataclasses.dataclass(frozen=True)
class Size:
    """`release` is the commit to compare with. None compares this checkout with itself."""

    release: str | None = releases.LAST_RELEASE
    speakers: int = 16
    steps: int = 100
    learner: str = "ensemble"


def measure(context: Context, size: Size) -> Figures:
    with releases.beside(size.release, context, size.speakers) as bench:
        commands = ((tree, f"--steps={size.steps}") for tree in bench.trees)
        return {**dataclasses.asdict(size), "seconds": bench.time_adapt(size.learner, *commands)}


def present(figures: Figures) -> list[Section]:
    method = (
        "One run of the whole command on each side, on {speakers} evenly spaced test speakers' "
        "full logs, with {steps} steps a turn and with compiled programs in the cache."
    )
    before, now = figures["seconds"]
    row = ["`adapt` (s)", f"{before:.0f}", f"{now:.0f}", f"{before / now:.2f}x"]
    table = Table(["", f"commit {figures['release']}", "now", "speed-up"], [row])
    return [Section("The main job", [method.format(**figures), table])]


EXPERIMENT = Experiment(
    "benchmarks/main_job.py",
    "The main job",
    __doc__,
    {"two_cores": Size(), "paper": Size(), "tiny": Size(None, 1, 0, "memory")},
    measure,
    present,
    datasets=("shrdlurn",),
)

if __name__ == "__main__":
    EXPERIMENT.launch()
