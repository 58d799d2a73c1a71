"""Accuracy on Alchemy against the count of training rows, from `general` and from scratch.

    python launch/training_rows.py --out runs/training_rows

About 20 minutes on one core.
"""

import dataclasses

import cells
import domains
import own_domains

import fastflex_jax as ff
from fastflex_jax import catalog
from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.evaluation import adaptation, outcomes
from fastflex_jax.evaluation.page import Section, Table, percent
from fastflex_jax.learners.in_context.text.model import TextModel

STARTS = ("from general", "from scratch")


@dataclasses.dataclass(frozen=True)
class Size:
    """Each run is a count of rows, with None for all, and one of `STARTS`."""

    runs: tuple[tuple[int | None, str], ...] = (
        *((count, STARTS[0]) for count in (100, 1000, None)),
        (1000, STARTS[1]),
    )
    steps: int = 200


def measure(context: Context, size: Size) -> Figures:
    (train,), users = domains.alchemy(context.data)
    general = ff.load_model("general")
    assert isinstance(general, TextModel)
    starts = dict(zip(STARTS, (general, dataclasses.replace(general, params={})), strict=True))

    def accuracy(model: catalog.Model) -> float:
        method = catalog.method_of("meta", model, {}, "text", "words")
        return outcomes.online_accuracy(adaptation.adapt(method, users, context.engine))

    rows: Figures = {"0": {STARTS[0]: accuracy(general)}}
    for count, start in size.runs:
        some = dataclasses.replace(train, turns=train.turns[:count])
        name = f"{len(some.turns)} {start}"
        own_domains.trained(context, name, [some], model=starts[start], steps=size.steps)
        row = rows.setdefault(f"{len(some.turns):,}", {})
        row[start] = accuracy(ff.load_model(context.progress / name))
    return cells.rounded({"general": general.fingerprint(), "steps": size.steps, "rows": rows})


def present(figures: Figures) -> list[Section]:
    method = (
        f"Online accuracy on the dev set, in percent, after {figures['steps']} steps with seed 0, "
        "which is less than the default. The counts include the rows that are held out."
    )
    rows = [
        [count, *(percent(row[start]) if start in row else "" for start in STARTS)]
        for count, row in figures["rows"].items()
    ]
    return [Section("Alchemy, by training rows", [method, Table(["rows", *STARTS], rows)])]


EXPERIMENT = Experiment(
    "launch/training_rows.py",
    "Accuracy against training rows",
    __doc__,
    {"two_cores": Size(), "paper": Size(steps=3000), "tiny": Size((), 1)},
    measure,
    present,
    datasets=("alchemy",),
)

if __name__ == "__main__":
    EXPERIMENT.launch()
