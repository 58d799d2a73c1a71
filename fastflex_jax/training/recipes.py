"""The options of `pretrain` that every kind of model shares."""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any

import jax
import optax

from fastflex_jax.errors import InputError, require_range
from fastflex_jax.online.settings import CUSTOM
from fastflex_jax.training import loop, mesh
from fastflex_jax.training.optimizers import Optimizer

# Given a weight's path, whether it is trained. None trains all.
Trains = Callable[[str], bool] | None


@dataclasses.dataclass(frozen=True)
class Recipe:
    """Its fields are the options of `pretrain`.

    Attributes:
      batch_size: the examples of one step. A meta-learner's are sessions of up to `turns` turns.
      optimizer: the name of one of ours, or an Optax optimiser, which has its own rate.
      patience: stop once this many validations in a row have not beaten the best.
    """

    steps: int
    validate_every: int
    batch_size: int
    turns: int
    learning_rate: float
    optimizer: Any = "muon"
    patience: int | None = None
    seed: int = 0
    weight_decay: float = 0.03

    def __post_init__(self) -> None:
        require_range("batch_size", self.batch_size, 1, 2**16)
        require_range("turns", self.turns, 1, 1024)
        self.schedule()
        self.built_optimizer()

    def with_options(self, devices: int = 1, **options: Any) -> "Recipe":
        """A run whose `steps` are given takes them all, and validates as many times.

        A `batch_size` that is not given grows to fill the `devices`.
        """
        options = {"batch_size": mesh.filling(self.batch_size, devices), **options}
        if unknown := options.keys() - vars(self).keys():
            raise InputError(f"this training has no option {min(unknown)!r}")
        if "steps" in options:
            require_range("steps", options["steps"], 1, 10**9)
            every = -(-options["steps"] * self.validate_every // self.steps)
            options = {"patience": None, "validate_every": max(every, 10), **options}
        return dataclasses.replace(self, **options)

    def describe(self, trains: Trains = None, paths: Iterable[str] = ()) -> dict[str, Any]:
        """With those of the weights' `paths` that are frozen."""
        described = {**vars(self), "optimizer": self.optimizer if self.is_ours else CUSTOM}
        if trains is None:
            return described
        if not any(map(trains, paths := list(paths))):
            raise InputError(f"trains chose none of the weights: {', '.join(paths):.2000}")
        return {**described, "frozen": sorted(path for path in paths if not trains(path))}

    @property
    def is_ours(self) -> bool:
        return isinstance(self.optimizer, str)

    def schedule(self, micro_batches: int = 1) -> loop.Schedule:
        return loop.Schedule(
            self.steps, self.validate_every, self.seed, micro_batches=micro_batches
        )

    def built_optimizer(self, trains: Trains = None) -> optax.GradientTransformation:
        optimizer = self.optimizer
        if self.is_ours:
            ours = Optimizer(optimizer, self.learning_rate, self.weight_decay, warmup=0.03)
            optimizer = ours.build(self.steps)
        elif not isinstance(optimizer, optax.GradientTransformation):
            raise InputError(f"optimizer must be a name or from Optax, not {optimizer!r:.60}")
        if trains is None:
            return optimizer

        def label(path: jax.tree_util.KeyPath, _: Any) -> bool:
            return bool(trains(jax.tree_util.keystr(path, simple=True, separator="/")))

        labels = functools.partial(jax.tree.map_with_path, label)
        return optax.partition({True: optimizer, False: optax.set_to_zero()}, labels)
