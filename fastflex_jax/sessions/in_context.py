"""The in-context learner's one adapter to the engine. A task supplies a codec and a model."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, PyTree

from fastflex_jax import compilation
from fastflex_jax.engine.codecs import Encoded
from fastflex_jax.engine.learners import RECORDED_GUESSES, Prediction, best_of
from fastflex_jax.engine.programs import Output, Program
from fastflex_jax.meta import alignment, associations, proposals
from fastflex_jax.meta.alignment import Change, Segmented, Tokens
from fastflex_jax.meta.network import Network
from fastflex_jax.meta.proposals import History, Recalled
from fastflex_jax.models import folders
from fastflex_jax.models.folders import Params
from fastflex_jax.online.algorithm import Algorithm, Fields, algorithm_of
from fastflex_jax.online.padding import Arrays, Shape
from fastflex_jax.sessions.adaptation import Method
from fastflex_jax.sessions.codecs import RequestCodec
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.turns import Guess, Request, Session, State
from fastflex_jax.sessions.utterances import split_words

# Given a seed and a count of turns, an endless stream of simulated speakers.
Simulator = Callable[[int | str, int], Iterator[Session]]
# The fields that have a row for each cell.
_BY_CELL = ("labels", "cell_keys", "effects", "proposed_effects")


class Context(NamedTuple):
    """A session so far, and the question that it was last asked.

    Attributes:
      own: whatever else the task's codec remembers.
      asked: the task's own form of the question.
      proposed: the state that each proposal gives, or None where that is no valid state.
    """

    history: History = History()
    own: Any = None
    asked: Any = None
    proposed: Sequence[State | None] = ()
    inputs: Any = None


@dataclasses.dataclass(frozen=True)
class InContextCodec(RequestCodec):
    """Adds proposals and their evidence to a task's own arrays, if the network `copies`."""

    copies: bool

    def tokens_of(self, own: Any, state: State) -> Tokens:
        raise NotImplementedError

    def state_of(self, own: Any, tokens: Tokens) -> State | None:
        raise NotImplementedError

    def noticed(self, own: Any, state: State) -> Any:
        """`Context.own`, once it has seen this state or target."""
        return own

    def encode_request(
        self, own: Any, request: Request, offered: Sequence[str]
    ) -> tuple[Any, Any, Arrays]:
        """`Context.own`, `Context.asked`, and the inputs. Earlier turns wrote those `offered`."""
        raise NotImplementedError

    def encode_target(
        self, context: Context, request: Request, target: State, written: set[str]
    ) -> tuple[Any, Arrays, Bool[np.ndarray, " cells"]]:
        """`Context.own`, the answer, and which cells hold one of the `written` tokens."""
        raise NotImplementedError

    def mark(self, effects: Bool[np.ndarray, "cells 2"], state: Segmented, change: Change) -> None:
        """Marks the cells that the change removes from, and the one that it adds to."""
        raise NotImplementedError

    def states_of(self, asked: Any, request: Request, answers: np.ndarray) -> list[State | None]:
        """What the head's answers stand for."""
        raise NotImplementedError

    def encode(self, context: Context | None, question: Request) -> tuple[Context, Arrays]:
        history, own = (context or Context())[:2]
        own, recalled = self.noticed(own, question.state), Recalled([], [])
        if self.copies:
            recalled = history.recall(_words(question), self._parse(own, question.state))
        own, asked, inputs = self.encode_request(own, question, recalled.tokens)
        proposed = [self.state_of(own, each.result.tokens) for each in recalled.proposals]
        if self.copies:
            features = np.zeros((proposals.PROPOSALS, proposals.FEATURES), np.float32)
            effects = np.zeros((len(inputs["cells"]), proposals.PROPOSALS, 2), bool)
            for number, (result, evidence) in enumerate(recalled.proposals):
                if proposed[number] is not None:
                    features[number] = evidence
                    for change in result.changes:
                        self.mark(effects[:, number], result.state, change)
            inputs = {**inputs, "proposals": features, "proposed_effects": effects}
        return Context(history, own, asked, proposed, inputs), inputs

    def encode_answer(
        self, context: Context, question: Request, answer: State
    ) -> tuple[Context, Arrays]:
        if not self.copies:
            return Context(), self.encode_target(context, question, answer, set())[1]
        before, after = (self._parse(context.own, each) for each in (question.state, answer))
        state, changes = alignment.align(before, after)
        written = {token for change in changes for token in change.new}
        own, fields, is_source = self.encode_target(context, question, answer, written)
        effects = np.zeros((len(is_source), 3), bool)
        effects[:, 2] = is_source
        for change in changes:
            self.mark(effects, state, change)
        matches = np.zeros(proposals.PROPOSALS, bool)
        matches[: len(context.proposed)] = [each == answer for each in context.proposed]
        table = associations.cell_table(context.inputs["cell_keys"], effects)
        fields = {**fields, "matches": matches, "effects": effects[:, :2], "cell_table": table}
        history = context.history.learned(_words(question), before, after)
        return Context(history, self.noticed(own, answer)), fields

    def kept(self, context: Context) -> Context:
        return Context(asked=context.asked, proposed=context.proposed)

    def rank(
        self, context: Context, request: Request, probabilities: np.ndarray, info: Any, limit: int
    ) -> list[Guess]:
        """The head's answers and the proposals. Where several give one state, they add up."""
        states = [*self.states_of(context.asked, request, info), *context.proposed]
        return ranked(states, probabilities)[:limit] or [Guess(request.state, 0.0)]

    def decode(
        self, context: Context, question: Request, probabilities: np.ndarray, info: Any
    ) -> Prediction:
        return best_of(self.rank(context, question, probabilities, info, RECORDED_GUESSES))

    def _parse(self, own: Any, state: State) -> Segmented:
        return alignment.parse(self.tokens_of(own, state))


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

    @property
    def codec(self) -> InContextCodec:
        raise NotImplementedError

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
        return self.codec.stacked(session.name, turns, [self.live_shape])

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

    def __post_init__(self) -> None:
        _program_of(self.model)  # It refuses a model that cannot learn in context.

    @property
    def domain(self) -> Domain:
        return self.model.domain

    def describe(self) -> dict[str, Any]:
        return {"learner": "meta", **self.domain.record, "model": self.model.fingerprint()}

    @property
    def program(self) -> Program:
        return _program_of(self.model)

    def warnings(self, session: Session) -> Iterator[str]:
        return self.model.warnings(session)


