"""The in-context learner as pure functions: a session in one causal pass, or a turn at a time.

The encoder reads the session so far. A head, which the task chooses, writes an answer from its
features. The gate mixes that answer with whole earlier edits, which the host proposes.
"""

import dataclasses
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from fastflex_jax.learners.in_context import proposals, spellings
from fastflex_jax.learners.in_context.encoder import (
    Cache,
    ContextEncoder,
    Features,
    Sizes,
    empty_cache,
)
from fastflex_jax.learners.in_context.gate import Gate, Weighed, effect_loss
from fastflex_jax.models import folders
from fastflex_jax.models.folders import Params
from fastflex_jax.online.algorithm import Fields

# An optional field for packing several sessions into one row: each turn's index in its session.
# A turn then sees no turn of an earlier session.
TURN = "turn"
_HEAD_LOSSES = "head losses"


class Head(Protocol):
    """Its arrays have a first axis of turns."""

    def initial_params(self, key: PRNGKeyArray, features: Features, reader: Params) -> Params:
        """All of a model's weights, given the nested weights of its other parts."""

    def prepare(
        self, params: Params, features: Features, inputs: Fields, key: PRNGKeyArray | None = None
    ) -> PyTree:
        """What `score` and `search` share, which owes nothing to the answer. `key` drops out."""

    def score(self, params: Params, prepared: PyTree, turns: Fields) -> tuple[Array, Array]:
        """Each answer's loss, and whether each of its steps is the likeliest."""

    def search(self, params: Params, prepared: PyTree, inputs: Fields) -> tuple[Array, Array]:
        """The probabilities of the likeliest answers to one turn, and those answers."""


class Scores(NamedTuple):
    """
    Attributes:
      loss: minus the log probability of the turn's answer.
      objective: what training lowers. It also trains the head on turns that a proposal gets right.
      is_right: whether the prediction is right, as far as one pass can tell without a search.
    """

    loss: Float[Array, " turns"]
    objective: Float[Array, " turns"]
    is_right: Bool[Array, " turns"]


class SessionState(NamedTuple):
    """A ring of what the last turns left, and the count of all turns."""

    cache: Cache
    turns: Int[Array, ""]


