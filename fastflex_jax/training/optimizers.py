"""Optimizers for the supervised loop."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import optax

from fastflex_jax.errors import InputError, require_choice, require_range

NAMES = ("adamw", "adafactor", "muon")


@dataclasses.dataclass(frozen=True)
class Optimizer:
    """The rate rises for the `warmup` share of the steps, and then falls along a cosine.

    Attributes:
      weight_decay: the share of each matrix that a step removes, as a multiple of the rate.
    """

    name: str = "adamw"
    learning_rate: float = 1e-3
    weight_decay: float = 0.01
    warmup: float = 0.05

    def __post_init__(self) -> None:
        require_choice("optimizer", self.name, NAMES)
        if not 0 < self.learning_rate < float("inf"):
            raise InputError(f"learning_rate must be above 0, not {self.learning_rate}")
        require_range("weight_decay", self.weight_decay, 0.0, 1e3)
        require_range("warmup", self.warmup, 0.0, 0.9)

    def build(self, steps: int) -> optax.GradientTransformation:
        rising = int(self.warmup * steps)
        first = self.learning_rate / (rising + 1)
        rate = optax.warmup_cosine_decay_schedule(first, self.learning_rate, rising, steps)
        if self.name == "adamw":
            scaling = [optax.scale_by_adam(b2=0.98)]
        elif self.name == "muon":
            scaling = [_scale_by_muon()]
        else:  # `optax.adafactor` would not scale its weight decay by the rate.
            scaling = [
                optax.scale_by_factored_rms(),
                optax.clip_by_block_rms(1.0),
                optax.scale_by_param_block_rms(),
            ]
        return optax.chain(
            optax.clip_by_global_norm(1.0),
            *scaling,
            optax.add_decayed_weights(self.weight_decay, _matrices),
            optax.scale_by_learning_rate(rate),
        )


def _scale_by_muon() -> optax.GradientTransformation:
    """Muon (Jordan et al., 2024) for the matrices inside a network, and Adam for the rest.

    Its orthogonal steps are scaled to the size of Adam's, so one rate serves both.
    """

    def kind(path: jax.tree_util.KeyPath, weight: jax.Array) -> str:
        name = jax.tree_util.keystr(path, simple=True, separator="/")
        is_inner = name.endswith("kernel") and "head" not in name
        return "muon" if is_inner and weight.ndim == 2 else "adam"

    def resize(steps: optax.Updates, _: optax.Params | None) -> optax.Updates:
        return jax.tree.map(lambda step: 0.2 * max(step.shape) ** 0.5 * step, steps)

    return optax.partition(
        {
            "muon": optax.chain(_orthogonal_steps(), optax.stateless(resize)),
            "adam": optax.scale_by_adam(b2=0.98),
        },
        lambda params: jax.tree.map_with_path(kind, params),
    )


def _orthogonal_steps() -> optax.GradientTransformation:
    """Optax's Muon on stacks of equal matrices, since each separate array is slow to compile."""
    axes = optax.contrib.MuonDimensionNumbers(reduction_axis=1, output_axis=2)
    muon = optax.contrib.scale_by_muon(
        weight_dimension_numbers=lambda stacks: jax.tree.map(lambda _: axes, stacks)
    )

    def update(gradients: optax.Updates, state: Any, params: Any = None) -> tuple[Any, Any]:
        leaves, structure = jax.tree.flatten(gradients)
        shapes = [leaf.shape for leaf in leaves]

        def stacked(tree: optax.Updates) -> dict:
            matrices = jax.tree.leaves(tree)
            return {
                s: jnp.stack([m for m in matrices if m.shape == s]) for s in dict.fromkeys(shapes)
            }

        def unstacked(stacks: dict) -> optax.Updates:
            matrices = {shape: iter(jnp.unstack(stack)) for shape, stack in stacks.items()}
            return jax.tree.unflatten(structure, [next(matrices[shape]) for shape in shapes])

        steps, state = muon.update(stacked(gradients), state._replace(mu=stacked(state.mu)))
        return unstacked(steps), state._replace(mu=unstacked(state.mu))

    return optax.GradientTransformation(muon.init, update)


def _matrices(params: optax.Params) -> optax.Params:
    return jax.tree.map(lambda weight: weight.ndim > 1, params)
