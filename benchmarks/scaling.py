"""How time and memory grow with more sessions, and with longer ones.

    python benchmarks/scaling.py --out runs/scaling

About 5 minutes on two idle cores. Needs Linux.
"""

import dataclasses
import os
from collections.abc import Sequence

import workers

from fastflex_jax import bundled
from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.evaluation.page import Section, Table
from fastflex_jax.learners.ensemble.method import EnsembleMethod
from fastflex_jax.online.regimes import Regime
from fastflex_jax.online.settings import Settings
from fastflex_jax.sessions.turns import Session

FACTOR = 10


@dataclasses.dataclass(frozen=True)
class Size:
    speakers: int
    turns: int
    steps: int


def measure(context: Context, size: Size) -> Figures:
    settings = Settings(7, size.steps, "sgd", learning_rate=0.01, l2=1e-4)
    method = EnsembleMethod(bundled.model(), Regime(), settings)
    speakers = context.sessions("shrdlurn", "test", "paper")[: size.speakers]
    few = [Session("", speaker.turns[: size.turns]) for speaker in speakers]
    # The same turns again, so that there is exactly ten times as much to train on.
    long = [Session("", few[0].turns * FACTOR)]

    def grow(small: Sequence[Session], large: Sequence[Session], select: str) -> Figures:
        with workers.start(method, sorted(os.sched_getaffinity(0)), caches) as worker:

            def run(sessions: Sequence[Session]) -> list[float]:
                arguments = sessions, context.engine.tile_width, {"select": select}
                seconds = worker.submit(workers.time_engine, *arguments).result()
                return [seconds, worker.submit(workers.peak_megabytes).result()]

            run(small)  # This compiles.
            before, grown, after = run(small), run(large), run(small)
        return {
            "sessions": [len(small), len(large)],
            "turns": [len(small[0].turns), len(large[0].turns)],
            "select": select,
            "seconds": [(before[0] + after[0]) / 2, grown[0]],
            "megabytes": [before[1], grown[1]],
        }

    with workers.empty_caches() as caches:
        rows = [
            grow(few, few * FACTOR, "greedy"),
            grow(few[:1], long, "vote"),
            grow(few[:1], long, "greedy"),
        ]
    return {"steps": size.steps, "rows": rows}


def present(figures: Figures) -> list[Section]:
    method = (
        f"The encoder adapts, with k = 7 and {figures['steps']} steps of SGD. Memory is the "
        "process's peak, compiling included. Training costs the same at every turn. Greedy "
        "selection also scores the whole buffer at every turn, so its share grows with the square "
        "of the length."
    )
    rows = [
        [
            "{} to {}".format(*row["sessions"]),
            "{} to {}".format(*row["turns"]),
            row["select"],
            "{:.1f} to {:.1f}".format(*row["seconds"]),
            f"{row['seconds'][1] / row['seconds'][0]:.1f}x",
            "{:.0f} to {:.0f}".format(*row["megabytes"]),
        ]
        for row in figures["rows"]
    ]
    header = ["sessions", "turns in each", "selection", "seconds", "growth", "memory (MB)"]
    return [Section("Ten times the work", [method, Table(header, rows)])]


EXPERIMENT = Experiment(
    "benchmarks/scaling.py",
    "Scaling",
    __doc__,
    {"two_cores": Size(4, 40, 100), "paper": Size(96, 40, 200), "tiny": Size(1, 2, 2)},
    measure,
    present,
    datasets=("shrdlurn",),
)

if __name__ == "__main__":
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The worker shares the GPU.
    EXPERIMENT.launch()
