"""RegSet's four cells, with the network that builds a soft automaton.

    python launch/regset_automaton.py --out runs/regset_automaton

About 10 minutes on two cores. Expect perf@90 above 97 within a set, and above 90 across sets.
"""

import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any

import cells

from fastflex_jax.cli.experiments import Experiment, Figures, Lab
from fastflex_jax.models import folders
from fastflex_jax.regset import drawing, followers, metrics
from fastflex_jax.regset.automaton import Recipe
from fastflex_jax.regset.followers import Fitted
from fastflex_jax.reports.page import Section, Table, percent
from fastflex_jax.training.loop import Schedule

DRAWN = ("(a|bab)*b", "(ab*a|b)*")


@dataclasses.dataclass(frozen=True)
class Size:
    """Each repeat trains from each of its seeds, and keeps the model that does best on dev."""

    recipe: Recipe
    repeats: tuple[tuple[int, ...], ...]


def measure(lab: Lab, size: Size) -> Figures:
    seeds, schedule = sorted(itertools.chain(*size.repeats)), size.recipe.schedule
    recipes = [
        dataclasses.replace(size.recipe, schedule=dataclasses.replace(schedule, seed=seed))
        for seed in seeds
    ]
    fitted = {
        name: dict(zip(seeds, runs, strict=True))
        for name, runs in cells.train(lab, recipes).items()
    }

    def best_of(runs: Mapping[int, Fitted], repeat: tuple[int, ...]) -> int:
        return max(repeat, key=lambda seed: runs[seed].best.merit())

    kept = {name: [best_of(runs, each) for each in size.repeats] for name, runs in fitted.items()}
    chosen, every = {}, {}
    for cell in cells.PUBLISHED:
        trained_on, test = cell[0], lab.examples(cell[1], "test")
        scores = {
            seed: metrics.overall(test, metrics.are_right(test, followers.predict(run.model, test)))
            for seed, run in fitted[trained_on].items()
        }
        chosen[cells.name(cell)] = [scores[seed] for seed in kept[trained_on]]
        every[cells.name(cell)] = [scores[seed]["perf_at_90"] for seed in seeds]
    first: Any = fitted["hard"][kept["hard"][0]].model
    figures = {
        "parameters": folders.count_weights(first.params),
        "steps": schedule.steps,
        "repeats": size.repeats,
        "kept": kept,
        "cells": chosen,
        "seeds": seeds,
        "every_seed": every,
        "built": {regex: drawing.built(first, regex) for regex in DRAWN},
    }
    return cells.rounded(figures)


def present(figures: Figures) -> list[Section]:
    repeats = figures["repeats"]
    method = (
        f"A model of {figures['parameters']:,} parameters was trained for {figures['steps']:,} "
        f"steps on each published training set alone. Each of {len(repeats)} repeats trains from "
        f"{len(repeats[0])} seeds, and that set's dev split chooses the seed and the step to keep. "
        "Figures are in percent: the mean of the repeats, with their range."
    )
    single = Table(
        ["perf@90 of each single run", *(f"seed {seed}" for seed in figures["seeds"]), "mean"],
        [
            [cell, *map(percent, [*runs, sum(runs) / len(runs)])]
            for cell, runs in figures["every_seed"].items()
        ],
    )
    drawn = [
        drawing.beside_its_dfa(f"automata {number}", regex, drawing.Graph(*graph))
        for number, (regex, graph) in enumerate(figures["built"].items(), start=1)
    ]
    return [
        Section(
            "The four cells", [method, cells.table(figures["cells"], with_chance=False), single]
        ),
        Section("What it builds", [f"The first model kept from Hard. {drawing.LEGEND}", *drawn]),
    ]


EXPERIMENT = Experiment(
    "launch/regset_automaton.py",
    "RegSet: a soft automaton",
    __doc__,
    {
        "two_cores": Size(Recipe(), ((0, 3), (1, 4), (2, 5))),
        "paper": Size(Recipe(64, Schedule(20_000, 500)), tuple((n, n + 10) for n in range(10))),
        "tiny": Size(Recipe(4, Schedule(2, 2), batch_size=2), ((0,),)),
    },
    measure,
    present,
    datasets=cells.DATASETS,
)

if __name__ == "__main__":
    EXPERIMENT.launch()
