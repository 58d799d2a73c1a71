"""The settings of Algorithm 1."""

import dataclasses
from typing import Any

import jax
import numpy as np
import optax

from fastflex_jax.errors import InputError, require_choice, require_range
from fastflex_jax.online.descent import OPTIMIZERS
from fastflex_jax.online.selection import RULES, Rule, runs_on_device
from fastflex_jax.storage.records import stored_fields

# What `describe` gives for an optimiser or a schedule that is the user's own code.
CUSTOM = "custom"
_ALWAYS_STORED = ("copies", "steps", "optimizer", "learning_rate", "l2", "select", "seed")


class _DefaultRate(float):
    """Tells a learning rate that was left out from one that was given."""


DEFAULT_RATE = _DefaultRate(0.01)


@dataclasses.dataclass(frozen=True)
class Settings:
    """
    Attributes:
      copies: k, the number of models trained side by side.
      steps: S, the gradient steps that each copy takes after each turn.
      optimizer: "adam", "sgd", or an Optax transformation, which brings its own learning rate.
      learning_rate: a number, or an Optax schedule over the optimiser's steps.
      l2: adds `l2 * weight` to the gradient of each adapted weight. Inside a JAX transformation,
        this and `learning_rate` may be traced.
      select: a `Rule`, or the name of a built-in one.
      batch_size: the examples in each step, whose losses are averaged.
      keep_optimizer: keep the optimiser's state from turn to turn, and do not start it afresh.
    """

    copies: int = 7
    steps: int = 100
    optimizer: str | optax.GradientTransformation = "adam"
    learning_rate: float | optax.Schedule = DEFAULT_RATE
    l2: float = 0.0
    select: str | Rule = "greedy"
    seed: int = 0
    batch_size: int = 1
    keep_optimizer: bool = False

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            is_array = isinstance(value, np.generic | np.ndarray | jax.Array)
            if is_array and not _is_traced(value) and value.ndim == 0:
                object.__setattr__(self, name, value.item())  # JSON could not hold it.
        require_range("copies", self.copies, 1, 1024)
        require_range("steps", self.steps, 0, 10_000)
        require_range("batch_size", self.batch_size, 1, 4096)
        require_range("seed", self.seed, 0, 2**32 - 1)
        if not isinstance(self.optimizer, optax.GradientTransformation):
            require_choice("optimizer", self.optimizer, OPTIMIZERS)
        elif not isinstance(self.learning_rate, _DefaultRate):
            raise InputError(
                "an Optax optimizer brings its own learning rate; leave learning_rate out, and "
                "pass the rate to Optax"
            )
        if not (callable(self.learning_rate) or _is_traced(self.learning_rate)):
            require_range("learning_rate", self.learning_rate, 0.0, 1e6)
            if self.learning_rate == 0:
                raise InputError(
                    "learning_rate must be above 0; to turn learning off, set steps to 0"
                )
        if not _is_traced(self.l2):
            require_range("l2", self.l2, 0.0, 1e6)
        if not isinstance(self.select, Rule):
            require_choice("select", self.select, RULES)

    @property
    def rule(self) -> Rule:
        return self.select if isinstance(self.select, Rule) else RULES[self.select]

    def describe(self) -> dict[str, Any]:
        described = {**stored_fields(self, _ALWAYS_STORED), "select": self.rule.name}
        if not isinstance(self.optimizer, str):
            described["optimizer"] = CUSTOM
        if callable(self.learning_rate):
            described["learning_rate"] = CUSTOM
        return described


def custom_fields(settings: Settings) -> list[str]:
    """The fields that hold a user's code, which `describe` cannot tell from other code."""
    rule = settings.rule
    is_built_in = runs_on_device(rule) and RULES.get(rule.name) == rule
    described = settings.describe()
    names = [name for name in ("optimizer", "learning_rate") if described[name] == CUSTOM]
    return names if is_built_in else [*names, "select"]


def _is_traced(value: object) -> bool:
    return isinstance(value, jax.core.Tracer)
