"""The offline phase of every in-context learner: a model, a stream of speakers, and a recipe."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import jax
import optax

from fastflex_jax import compilation
from fastflex_jax.errors import InputError, require_range
from fastflex_jax.meta import training
from fastflex_jax.models import folders
from fastflex_jax.models.folders import Params
from fastflex_jax.online.settings import CUSTOM
from fastflex_jax.sessions.adaptation import played_here
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.in_context import InContextModel, MetaMethod
from fastflex_jax.sessions.outcomes import Outcome
from fastflex_jax.sessions.speakers import SAMPLED_COLUMNS, Speakers
from fastflex_jax.sessions.turns import Session
from fastflex_jax.training import loop, mesh, pools
from fastflex_jax.training.optimizers import Optimizer

# A further shape of batch repays its compilation in about this many turns.
_TURNS_FOR_A_SHAPE, _MOST_SHAPES = 100_000, 5

# Given a weight's path, whether it is trained. None trains all.
Trains = Callable[[str], bool] | None


@dataclasses.dataclass(frozen=True)
class Recipe:
    """Its fields are the options of `pretrain`.

    Attributes:
      batch_size: the sessions of one step, each of up to `turns` turns.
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
        return {**described, "frozen": [path for path in paths if not trains(path)]}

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


# Gentle, for a model that already works and a few dozen speakers.
FINE_TUNING = Recipe(300, 60, 4, 80, 5e-4, "adamw", patience=3)


@dataclasses.dataclass(frozen=True)
class MetaTraining:
    """A `run_folders.Training`.

    Attributes:
      start: any weights that it lacks start at random.
      encode: a session's turns as arrays, if not as the model's codec gives them.
    """

    start: InContextModel
    speakers: Speakers
    recipe: Recipe
    trains: Trains = None
    inputs: Sequence[Path] = ()
    encode: Callable[[Session], training.Run] | None = None
    estimates_accuracy: ClassVar[bool] = True

    @property
    def domain(self) -> Domain:
        return self.start.domain

    @property
    def held_out_note(self) -> str:
        return self.speakers.note

    @property
    def schedule(self) -> loop.Schedule:
        """On a CPU, one session at a time stays in the cache."""
        each = self.recipe.batch_size // jax.device_count()
        return self.recipe.schedule(max(each, 1) if jax.default_backend() == "cpu" else 1)

    def describe_run(self) -> dict[str, Any]:
        return {
            "arch": "meta",
            **self.domain.record,
            **self.recipe.describe(self.trains, self._paths if self.trains else ()),
            **self.speakers.record,
            "start": self.start.fingerprint(),
        }

    def model(self, params: Params) -> Any:
        return dataclasses.replace(self._upgraded, params=params)  # type: ignore[type-var]

    def train(self, checkpoints: Path, hooks: loop.Hooks = loop.NO_HOOKS) -> loop.Trained:
        recipe, optimizer = self.recipe, self.recipe.built_optimizer(self.trains)
        problem, first = self.problem(), self._first_params()
        options: Any = {"patience": recipe.patience, "by_loss": True, "kind": "sessions"}
        return loop.train(problem, optimizer, self.schedule, checkpoints, hooks, first, **options)

    def test(self, model: InContextModel) -> list[Outcome]:
        return [played_here(MetaMethod(model), session) for session in self.speakers.test]

    @functools.cached_property
    def _upgraded(self) -> InContextModel:
        return self.start.upgraded()

    @functools.cached_property
    def _paths(self) -> list[str]:
        shapes = jax.eval_shape(self._upgraded.network.initial_params, jax.random.key(0))
        return list(folders.flat(shapes))

    def _first_params(self) -> Params | None:
        if not (given := folders.flat(self.start.params)):
            return None
        if given.keys() == set(self._paths):
            return self.start.params
        draw = compilation.jit(self._upgraded.network.initial_params, "brief")
        fresh = jax.device_get(draw(jax.random.key(self.recipe.seed)))
        weights = folders.flat(fresh) | given
        return weights if weights.keys() == fresh.keys() else folders.nested(weights)

    def problem(self) -> training.Problem:
        model, recipe = self._upgraded, self.recipe
        encode, draw = self.encode or functools.partial(encoded_run, model), self.speakers.draw

        def drawn(column: int) -> list[Session]:
            return draw(column, pools.SIZE)

        def encoded(sessions: Sequence[Session]) -> list[training.Run]:
            return list(map(encode, sessions))

        make: Any = (lambda column: encoded(drawn(column)), lambda column: (column,))
        if self.speakers.is_stream:  # An iterator cannot be sent to a worker, but its sessions can.
            make = encoded, lambda column: (drawn(column),)
        sample = encoded(draw(0, pools.SIZE * min(recipe.batch_size, SAMPLED_COLUMNS)))
        validation = [
            encode(dataclasses.replace(session, turns=session.turns[start : start + recipe.turns]))
            for session in self.speakers.validation
            for start in range(0, len(session.turns), recipe.turns)
        ]
        turns = recipe.steps * recipe.batch_size * recipe.turns
        shapes = min(1 + turns // _TURNS_FOR_A_SHAPE, _MOST_SHAPES)
        sizes = recipe.batch_size, sample, validation, list(model.live_shape), shapes
        return training.Problem(model.network, make[0], make[1], *sizes)


def encoded_run(model: InContextModel, session: Session) -> training.Run:
    encoded = model.codec.encode_session([(turn.request, turn.target) for turn in session.turns])
    return [{**inputs, **answer} for inputs, answer in encoded.turns]
