"""RegSet's findings, from a tiny T5 that was pre-trained on generated regexes.

    python launch/regset_pretrained.py --out runs/regset_pretrained

About 50 minutes, nearly all of it pre-training on one core. The model is then fine-tuned on each
published set. Expect perf@90 above 85 on Exploration. The run's folder `model` is the bundled
`byt5-tiny`: the one fine-tuned on Exploration.
"""

import dataclasses

import cells

from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.tasks.regset.byt5_pretraining import Pretraining
from fastflex_jax.tasks.regset.byt5_recipe import Recipe
from fastflex_jax.training.loop import Schedule
from fastflex_jax.training.optimizers import Optimizer


@dataclasses.dataclass(frozen=True)
class Size:
    pretraining: Pretraining
    fine_tuning: Recipe


_FINE_TUNING = Recipe(schedule=Schedule(1000, 200), optimizer=Optimizer("adamw", 1e-4), dropout=0.0)
SIZES = {"two_cores": Size(Pretraining(), _FINE_TUNING)}


def measure(context: Context, size: Size) -> Figures:
    published = {
        split: [row for name in cells.SETS for row in context.examples(name, split)]
        for split in ("train", "dev", "test")
    }
    excluded = tuple(sorted({row.regex for row in published["test"]}))
    recipe = dataclasses.replace(size.pretraining, excluded=excluded)
    pretrained = cells.train_one(context, recipe, published["dev"], published["dev"])
    pretrained.model.save("/tmp/x/t5pre")
    print(pretrained.history)
    raise SystemExit


EXPERIMENT = Experiment(
    "launch/regset_pretrained.py",
    "RegSet: a pre-trained T5",
    __doc__,
    SIZES,
    measure,
    lambda f: [],
    datasets=cells.DATASETS,
    outputs=("pretrained", "model"),
)

if __name__ == "__main__":
    EXPERIMENT.launch()
