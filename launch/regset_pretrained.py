"""RegSet's findings, from a tiny T5 that was pre-trained on generated regexes.

    python launch/regset_pretrained.py --out runs/regset_pretrained
    cp runs/regset_pretrained/model/* fastflex_jax/bundled/byt5-tiny/

About an hour, nearly all of it pre-training on one core. The model is then fine-tuned on each
published set. Expect perf@90 near 100 on Exploration.
The folder `model` holds the one that was fine-tuned on Exploration, and `pretrained` its start.
"""

import dataclasses

import cells
import hardness

from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.evaluation import plots
from fastflex_jax.evaluation.page import Item, Section, Table, percent
from fastflex_jax.evaluation.statistics import Estimate
from fastflex_jax.models import folders
from fastflex_jax.regset import attributes, classifiers, metrics, regex_report
from fastflex_jax.regset.byt5_pretraining import Pretraining
from fastflex_jax.regset.byt5_recipe import Recipe
from fastflex_jax.regset.examples import SPLITS
from fastflex_jax.regset.models import tokenizers
from fastflex_jax.system import hosts
from fastflex_jax.training.loop import Schedule
from fastflex_jax.training.optimizers import Optimizer


@dataclasses.dataclass(frozen=True)
class Size:
    pretraining: Pretraining
    fine_tuning: Recipe


_FINE_TUNING = Recipe(schedule=Schedule(1000, 200), optimizer=Optimizer("adamw", 1e-4), dropout=0.0)
_LARGER = Pretraining("small", None, Schedule(100_000, 5000), batch_size=256, dtype="bfloat16")
SIZES = {
    "two_cores": Size(Pretraining(), _FINE_TUNING),
    "paper": Size(_LARGER, _FINE_TUNING),
    "tiny": Size(
        Pretraining(schedule=Schedule(1, 1), batch_size=4, max_operators=2),
        Recipe(schedule=Schedule(1, 1), batch_size=4),
    ),
}
GENERATED = "Exploration → generated"


def measure(context: Context, size: Size) -> Figures:
    train, dev, test = (
        [row for name in cells.SETS for row in context.examples(name, split)] for split in SPLITS
    )
    excluded = tuple(sorted({row.regex for row in test}))
    recipe = dataclasses.replace(size.pretraining, excluded=excluded)
    pretrained = cells.train_one(context, recipe, dev, dev)
    if hosts.is_first():
        pretrained.model.write(context.folder / "pretrained")
    hosts.wait_for_all()
    start = dataclasses.replace(size.fine_tuning, pretrained=str(context.folder / "pretrained"))
    fitted = cells.train(context, [start])
    model = fitted["explore"][0].model
    if hosts.is_first():
        model.write(context.folder / "model")

    published = {attributes.language_of(row.regex) for row in (*train, *dev, *test)}
    rows = hardness.generated_set(recipe.max_operators, published)
    seen = attributes.sub_expressions_of(row.regex for row in context.examples("explore", "train"))
    outputs = classifiers.predict(model, rows)
    figures = {
        "byt5-tiny": model.fingerprint(),
        "parameters": folders.count_weights(model.params),
        "languages": len(recipe.rows(dev).regexes),
        "rows": recipe.schedule.steps * recipe.batch_size,
        "seed": recipe.schedule.seed,
        "pretraining": pretrained.history,
        "fine_tuning": {name: run.best for name, (run,) in fitted.items()},
        "fine_tuning_steps": start.schedule.steps,
        "generated": metrics.evaluate(rows, outputs, seen),
        "factors": hardness.fit(rows, metrics.are_right(rows, outputs), seen),
    }
    return {**cells.rounded(figures), "cells": cells.score(context, fitted)}


def present(figures: Figures) -> list[Section]:
    kept = " and ".join(
        f"{best[0]:,} on {cells.SETS[name]}" for name, best in figures["fine_tuning"].items()
    )
    method = (
        "A T5 of {parameters:,} parameters was pre-trained on {rows:,} rows from {languages:,} "
        "languages, with seed {seed}, and then fine-tuned on each set for {fine_tuning_steps:,} "
        "steps. ".format(**figures)
        + f"Each set's dev split chose the step to keep: {kept}. {regex_report.METHOD}"
    )
    steps, accuracy, _ = zip(*figures["pretraining"], strict=True)
    overall: list[Item] = [
        method,
        cells.table(figures["cells"], with_chance=False),
        plots.curves("accuracy on dev", {"pre-training": (steps, accuracy)}, "step"),
    ]
    generated = figures["generated"]
    scores = [
        Estimate(generated[name], *generated["intervals"][name]).text() for name in metrics.METRICS
    ]
    joint: list[Item] = [
        f"The generated set has {generated['rows']:,} rows of {generated['regexes']:,} languages "
        "that are in no published split, and that pre-training left out. The model is the one "
        "fine-tuned on Exploration.",
        Table(list(metrics.METRICS.values()), [scores]),
        f"A logistic regression explains its errors, which are "
        f"{percent(1 - generated['accuracy'])}% of a regex's rows on average. An odds ratio over 1 "
        "means harder. The 95% intervals allow for the rows of a regex failing together.",
        hardness.table(figures["factors"]),
    ]
    scored = {cell: run for cell, (run,) in figures["cells"].items()} | {GENERATED: generated}
    return [
        Section("The four cells", overall),
        Section("All factors together", joint),
        *cells.breakdown_sections(scored),
    ]


EXPERIMENT = Experiment(
    "launch/regset_pretrained.py",
    "RegSet: a pre-trained T5",
    __doc__,
    SIZES,
    measure,
    present,
    datasets=cells.DATASETS,
    outputs=tuple(
        f"{folder}/{name}"
        for folder in ("pretrained", "model")
        for name in (*folders.FILES, tokenizers.SETTINGS)
    ),
)

if __name__ == "__main__":
    EXPERIMENT.launch()
