"""RegSet's four cells, with the network that builds a soft automaton.

    python launch/regset_automaton.py --out runs/regset_automaton

About 10 minutes on two cores. Expect perf@90 above 97 within a set, and above 90 across sets.
"""

import dataclasses
from typing import Any

import cells
import numpy as np

from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.evaluation.page import Section, Table, percent
from fastflex_jax.models import folders
from fastflex_jax.regset import automaton_plots, classifiers, metrics
from fastflex_jax.regset.automaton_recipe import Recipe
from fastflex_jax.training.loop import Schedule

DRAWN = ("(a|bab)*b", "(ab*a|b)*")


@dataclasses.dataclass(frozen=True)
class Size:
    recipe: Recipe
    seeds: tuple[int, ...]


def measure(context: Context, size: Size) -> Figures:
    """The starts are trained apart, so that they share the cores and each can be scored."""
    recipe, count = size.recipe, size.recipe.starts
    schedules = (dataclasses.replace(recipe.schedule, seed=seed) for seed in size.seeds)
    starts = [
        start
        for schedule in schedules
        for start in dataclasses.replace(recipe, schedule=schedule).each_start()
    ]
    fitted = cells.train(context, starts)
    kept = {
        name: [
            runs.index(classifiers.best_of(runs[first : first + count]))
            for first in range(0, len(runs), count)
        ]
        for name, runs in fitted.items()
    }
    chosen, every = {}, {}
    for cell in cells.PUBLISHED:
        trained_on, test = cell[0], context.examples(cell[1], "test")
        scores = [
            metrics.overall(test, metrics.are_right(test, classifiers.predict(run.model, test)))
            for run in fitted[trained_on]
        ]
        chosen[cells.name(cell)] = [scores[start] for start in kept[trained_on]]
        every[cells.name(cell)] = [score["perf_at_90"] for score in scores]
    model: Any = fitted["hard"][kept["hard"][0]].model
    figures = {
        "parameters": folders.count_weights(model.params),
        "steps": recipe.schedule.steps,
        "starts": count,
        "seeds": size.seeds,
        "kept": kept,
        "cells": chosen,
        "every_start": every,
        "built": {regex: automaton_plots.built(model, regex) for regex in DRAWN},
    }
    return cells.rounded(figures)


def present(figures: Figures) -> list[Section]:
    seeds, count = figures["seeds"], figures["starts"]
    method = (
        f"A model of {figures['parameters']:,} parameters was trained on each published training "
        f"set alone, with each of {len(seeds)} seeds. As in regset train, a seed makes {count} "
        f"starts of {figures['steps']:,} steps, and that set's dev split chooses the start and the "
        "step to keep. Figures are in percent: the mean over the seeds, with their range."
    )
    single = Table(
        ["perf@90 of each start alone", *(f"seed {seed}" for seed in seeds), "mean"],
        [
            [
                cell,
                *(", ".join(map(percent, row)) for row in np.reshape(runs, (-1, count))),
                percent(np.mean(runs)),
            ]
            for cell, runs in figures["every_start"].items()
        ],
    )
    drawn = [
        automaton_plots.beside_its_dfa(f"automata {number}", regex, automaton_plots.Graph(*graph))
        for number, (regex, graph) in enumerate(figures["built"].items(), start=1)
    ]
    return [
        Section(
            "The four cells", [method, cells.table(figures["cells"], with_chance=False), single]
        ),
        Section(
            "What it builds", [f"The first model kept from Hard. {automaton_plots.LEGEND}", *drawn]
        ),
    ]


EXPERIMENT = Experiment(
    "launch/regset_automaton.py",
    "RegSet: a soft automaton",
    __doc__,
    {
        "two_cores": Size(Recipe(), (0, 1, 2)),
        "paper": Size(Recipe(64, Schedule(20_000, 500)), tuple(range(10))),
        "tiny": Size(Recipe(4, Schedule(2, 2), batch_size=2, starts=1), (0,)),
    },
    measure,
    present,
    datasets=cells.DATASETS,
)

if __name__ == "__main__":
    EXPERIMENT.launch()
