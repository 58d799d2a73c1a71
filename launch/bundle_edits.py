"""Trains the edits model from scratch, on simulated users and on SGD's training services.

    python launch/bundle_edits.py --out runs/bundle_edits
    python launch/bundle_edits.py --model runs/bundle_edits/model --out runs/bundle_edits_minilm

The first takes under an hour on two cores, with JAX_NUM_CPU_DEVICES=2. With --model it adds the
sentence encoder, which needs `.[hub]`, and trains on. Copy each run's `model/` into
`fastflex_jax/bundled/`. A run that resumes lists its sessions again.
"""

import dataclasses

import bundling

from fastflex_jax import catalog
from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.datasets import named
from fastflex_jax.domains.json.states import JSON
from fastflex_jax.learners.edits import pretraining
from fastflex_jax.training.recipes import Recipe


@dataclasses.dataclass(frozen=True)
class Stage:
    """So many `sessions` are listed, and the steps pass over them several times."""

    sessions: int
    held_out: int
    recipe: Recipe


@dataclasses.dataclass(frozen=True)
class Size:
    from_scratch: Stage
    with_encoder: Stage


def measure(context: Context, size: Size) -> Figures:
    stage = size.with_encoder if context.model else size.from_scratch
    dialogues = named.read("sgd", JSON, "train", folder=context.data["sgd"])[0]
    recipe = stage.recipe.with_options(context.devices)
    given = dialogues, stage.sessions, stage.held_out, recipe
    start, name = context.model, "edits-minilm" if context.model else "edits"
    training = pretraining.with_encoder(start, *given) if start else pretraining.training(*given)
    return {**bundling.train(context, training, name), "distinct": stage.sessions}


EXPERIMENT = Experiment(
    "launch/bundle_edits.py",
    "The bundled edits model",
    __doc__,
    {
        "two_cores": Size(
            Stage(5200, 120, Recipe(10_000, 5000, 2, 48, 6e-3)),
            Stage(720, 10, Recipe(900, 900, 2, 48, 3e-3, seed=1)),
        ),
        "paper": Size(
            Stage(100_000, 500, Recipe(40_000, 2000, 8, 96, 4e-3)),
            Stage(30_000, 500, Recipe(10_000, 2000, 8, 96, 2e-3, seed=1)),
        ),
        "tiny": Size(*[Stage(1, 1, bundling.TINY)] * 2),
    },
    measure,
    bundling.present,
    datasets=("sgd",),
    takes_model=True,
    load_model=catalog.load_model,
    outputs=bundling.OUTPUTS,
)

if __name__ == "__main__":
    EXPERIMENT.launch()
