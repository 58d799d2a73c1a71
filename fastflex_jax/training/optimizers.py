"""Optimizers for the supervised loop."""

import dataclasses

import jax
import optax

from fastflex_jax.errors import InputError, require_choice, require_range

NAMES = ("adamw", "adafactor")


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


def _matrices(params: optax.Params) -> optax.Params:
    return jax.tree.map(lambda weight: weight.ndim > 1, params)