def with_cell_fields(shape: Shape) -> Shape:
    return {**shape, **dict.fromkeys(_BY_CELL, shape["cells"])}


def ranked(states: Sequence[State | None], probabilities: np.ndarray) -> list[Guess]:
    """Each distinct state with its total probability, the likeliest first."""
    totals = collections.defaultdict[State, float](float)
    for state, probability in zip(states, probabilities.tolist(), strict=False):
        if state is not None and probability > 0:
            totals[state] += probability
    best_first = sorted(totals.items(), key=lambda pair: -pair[1])
    return [Guess(state, min(total, 1.0)) for state, total in best_first]


@dataclasses.dataclass(frozen=True, eq=False)
class _MetaProgram(Program):
    """A live turn learns from what its prediction prepared."""

    network: Network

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
def _program_of(model: InContextModel) -> Program:
    network, params, shapes = model.network, jax.device_put(model.params), [model.live_shape]
    algorithm = algorithm_of(network)
    return _MetaProgram(algorithm, params, 0, shapes, model.codec, network, learning="inference")


@functools.partial(jax.jit, static_argnums=0)
def _session_loss(network: Network, params: Params, turns: Fields) -> Array:
    return network.score(params, turns).loss


def _words(request: Request) -> tuple[str, ...]:
    return tuple(split_words(request.utterance))
