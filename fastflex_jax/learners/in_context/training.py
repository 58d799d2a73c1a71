"""The offline phase of every in-context learner: a model, a stream of speakers, and a recipe."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import jax

from fastflex_jax.evaluation.offline import Training
from fastflex_jax.learners.in_context import batches
from fastflex_jax.learners.in_context.method import InContextModel, MetaMethod
from fastflex_jax.models import folders
from fastflex_jax.models.folders import Params
from fastflex_jax.sessions.speakers import SAMPLED_COLUMNS, Speakers
from fastflex_jax.sessions.turns import Session
from fastflex_jax.system import compilation
from fastflex_jax.training import loop, pools
from fastflex_jax.training.recipes import Recipe

# A further shape of batch repays its compilation in about this many turns.
_TURNS_FOR_A_SHAPE, _MOST_SHAPES = 100_000, 5

# Gentle, for a model that already works and a few dozen speakers.
FINE_TUNING = Recipe(300, 60, 4, 80, 5e-4, "adamw", patience=3)


@dataclasses.dataclass(frozen=True, kw_only=True)
class MetaTraining(Training):
    """Any weights that `start` lacks start at random.

    Attributes:
      encode: a session's turns as arrays, if not as the model's codec gives them.
    """

    speakers: Speakers
    encode: Callable[[Session], batches.Run] | None = None
    loop_options: ClassVar[Mapping[str, Any]] = {"by_loss": True, "kind": "sessions"}

    @classmethod
    def of(cls, start: InContextModel, speakers: Speakers, recipe: Recipe, **more: Any) -> Self:
        record = {"arch": "meta", **speakers.record}
        more |= {"note": speakers.note, "record": record, "tested": speakers.test}
        return cls(start=start, speakers=speakers, recipe=recipe, **more)

    @property
    def schedule(self) -> loop.Schedule:
        """On a CPU, one session at a time stays in the cache."""
        each = self.recipe.batch_size // jax.device_count()
        return self.recipe.schedule(max(each, 1) if jax.default_backend() == "cpu" else 1)

    def model(self, params: Params) -> Any:
        return dataclasses.replace(self._upgraded, params=params)  # type: ignore[type-var]

    def method(self, model: InContextModel) -> MetaMethod:
        return MetaMethod(model)

    @functools.cached_property
    def _upgraded(self) -> InContextModel:
        return self.start.upgraded()

    def paths(self) -> list[str]:
        shapes = jax.eval_shape(self._upgraded.network.initial_params, jax.random.key(0))
        return list(folders.flat(shapes))

    def first_params(self) -> Params | None:
        if not (given := folders.flat(self.start.params)):
            return None
        if given.keys() == set(self.paths()):
            return self.start.params
        draw = compilation.jit(self._upgraded.network.initial_params, "brief")
        fresh = jax.device_get(draw(jax.random.key(self.recipe.seed)))
        weights = folders.flat(fresh) | given
        return weights if weights.keys() == fresh.keys() else folders.nested(weights)

    def problem(self, hooks: loop.Hooks = loop.NO_HOOKS) -> batches.Problem:
        model, recipe = self._upgraded, self.recipe
        encode, draw = self.encode or functools.partial(encoded_run, model), self.speakers.draw

        def drawn(column: int) -> list[Session]:
            return draw(column, pools.SIZE)

        def encoded(sessions: Sequence[Session]) -> list[batches.Run]:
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
        return batches.Problem(model.network, make[0], make[1], *sizes)


def encoded_run(model: InContextModel, session: Session) -> batches.Run:
    encoded = model.codec().encode_session([(turn.request, turn.target) for turn in session.turns])
    return [{**inputs, **answer} for inputs, answer in encoded.turns]
