"""The settings of Algorithm 1."""

import dataclasses
from typing import Any

import numpy as np

from fastflex_jax.errors import InputError, require_choice, require_range
from fastflex_jax.online.selection import RULES, Rule
from fastflex_jax.online.steps import OPTIMIZERS


@dataclasses.dataclass(frozen=True)
class Settings:
    """
    Attributes:
      copies: k, the number of models trained side by side.
      steps: S, the gradient steps that each copy takes after each turn, one example a step.
      l2: adds `l2 * weight` to the gradient of each adapted weight.
      select: a `Rule`, or the name of a built-in one.
    """

    copies: int = 7
    steps: int = 100
    optimizer: str = "adam"
    learning_rate: float = 0.01
    l2: float = 0.0
    select: str | Rule = "greedy"
    seed: int = 0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.generic):  # As from a NumPy grid. JSON could not hold it.
                object.__setattr__(self, name, value.item())
        require_range("copies", self.copies, 1, 1024)
        require_range("steps", self.steps, 0, 10_000)
        require_choice("optimizer", self.optimizer, OPTIMIZERS)
        require_range("learning_rate", self.learning_rate, 0.0, 1e6)
        if self.learning_rate == 0:
            raise InputError("learning_rate must be above 0; to turn learning off, set steps to 0")
        require_range("l2", self.l2, 0.0, 1e6)
        require_range("seed", self.seed, 0, 2**32 - 1)
        if not isinstance(self.select, Rule):
            require_choice("select", self.select, RULES)

    @property
    def rule(self) -> Rule:
        return self.select if isinstance(self.select, Rule) else RULES[self.select]

    def describe(self) -> dict[str, Any]:
        return {**vars(self), "select": self.rule.name}
