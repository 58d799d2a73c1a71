"""The in-context learner's model, and its adapter to the engine."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, Self

import jax
from jaxtyping import Array, Float, PyTree

from fastflex_jax.engine.codecs import Encoded
from fastflex_jax.engine.programs import Output, Program
from fastflex_jax.errors import require_names
from fastflex_jax.evaluation.methods import Method
from fastflex_jax.learners.in_context.codec import PARTS, Encoding, InContextCodec
from fastflex_jax.learners.in_context.network import Network
from fastflex_jax.models import folders
from fastflex_jax.models.folders import Params
from fastflex_jax.online.algorithm import Algorithm, Fields, algorithm_of
from fastflex_jax.online.padding import Arrays, Shape
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.turns import Session, Simulator
from fastflex_jax.system import compilation


class InContextModel(folders.Stored):
    """What a model that learns in context can do, whatever its task."""

    @property
    def domain(self) -> Domain:
        raise NotImplementedError

    @property
    def network(self) -> Network:
        raise NotImplementedError

    @property
    def public_network(self) -> Any:
        """The network, for the fields that `encode` gives."""
        return self.network

    def encoding(self, without: tuple[str, ...]) -> Encoding:
        raise NotImplementedError

    def codec(self, without: tuple[str, ...] = ()) -> InContextCodec:
        return InContextCodec(self.encoding(without), self.network.sizes.uses_proposals, without)

    @property
    def live_shape(self) -> Shape:
        """What a live session pads its turns to, until they outgrow it."""
        raise NotImplementedError

    @property
    def simulator(self) -> Simulator | None:
        """The one that it was trained on."""
        raise NotImplementedError

    def upgraded(self) -> Self:
        """In the newest format. Its `params` lack any parts that are new to it."""
        raise NotImplementedError

    def warnings(self, session: Session) -> Iterator[str]:
        return iter(())

    def encode(self, session: Session) -> tuple[Fields, Fields]:
        """The session's inputs and answers, padded, with a first axis of turns."""
        turns = [self.domain.parse_turn(*turn) for turn in session.turns]
        return self.codec().stacked(session.name, turns, [self.live_shape])

    def algorithm(self) -> Algorithm:
        """The learner as pure functions of `params`, for `rollout`."""
        return algorithm_of(self.public_network)

    def session_loss(
        self, params: Params, inputs: Fields, answers: Fields
    ) -> Float[Array, " turns"]:
        """Minus the log probability of each turn's answer given the turns before, in one pass."""
        return _session_loss(self.public_network, params, {**inputs, **answers})


@dataclasses.dataclass(frozen=True)
class MetaMethod(Method):
    model: InContextModel
    without: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "without", require_names("without", self.without, PARTS))
        _program_of(self.model, self.without)  # It refuses a model that cannot learn in context.

    @property
    def domain(self) -> Domain:
        return self.model.domain

    def describe(self) -> dict[str, Any]:
        without = {"without": list(self.without)} if self.without else {}
        return {
            "learner": "meta",
            **self.domain.record,
            "model": self.model.fingerprint(),
            **without,
        }

    @property
    def program(self) -> Program:
        return _program_of(self.model, self.without)

    def warnings(self, session: Session) -> Iterator[str]:
        return self.model.warnings(session)


@dataclasses.dataclass(frozen=True, eq=False)
class _MetaProgram(Program):
    """A live turn learns from what its prediction prepared."""

    network: Network
    pads_state_with_zeros = True

    def predicted(self, state: PyTree, inputs: Arrays) -> tuple[Output, PyTree]:
        predict = compilation.jit(Network.predict_and_prepare, "inference", static_argnums=0)
        output, prepared = predict(self.network, self.params, state, inputs)
        return jax.device_get(output), prepared

    def learned(self, state: PyTree, turn: Encoded, prepared: PyTree = None) -> PyTree:
        # With one way to learn, a turn rounds alike whether or not it was predicted.
        if prepared is None:
            _, prepared = self.predicted(state, turn[0])
        learn = compilation.jit(_learn, "inference", static_argnums=0, donate_argnums=2)
        return learn(self.network, self.params, state, *turn, prepared)


def _learn(network: Network, *arguments: Any) -> PyTree:
    return network.learn(*arguments)[0]


@functools.lru_cache(maxsize=8)
def _program_of(model: InContextModel, without: tuple[str, ...]) -> Program:
    network, params, shapes = model.network, jax.device_put(model.params), [model.live_shape]
    algorithm = algorithm_of(network)
    return _MetaProgram(
        algorithm, params, 0, shapes, model.codec(without), network, learning="inference"
    )


@functools.partial(jax.jit, static_argnums=0)
def _session_loss(network: Network, params: Params, turns: Fields) -> Array:
    return network.score(params, turns).loss
