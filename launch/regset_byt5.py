"""RegSet's four cells and every breakdown, with a byte-level T5.

    python launch/regset_byt5.py --out runs/regset_byt5
    python launch/regset_byt5.py --out runs/byt5_large --paper

The first trains a tiny T5 from scratch on each published set, one on each core, in an hour.
Expect it to be far under ByT5-Large, and near chance out of distribution.

--paper fine-tunes google/byt5-large instead, sharded over all devices. The slides give no settings,
so these are usual ones, and they have not been run. Published perf@90: 89.6, 65.6, 23.4 and 11.0.
"""

import dataclasses

import cells

from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.evaluation import plots
from fastflex_jax.evaluation.page import Item, Section
from fastflex_jax.models import folders
from fastflex_jax.regset import regex_report
from fastflex_jax.regset.byt5_recipe import Recipe
from fastflex_jax.training.loop import Schedule
from fastflex_jax.training.optimizers import Optimizer


@dataclasses.dataclass(frozen=True)
class Size:
    recipe: Recipe


LARGE = Recipe(
    "large",
    "google/byt5-large",
    Schedule(30_000, 1_000),
    Optimizer("adamw", 1e-4),
    batch_size=128,
    dtype="bfloat16",
    remat=True,
)
SIZES = {
    "two_cores": Size(
        Recipe(schedule=Schedule(46_000, 1_000), optimizer=Optimizer("adamw", 5e-4, 0.1))
    ),
    "paper": Size(LARGE),
    "tiny": Size(Recipe(schedule=Schedule(2, 2), batch_size=4)),
}


def measure(context: Context, size: Size) -> Figures:
    recipe = size.recipe
    fitted = cells.train(context, [recipe])
    return {
        "start": recipe.pretrained or "random weights",
        "parameters": folders.count_weights(fitted["hard"][0].model.params),
        "batch_size": recipe.batch_size,
        "seed": recipe.schedule.seed,
        "training": cells.rounded(
            {name: {"best": run.best, "history": run.history} for name, (run,) in fitted.items()}
        ),
        "cells": cells.score(context, fitted),
    }


def present(figures: Figures) -> list[Section]:
    training = {cells.SETS[name]: run for name, run in figures["training"].items()}
    kept = " and ".join(f"{run['best'][0]:,} on {name}" for name, run in training.items())
    steps = training["Hard"]["history"][-1][0]
    method = (
        f"A T5 of {figures['parameters']:,} parameters was trained from {figures['start']} on each "
        f"set for {steps:,} steps of {figures['batch_size']} rows, with seed {figures['seed']}. "
        f"Each set's dev split chose the step to keep: {kept}. {regex_report.METHOD}"
    )
    curves = {
        name: ([row[0] for row in run["history"]], [row[1] for row in run["history"]])
        for name, run in training.items()
    }
    overall: list[Item] = [
        method,
        cells.table(figures["cells"], with_chance=True),
        plots.curves("accuracy on dev", curves, "step"),
    ]
    scored = {cell: run for cell, (run,) in figures["cells"].items()}
    return [Section("The four cells", overall), *cells.breakdown_sections(scored)]


EXPERIMENT = Experiment(
    "launch/regset_byt5.py",
    "RegSet: a byte-level T5",
    __doc__,
    SIZES,
    measure,
    present,
    datasets=cells.DATASETS,
)

if __name__ == "__main__":
    EXPERIMENT.launch()
