"""Compiles ByT5-Large's training step for 8 simulated devices, and gives each one's memory.

    python benchmarks/t5_memory.py --out runs/t5_memory

A few minutes on two cores. No weights are made, and the step is not run.
"""

import dataclasses
import math
import sys
from pathlib import Path

import jax
import numpy as np

from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.evaluation.page import Section, Table
from fastflex_jax.models import folders
from fastflex_jax.regset import byt5_recipe
from fastflex_jax.regset.models import t5
from fastflex_jax.training.mesh import Placement
from fastflex_jax.training.steps import Stepper

sys.path.append(str(Path(__file__).resolve().parent.parent / "launch"))
from regset_byt5 import LARGE, Size

DEVICES = 8
# The longest published row, and the longer answer.
LENGTHS = {"inputs": 40, "targets": 6}


def measure(_lab: Context, size: Size) -> Figures:
    recipe = size.recipe
    placement = Placement.over_all_devices(recipe.schedule.min_sharded_size)
    objective = byt5_recipe.TokenLosses(recipe.module(t5.BYT5_SHAPES[recipe.size]))
    stepper = Stepper(objective, recipe.optimizer.build(recipe.schedule.steps), placement)
    batch = {name: np.ones((recipe.batch_size, n), np.int32) for name, n in LENGTHS.items()}
    arguments = stepper.shapes.params, stepper.shapes.step, stepper.put_batch(batch)
    memory = stepper.gradient.lower(*arguments).compile().memory_analysis()
    assert memory is not None

    def on_a_device(tree: object) -> int:
        arrays = jax.tree.leaves(tree)
        return sum(math.prod(a.sharding.shard_shape(a.shape)) * a.dtype.itemsize for a in arrays)

    return {
        "size": recipe.size,
        "parameters": folders.count_weights(stepper.shapes.params),
        "devices": jax.device_count(),
        "recipe": f"{recipe.optimizer.name}, {recipe.batch_size} rows, {recipe.dtype}",
        "bytes": {
            "weights": on_a_device(stepper.shapes.params),
            "the best weights so far": on_a_device(stepper.shapes.params),
            "optimizer state": on_a_device(stepper.shapes.optimizer),
            "gradients": on_a_device(stepper.shapes.params),
            "activations and gathered weights": memory.temp_size_in_bytes,
        },
    }


def present(figures: Figures) -> list[Section]:
    method = (
        f"The {figures['size']} shape has {figures['parameters']:,} parameters. Its step "
        f"({figures['recipe']}, rematerialised) was sharded over {figures['devices']} simulated "
        "devices and compiled. The last part is the CPU compiler's own plan; an accelerator's "
        "will differ."
    )
    sizes = {**figures["bytes"], "total": sum(figures["bytes"].values())}
    rows = [[name, f"{size / 2**30:.2f}"] for name, size in sizes.items()]
    return [Section("Memory on each device", [method, Table(["", "GiB"], rows)])]


EXPERIMENT = Experiment(
    "benchmarks/t5_memory.py",
    "ByT5-Large's memory",
    __doc__,
    {
        "two_cores": Size(LARGE),
        "paper": Size(LARGE),
        "tiny": Size(dataclasses.replace(LARGE, size="tiny")),
    },
    measure,
    present,
)

if __name__ == "__main__":
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", DEVICES)
    EXPERIMENT.launch()