@dataclasses.dataclass(frozen=True)
class Network:
    """`init`, `predict` and `learn` make an `Algorithm`."""

    sizes: Sizes
    head: Head

    def initial_params(self, key: PRNGKeyArray) -> Params:
        sizes, keys, ages = self.sizes, jax.random.split(key, 3), jnp.ones((1, 1), jnp.int32)
        shapes = {
            "words": (1, spellings.LETTERS + 1),
            "cells": (1, len(sizes.feature_sizes)),
            "labels": (1,),
            "cell_keys": (1, sizes.cell_keys),
            "offer_keys": (1, sizes.offer_keys),
            "proposals": (1, proposals.FEATURES),
            "proposed_effects": (1, 1, 2),
            **sizes.tables(),
        }
        turns = {name: jnp.ones((1, *shape), jnp.int32) for name, shape in shapes.items()}
        (features, _), reader = ContextEncoder(sizes).init_with_output(keys[0], turns, ages)
        params = {"reader": reader["params"]}
        if sizes.uses_proposals:
            params["gate"] = Gate().init(keys[1], features, turns, jnp.ones(1), ages)["params"]
        return self.head.initial_params(keys[2], features, params)

    def features(self, params: Params, turns: Fields) -> Features:
        """Of every turn of a session, each from the turns before it."""
        return self._encode(params, turns, self._ages_in(turns))[0]

    def score(self, params: Params, turns: Fields, key: PRNGKeyArray | None = None) -> Scores:
        """A whole session, whose inputs and answers are together in `turns`."""
        features = self.features(params, turns)
        prepared = self.head.prepare(params, features, turns, key)
        losses, is_right = self.head.score(params, prepared, turns)
        if not self.sizes.uses_proposals:
            return Scores(losses, losses, is_right)
        earlier = jax.lax.stop_gradient(losses)
        weighed = self._weigh(params, features, turns, earlier, self._ages_in(turns))
        loss = _mixture_loss(weighed, losses, turns["matches"])
        effects = effect_loss(weighed.effects, turns["effects"], turns["labels"] > 0)
        # The best wrong proposal beats the answer if it has more weight than the answer has in all.
        rival = jnp.where(turns["matches"], -jnp.inf, weighed.log_weights[:, 1:]).max(-1)
        is_right = (-loss > rival) & (is_right | (-loss > weighed.log_weights[:, 0] - 0.5))
        return Scores(loss, (loss + losses) / 2 + 0.1 * effects, is_right)

    def init(self, params: Params, key: PRNGKeyArray, inputs: Any, answers: Any) -> SessionState:
        cache = empty_cache(self.sizes, inputs["words"].shape[1], inputs["cells"].shape[1])
        if self.sizes.uses_proposals:
            cache[_HEAD_LOSSES] = jnp.zeros(self.sizes.window)
        return SessionState(cache, jnp.int32(0))

    def predict(self, params: Params, state: SessionState, inputs: Fields) -> tuple[Array, Array]:
        """Returns the probabilities of the beam and of the proposals, and the beam's outputs."""
        return self.predict_and_prepare(params, state, inputs)[0]

    def predict_and_prepare(
        self, params: Params, state: SessionState, inputs: Fields
    ) -> tuple[tuple[Array, Array], PyTree]:
        """Also gives what the head prepared, which spares `learn` most of its work."""
        unknown = {name: jnp.zeros(shape, jnp.uint8) for name, shape in self.sizes.tables().items()}
        turn = _as_session({**inputs, **unknown, "labels": 0 * inputs["cells"][:, 0]})
        features, _ = self._encode(params, turn, ages := self._ages_of(state), state.cache)
        prepared = self.head.prepare(params, features, turn)
        probabilities, answers = self.head.search(params, prepared, turn)
        if self.sizes.uses_proposals:
            weighed = self._weigh(params, features, turn, state.cache[_HEAD_LOSSES], ages)
            weights = jnp.exp(weighed.log_weights[0])
            probabilities = jnp.concatenate([weights[0] * probabilities, weights[1:]])
        return (probabilities, answers), prepared

    def learn(
        self,
        params: Params,
        state: SessionState,
        inputs: Fields,
        answer: Fields,
        prepared: PyTree = None,
    ) -> tuple[SessionState, dict[str, Array]]:
        turn = _as_session({**inputs, **answer})
        features, cache_updates = self._encode(
            params, turn, ages := self._ages_of(state), state.cache
        )
        if prepared is None:
            prepared = self.head.prepare(params, features, turn)
        loss = cache_updates[_HEAD_LOSSES] = self.head.score(params, prepared, turn)[0]
        if self.sizes.uses_proposals:
            weighed = self._weigh(params, features, turn, state.cache[_HEAD_LOSSES], ages)
            loss = _mixture_loss(weighed, loss, turn["matches"])
        slot = state.turns % self.sizes.window
        cache = {
            name: rows.at[slot].set(cache_updates[name][0]) for name, rows in state.cache.items()
        }
        return SessionState(cache, state.turns + 1), {"loss": loss[0]}

    def _ages_in(self, turns: Fields) -> Int[Array, "turns turns"]:
        ages = (numbers := jnp.arange(len(turns["labels"])))[:, None] - numbers
        oldest = jnp.minimum(turns.get(TURN, numbers), self.sizes.window)
        return jnp.where(ages > oldest[:, None], 0, ages)

    def _ages_of(self, state: SessionState) -> Int[Array, "1 window"]:
        ages = (state.turns - 1 - jnp.arange(self.sizes.window)) % self.sizes.window + 1
        return jnp.where(ages > state.turns, 0, ages)[None]

    def _encode(self, params: Params, *arguments: Any) -> Any:
        weights = {"params": folders.nested(params)["reader"]}
        return ContextEncoder(self.sizes).apply(weights, *arguments)

    def _weigh(self, params: Params, *arguments: Any) -> Any:
        return Gate().apply({"params": folders.nested(params)["gate"]}, *arguments)


def _mixture_loss(weighed: Weighed, head_losses: Array, matches: Array) -> Array:
    chances = jnp.concatenate([-head_losses[:, None], jnp.where(matches, 0, -1e9)], -1)
    return -jax.nn.logsumexp(weighed.log_weights + chances, -1)


def _as_session(turn: Fields) -> Fields:
    return {name: jnp.asarray(field)[None] for name, field in turn.items()}
