"""RegSet's four cells, with the network that builds a soft automaton.

    python launch/regset_automaton.py --out runs/regset_automaton

About 5 minutes on two cores. Expect perf@90 above 97 within a set, and above 90 across sets.
"""

import dataclasses
from typing import Any

import cells
import jax

from fastflex_jax.cli.experiments import Experiment, Figures, Lab
from fastflex_jax.regset import drawing, metrics
from fastflex_jax.regset.automaton import Recipe
from fastflex_jax.reports import plots
from fastflex_jax.reports.page import Section
from fastflex_jax.training.loop import Schedule

DRAWN = ("(a|bab)*b", "(ab*a|b)*")


@dataclasses.dataclass(frozen=True)
class Size:
    recipe: Recipe
    seeds: tuple[int, ...]


def measure(lab: Lab, size: Size) -> Figures:
    recipes = [
        dataclasses.replace(size.recipe, schedule=dataclasses.replace(size.recipe.schedule, seed=s))
        for s in size.seeds
    ]
    fitted = cells.train(lab, recipes)
    first: Any = fitted["hard"][0].model
    kept = (*metrics.METRICS, "intervals")
    return {
        "parameters": sum(weight.size for weight in jax.tree.leaves(first.params)),
        "seeds": size.seeds,
        "dev": cells.rounded(
            {
                f"{cells.SETS[name]}, seed {seed}": list(zip(*run.history, strict=True))[:2]
                for name, runs in fitted.items()
                for seed, run in zip(size.seeds, runs, strict=True)
            }
        ),
        "cells": {
            cell: [{name: run[name] for name in kept} for run in runs]
            for cell, runs in cells.score(lab, fitted).items()
        },
        "built": {regex: drawing.built(first, regex) for regex in DRAWN},
    }


def present(figures: Figures) -> list[Section]:
    steps = next(iter(figures["dev"].values()))[0][-1]
    method = (
        f"A model of {figures['parameters']:,} parameters was trained for {steps:,} steps on each "
        "published training set alone, and that set's dev split chose the step to keep. Figures "
        f"are in percent: the mean of {len(figures['seeds'])} seeds, with their range."
    )
    drawn = [
        drawing.beside_its_dfa(f"automata {number}", regex, drawing.Graph(*graph))
        for number, (regex, graph) in enumerate(figures["built"].items(), start=1)
    ]
    curves = plots.curves("accuracy on dev", figures["dev"], "step")
    return [
        Section(
            "The four cells", [method, cells.table(figures["cells"], with_chance=False), curves]
        ),
        Section("What it builds", [f"The first model trained on Hard. {drawing.LEGEND}", *drawn]),
    ]


EXPERIMENT = Experiment(
    "launch/regset_automaton.py",
    "RegSet: a soft automaton",
    __doc__,
    {
        "two_cores": Size(Recipe(), (0, 1, 2)),
        "paper": Size(Recipe(64, Schedule(20_000, 500)), tuple(range(10))),
        "tiny": Size(Recipe(4, Schedule(2, 2), batch_size=2), (0,)),
    },
    measure,
    present,
    datasets=cells.DATASETS,
)

if __name__ == "__main__":
    EXPERIMENT.launch()
