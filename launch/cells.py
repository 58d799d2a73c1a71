"""RegSet's four train → test cells, for any architecture."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fastflex_jax.cli.experiments import Context, Figures
from fastflex_jax.evaluation.page import Section, Table, percent
from fastflex_jax.evaluation.statistics import Estimate
from fastflex_jax.regset import attributes, classifiers, metrics, regex_report
from fastflex_jax.regset.examples import Example
from fastflex_jax.training.loop import Hooks

SETS = {"explore": "Exploration", "hard": "Hard"}
DATASETS = tuple(f"regset_{name}" for name in SETS)
# ByT5-Large's accuracy and perf@80, 90 and 100, by training set and test set.
PUBLISHED = {
    ("explore", "explore"): (97.1, 96.4, 89.6, 69.9),
    ("hard", "hard"): (88.9, 81.6, 65.6, 15.2),
    ("explore", "hard"): (77.2, 52.8, 23.4, 2.0),
    ("hard", "explore"): (66.8, 29.3, 11.0, 3.8),
}
# ByT5-Large's perf@90 on Exploration. The slides give the other breakdowns only as plots.
PUBLISHED_GROUPS = {
    "star_free": {"not star-free": 71.9, "star-free": 91.9},
    "language_size": {"under 64": 95.1, "64 or more": 57.5},
    "operators": {"under 6": 95.2, "6 or more": 80.3},
}


@dataclasses.dataclass(frozen=True)
class Job:
    recipe: classifiers.Recipe
    training_set: str


def name(cell: tuple[str, str]) -> str:
    return " → ".join(SETS[each] for each in cell)


def train_one(
    context: Context, recipe: classifiers.Recipe, rows: Sequence[Example], dev: Sequence[Example]
) -> classifiers.Fitted:
    def fit(_: classifiers.Recipe, folder: Path, hooks: Hooks) -> classifiers.Fitted:
        return classifiers.Trainer(recipe, rows, dev).run(folder, hooks)

    return context.train_each(fit, [recipe])[0]


def train(
    context: Context, recipes: Sequence[classifiers.Recipe]
) -> dict[str, list[classifiers.Fitted]]:
    """Each recipe on each training set alone, with its checkpoint chosen on that set's dev."""
    data = {each: (context.examples(each, "train"), context.examples(each, "dev")) for each in SETS}

    def fit(job: Job, folder: Path, hooks: Hooks) -> classifiers.Fitted:
        return classifiers.Trainer(job.recipe, *data[job.training_set]).run(folder, hooks)

    fitted = context.train_each(fit, [Job(recipe, each) for recipe in recipes for each in SETS])
    return {each: fitted[index :: len(SETS)] for index, each in enumerate(SETS)}


def score(
    context: Context, fitted: dict[str, list[classifiers.Fitted]]
) -> dict[str, list[Figures]]:
    """The figures of each cell, for each recipe."""
    scores = {}
    for cell in PUBLISHED:
        trained_on, tested_on = cell
        seen = attributes.sub_expressions_of(
            row.regex for row in context.examples(trained_on, "train")
        )
        test = context.examples(tested_on, "test")
        scores[name(cell)] = [
            metrics.evaluate(test, classifiers.predict(each.model, test), seen)
            for each in fitted[trained_on]
        ]
    return rounded(scores)


def rounded(figures: Any) -> Any:
    """Five places keep the repository's copy small."""
    if isinstance(figures, dict):
        return {key: rounded(value) for key, value in figures.items()}
    if isinstance(figures, list | tuple):
        return [rounded(value) for value in figures]
    return round(figures, 5) if isinstance(figures, float) else figures


def table(scores: dict[str, list[Figures]], *, with_chance: bool) -> Table:
    """One run with its interval, or the mean and range of several."""
    rows: list[list[object]] = []
    for cell, published in PUBLISHED.items():
        runs = scores[name(cell)]
        rows.append([name(cell), "ours", *(_text(runs, metric) for metric in metrics.METRICS)])
        rows.append(["", "ByT5-Large, published", *published])
        if with_chance:
            rows += [
                ["", guess, *(percent(chance[metric]) for metric in metrics.METRICS)]
                for guess, chance in runs[0]["chance"].items()
            ]
    return Table(["train → test", "", *metrics.METRICS.values()], rows)


def breakdown_sections(scored: dict[str, Figures]) -> list[Section]:
    """One for each attribute, with a column for each cell."""
    return [_breakdown_section(attribute, scored) for attribute in metrics.BREAKDOWNS]


def _breakdown_section(attribute: str, scored: dict[str, Figures]) -> Section:
    title, _, metric = metrics.BREAKDOWNS[attribute]
    series = {cell: run["breakdowns"][attribute] for cell, run in scored.items()}
    published = PUBLISHED_GROUPS.get(attribute)

    def text(group: Figures | None) -> str:
        return f"{Estimate(*group[metric]).text()}, {group['regexes']} regexes" if group else ""

    rows = [
        [label, *(text(groups.get(label)) for groups in series.values())]
        + ([published[label]] if published else [])
        for label in regex_report.group_labels(series)
    ]
    last = ["ByT5-Large on Exploration, published"] if published else []
    header = [metrics.METRICS[metric], *series, *last]
    table = Table(header, rows, fold=None if published else "As a table")
    return Section(title, [regex_report.breakdown_plot(attribute, series), table])


def _text(runs: Sequence[Figures], metric: str) -> str:
    values = [run[metric] for run in runs]
    spread = runs[0]["intervals"][metric] if len(runs) == 1 else (min(values), max(values))
    return Estimate(float(np.mean(values)), *spread).text()
