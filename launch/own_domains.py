"""The text task with its default settings, on domains that it has no code for.

    python launch/own_domains.py --out runs/own_domains

About 25 minutes on one core. Each domain's model is in progress/NAME/ of the run's folder.
"""

import dataclasses
import time
from collections.abc import Sequence
from typing import Any

import cells
import domains

import fastflex_jax as ff
from fastflex_jax import catalog
from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.errors import StoppedError
from fastflex_jax.evaluation import adaptation, outcomes
from fastflex_jax.evaluation.outcomes import FAMILIARITIES, Outcome
from fastflex_jax.evaluation.page import Section, Table, percent
from fastflex_jax.storage import files, runs

DEFAULT, GENERAL = "the default learner", "general, with no training"
# Each row's learner, and whether it takes the domain's model.
ROWS = {
    DEFAULT: ("meta", True),
    "Algorithm 1": ("ensemble", True),
    "frozen": ("frozen", True),
    GENERAL: ("meta", False),
    "memory": ("memory", False),
}


@dataclasses.dataclass(frozen=True)
class Size:
    """`options` are given to `pretrain`, in place of its defaults. `turns` cuts users short."""

    options: tuple[tuple[str, Any], ...] = ()
    rows: tuple[str, ...] = tuple(ROWS)
    turns: int | None = None


def scores(played: Sequence[Outcome]) -> Figures:
    figures = outcomes.figures(played)
    return {
        "accuracy": figures["online_accuracy"],
        "by_familiarity": [part["accuracy"] for part in figures["by_familiarity"].values()],
        "calibration_error": figures["calibration_error"],
    }


def trained(context: Context, name: str, given: Sequence[ff.Session], **options: Any) -> Figures:
    def heed_stop(_: object) -> None:
        if context.engine.stop.is_set():
            raise StoppedError(f"stopped; {name} will start again, so that its time is whole")

    if not (kept := context.progress / f"{name}.json").is_file():
        start, folder = time.monotonic(), context.progress / name
        where: Any = {"folder": folder, "overwrite": True, "callback": heed_stop}
        ff.pretrain(task="text", tokens="words", data=given, **where, **{"arch": "meta", **options})
        seconds, results = time.monotonic() - start, runs.read_results(folder)
        rows, steps = sum(results["config"]["rows"].values()), results["history"][-1]["step"]
        files.write_json(kept, {"rows": rows, "steps": steps, "seconds": seconds})
    return files.read_json(kept)


def measure(context: Context, size: Size) -> Figures:
    rows = context.earlier.get("rows", {})
    for name in context.parts:
        domain = domains.DOMAINS[name](context.data)
        users = [dataclasses.replace(each, turns=each.turns[: size.turns]) for each in domain.users]
        rows[name] = {**trained(context, name, domain.rows, **dict(size.options)), "learners": {}}
        rows[name] |= {"users": len(users), "turns": sum(len(each.turns) for each in users)}
        model = ff.load_model(context.progress / name)
        for row in size.rows:
            learner, is_trained = ROWS[row]
            method = catalog.method_of(learner, model if is_trained else None, {}, "text", "words")
            rows[name]["learners"][row] = scores(adaptation.adapt(method, users, context.engine))
    return cells.rounded({"general": ff.load_model("general").fingerprint(), "rows": rows})


def present(figures: Figures) -> list[Section]:
    method = (
        "One run of each, with seed 0. Minutes cover all of pretrain, from the rows to the report."
    )
    training = [
        [name, f"{row['rows']:,}", f"{row['steps']:,}", f"{row['seconds'] / 60:.1f}"]
        for name, row in figures["rows"].items()
    ]
    online = [
        [
            f"{name} ({row['turns']} turns)" * (learner == DEFAULT),
            learner,
            *map(percent, (found["accuracy"], *found["by_familiarity"])),
            f"{found['calibration_error']:.3f}",
        ]
        for name, row in figures["rows"].items()
        for learner, found in row["learners"].items()
    ]
    header = ["users", "learner", "all turns", *FAMILIARITIES, "calibration error"]
    return [
        Section("Training", [method, Table(["domain", "rows", "steps", "minutes"], training)]),
        Section(
            "Users",
            ["Online accuracy in percent, also by kind of utterance.", Table(header, online)],
        ),
    ]


_TINY = (("steps", 1), ("width", 8), ("conv_layers", 1), ("batch_size", 4))
EXPERIMENT = Experiment(
    "launch/own_domains.py",
    "The text task on three domains",
    __doc__,
    {"two_cores": Size(), "paper": Size(), "tiny": Size(_TINY, (DEFAULT, "memory"), 4)},
    measure,
    present,
    datasets=("alchemy",),
    parts=tuple(domains.DOMAINS),
)

if __name__ == "__main__":
    EXPERIMENT.launch()
