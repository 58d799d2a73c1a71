"""Fine-tunes real pre-trained weights on Exploration, briefly, and watches the loss on dev fall.

    python launch/regset_fine_tune.py --out runs/regset_fine_tune

About 6 minutes on two cores. This checks the path from the hub through training, and is far too
short to learn the task. It uses Flan-T5, whose blocks are ByT5's. --paper uses google/byt5-small.
"""

import dataclasses
import random

import cells

from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.evaluation.page import Section, Table, percent
from fastflex_jax.models import folders
from fastflex_jax.regset.byt5_recipe import Recipe
from fastflex_jax.training.loop import Schedule
from fastflex_jax.training.optimizers import Optimizer


@dataclasses.dataclass(frozen=True)
class Size:
    recipe: Recipe
    dev_rows: int


def measure(context: Context, size: Size) -> Figures:
    train, dev = context.examples("explore", "train"), context.examples("explore", "dev")
    dev = random.Random(0).sample(dev, min(size.dev_rows, len(dev)))
    fitted = cells.train_one(context, size.recipe, train, dev)
    return {
        "start": size.recipe.pretrained or "random weights",
        "parameters": folders.count_weights(fitted.model.params),
        "batch_size": size.recipe.batch_size,
        "optimizer": size.recipe.optimizer.name,
        "dev_rows": len(dev),
        "history": cells.rounded(fitted.history),
    }


def present(figures: Figures) -> list[Section]:
    method = (
        f"From {figures['start']} ({figures['parameters']:,} parameters), with "
        f"{figures['optimizer']} and {figures['batch_size']} rows a step, scored on "
        f"{figures['dev_rows']} random rows of Exploration's dev split. The loss is for each "
        "token of the answer."
    )
    rows = [[step, f"{loss:.3f}", percent(right)] for step, right, loss in figures["history"]]
    return [Section("Held-out loss", [method, Table(["step", "loss", "rows right (%)"], rows)])]


_BRIEF = Recipe("small", "google/flan-t5-small", Schedule(45, 15), Optimizer("adafactor", 3e-3), 16)
_LONGER = Recipe("small", "google/byt5-small", Schedule(10_000, 500), Optimizer("adamw", 1e-4), 64)

EXPERIMENT = Experiment(
    "launch/regset_fine_tune.py",
    "RegSet: fine-tuning",
    __doc__,
    {
        "two_cores": Size(_BRIEF, 256),
        "paper": Size(_LONGER, 4000),
        "tiny": Size(Recipe(schedule=Schedule(2, 2), batch_size=4), 4),
    },
    measure,
    present,
    datasets=("regset_explore",),
)

if __name__ == "__main__":
    EXPERIMENT.launch()
