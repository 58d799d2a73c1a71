"""SCONE and WOZ by their own rules: the edits learner trains on states alone, and then runs free.

    python launch/conversations.py --out runs/conversations

About forty minutes on two cores.
"""

import dataclasses
from pathlib import Path
from typing import Any

import cells
import numpy as np

import fastflex_jax as ff
from fastflex_jax import trainings
from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.evaluation import adaptation, outcomes
from fastflex_jax.evaluation.page import Section, Table, percent
from fastflex_jax.system import runtime
from fastflex_jax.training import workers
from fastflex_jax.training.loop import Hooks

# Each benchmark's name, its published score on test, and the turn that is scored. 0 scores all.
BENCHMARKS = {
    "alchemy": ("Alchemy, after five instructions", 72.0, 5),
    "scene": ("Scene, after five instructions", 72.7, 5),
    "tangrams": ("Tangrams, after five instructions", 69.6, 5),
    "woz": ("WOZ, joint accuracy", 88.1, 0),
}
SPLITS = ("validation", "test")


@dataclasses.dataclass(frozen=True)
class Size:
    seeds: int = 3
    steps: int | None = None


@dataclasses.dataclass(frozen=True)
class _Run:
    benchmark: str
    seed: int


def running_free(model: Any, folder: Path, split: str) -> list[float]:
    """The accuracy over all turns, and then at each of a conversation's first five."""
    (session,) = ff.read_sessions(folder, task="json", split=split)
    session = dataclasses.replace(session, protocol="free_running")
    played = adaptation.played_here(ff.make_learner(model=model)._method, session)
    by_position = [part["accuracy"] for part in outcomes.accuracy_by_position([played])]
    return [played.accuracy, *by_position[:5]]


def measure_one(context: Context, size: Size, name: str) -> Figures:
    """The seeds share one listing of the rows. They differ in their weights and their order."""
    folder = context.data[name]
    data, validation = (
        ff.read_sessions(folder, task="json", split=s) for s in ("train", "validation")
    )
    options: dict[str, Any] = {"steps": size.steps} if size.steps else {}
    training = trainings.choose(task="json", data=data, validation=validation, **options)
    training.problem()

    def train(run: _Run, checkpoints: Path, hooks: Hooks) -> Any:
        recipe = dataclasses.replace(training.recipe, seed=run.seed)
        trained = dataclasses.replace(training, recipe=recipe).train(checkpoints, hooks)
        return training.model(trained.params)

    models = context.train_each(train, [_Run(name, n) for n in range(size.seeds)])
    for seed, model in enumerate(models):
        model.save(context.progress / f"{name} {seed}", overwrite=True)
    jobs = [(model, folder, split) for split in SPLITS[::-1] for model in models]
    count = runtime.usable_cores() * (len(jobs) > 2)
    scores = list(workers.map_ahead(running_free, jobs, len(jobs), len(jobs), count))
    return {"test": scores[: size.seeds], "validation": scores[size.seeds :]}


def measure(context: Context, size: Size) -> Figures:
    rows = {name: measure_one(context, size, name) for name in context.parts}
    return cells.rounded({"seeds": size.seeds, "rows": {**context.earlier.get("rows", {}), **rows}})


def score(figures: Figures, name: str, split: str, turn: int | None = None) -> str:
    """The mean over seeds, and their range."""
    scores = [
        each[BENCHMARKS[name][2] if turn is None else turn] for each in figures["rows"][name][split]
    ]
    return f"{percent(np.mean(scores))} ({percent(min(scores))} to {percent(max(scores))})"


def present(figures: Figures) -> list[Section]:
    method = "Whole states right, in percent: the mean of {seeds} seeds, with their range."
    rows = [
        [
            title,
            *(score(figures, name, split) for split in SPLITS),
            published,
            score(figures, name, "test", 3) if turn else "",
        ]
        for name, (title, published, turn) in BENCHMARKS.items()
        if name in figures["rows"]
    ]
    header = ["", "dev", "test", "test, published", "test, after three"]
    return [Section("Running free", [method.format(**figures), Table(header, rows)])]


EXPERIMENT = Experiment(
    "launch/conversations.py",
    "Conversations",
    __doc__,
    {"two_cores": Size(), "paper": Size(), "tiny": Size(1, 2)},
    measure,
    present,
    datasets=tuple(BENCHMARKS),
    parts=tuple(BENCHMARKS),
)

if __name__ == "__main__":
    EXPERIMENT.launch()
