"""The whole model as pure functions: one live turn as an `Algorithm`, or a session in one pass."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float, PRNGKeyArray

from fastflex_jax.learners.edits import history, likelihood, network, rule, semantics
from fastflex_jax.learners.edits.likelihood import REJECTED, SKIPPED, Scores, Spans
from fastflex_jax.learners.edits.rule import Buffer
from fastflex_jax.models import folders
from fastflex_jax.models.folders import Params
from fastflex_jax.online import padding
from fastflex_jax.online.algorithm import Fields

LAYERS = 3


class Prediction(NamedTuple):
    """A set of edits has the log probability of its score, minus `log_total`."""

    scores: Scores
    by_word: Float[Array, "words blanks 3"]
    log_total: Float[Array, ""]
    weights: Float[Array, "layers traits"]


class Network(nn.Module):
    """With no `width`, the reader is a bag of words."""

    words: int
    traits: int
    width: int

    def setup(self) -> None:
        sizes = self.words, self.traits
        self.reader = (
            network.Reader(*sizes, self.width) if self.width else network.BagOfWords(*sizes)
        )
        self.tagger = network.Tagger(self.words)
        self.rule_traits = network.Traits(self.traits, 16)
        self.rule = [rule.Layer() for _ in range(LAYERS)]

    def read(self, turns: Fields, key: PRNGKeyArray | None = None) -> tuple[Array, Array]:
        """The weights and the span scores, from the instruction alone."""
        return self.reader(turns, key), self.tagger(turns, key)

    def corrected(
        self, weights: Array, turns: Fields, recall: rule.Recalled, amounts: Callable[..., Array]
    ) -> Float[Array, "turns layers traits"]:
        """`amounts` gives the earlier turns', from a layer's number and the weights below it."""
        found, traits = [weights], network.first(self.rule_traits(turns))
        for number, layer in enumerate(self.rule):
            found.append(layer(found[-1], traits, turns, recall, amounts(number, found[-1])))
        return jnp.stack(found, 1)

    def __call__(self, turns: Fields, buffer: Buffer) -> tuple[Array, Array]:
        """For turns that each come straight after those of the buffer."""
        weights, by_word = self.read(turns)
        is_seen = jnp.broadcast_to(buffer.numbers > 0, (len(weights), len(buffer.numbers)))
        recall = rule.recalled(
            turns, buffer.numbers.max()[None] + 1, buffer, is_seen, np.arange(len(buffer.numbers))
        )
        return self.corrected(weights, turns, recall, lambda n, _: buffer.amounts[:, n]), by_word


@dataclasses.dataclass(frozen=True)
class Scorer:
    """`init`, `predict` and `learn` make an `Algorithm`, whose state is a `Buffer`."""

    network: Network
    has_encoder: bool = False

    def initial_params(self, key: PRNGKeyArray) -> Params:
        shapes: dict[str, Any] = dict.fromkeys(
            ("words", "stems", "word_rows", "traits", "kinds", "trait_rows"), (2,)
        ) | {
            "word_flags": (2, network.WORD_FLAGS),
            "span_rates": (2, network.SPAN_RATES),
            "field_rates": (2, 1, network.FIELD_RATES),
            "field_words": (1, 1),
        }
        if self.has_encoder:
            shapes |= {
                "sentence": (semantics.WIDTH,),
                "word_vectors": (2, semantics.WIDTH),
                "turn_similarities": (1,),
                "trait_similarities": (2,),
                "similarity_rates": (2, 1, semantics.FIELD_FEATURES),
            }
        turn = {name: jnp.ones((1, *shape), int) for name, shape in shapes.items()}
        return folders.flat(self.network.init(key, turn, empty_buffer(1))["params"])

    def apply(self, params: Params, *given: Any, method: str = "__call__") -> Any:
        return self.network.apply({"params": folders.nested(params)}, *given, method=method)

    def init(self, params: Params, key: PRNGKeyArray, inputs: Fields, answers: Fields) -> Buffer:
        return jax.tree.map(jnp.asarray, empty_buffer(history.CAPACITY))

    def predict(self, params: Params, buffer: Buffer, inputs: Fields) -> tuple[Array, Prediction]:
        """Each edit's probability of being the only one, and the scores that give it."""
        weights, by_word = self.apply(params, jax.tree.map(lambda each: each[None], inputs), buffer)
        return prediction(weights[0], by_word[0], inputs)

    def learn(
        self, params: Params, buffer: Buffer, inputs: Fields, answer: Fields
    ) -> tuple[Buffer, dict]:
        return remember(buffer, inputs, answer, self.predict(params, buffer, inputs)[1])

    def log_chances(
        self,
        params: Params,
        turns: Fields,
        key: PRNGKeyArray | None = None,
        most: int = likelihood.MOST_EDITS,
    ) -> Float[Array, "turns layers"]:
        """Each layer's log probability of each answer, given the turns before it, in one pass."""
        weights, by_word = self.apply(params, turns, key, method="read")
        spans = jax.vmap(likelihood.spans_of)(by_word, turns)
        is_kept, order = turns["kind"] != SKIPPED, np.tri(len(weights), k=-1, dtype=bool)
        numbers = jnp.cumsum(is_kept) + ~is_kept
        replaces = (
            order & is_kept[:, None] & (turns["buffer_index"][:, None] == turns["buffer_index"])
        )
        is_seen = order & is_kept & (order.astype(np.float32) @ replaces == 0)
        amounts_of = jax.vmap(functools.partial(_amounts, most=most))
        first = amounts_of(*jax.lax.stop_gradient((weights, spans)), turns)
        kept, rows = jax.vmap(_row)(first, turns, numbers)

        def amounts(layer: int, weights: Array) -> Array:
            found = amounts_of(*jax.lax.stop_gradient((weights, spans)), turns) if layer else first
            return jnp.take_along_axis(found, kept[..., None], 1)

        recall = rule.recalled(turns, numbers, rows, is_seen, turns["buffer_index"])
        weights = self.apply(params, weights, turns, recall, amounts, method="corrected")
        by_layer = jax.vmap(functools.partial(log_chance, most=most), (0, None, None))
        return jax.vmap(by_layer)(weights, spans, turns)


def empty_buffer(turns: int) -> Buffer:
    words, traits = (turns, rule.REMEMBERED_WORDS), rule.REMEMBERED_TRAITS
    arrays: Any = (
        *(np.zeros(turns, np.int32), np.zeros(turns, bool)),
        *(np.zeros(shape, np.int32) for shape in (words, words, (turns, traits))),
        np.zeros((turns, LAYERS, traits, 2), np.float32),
    )
    return Buffer(*arrays)


def prediction(weights: Array, by_word: Array, turn: Fields) -> tuple[Array, Prediction]:
    """From the last of the layers' `weights`."""
    scores, spans = likelihood.scores_of(weights[-1], turn), likelihood.spans_of(by_word, turn)
    log_total = likelihood.log_total(scores, spans, turn)
    chances = jnp.exp(likelihood.alone(scores, spans, turn) - log_total)
    return chances, Prediction(scores, by_word, log_total, weights)


def log_chance(
    weights: Array, spans: Spans, turn: Fields, most: int = likelihood.MOST_EDITS
) -> Array:
    given = likelihood.scores_of(weights, turn), spans, turn, most
    return (likelihood.log_answer(*given) - likelihood.log_total(*given)).clip(max=0)


def remember(
    buffer: Buffer, inputs: Fields, answer: Fields, predicted: Prediction
) -> tuple[Buffer, dict]:
    """Puts a turn into the buffer. The info has its `row` there, and the prediction's `loss`."""
    turn = {**inputs, **answer}
    spans = likelihood.spans_of(predicted.by_word, turn)
    below = jax.lax.stop_gradient((predicted.weights[:-1], spans))
    amounts = jax.vmap(_amounts, (0, None, None))(*below, turn)
    kept, row = _row(amounts[0], turn, buffer.numbers.max() + 1)
    row = row._replace(amounts=amounts[:, kept])

    def put(rows: Array, new: Array) -> Array:
        new = jnp.where(turn["kind"] == SKIPPED, rows[turn["buffer_index"]], new)
        return jax.lax.dynamic_update_index_in_dim(rows, new, turn["buffer_index"].astype(int), 0)

    chance = likelihood.log_answer(predicted.scores, spans, turn) - predicted.log_total
    return jax.tree.map(put, buffer, row), {
        "loss": likelihood.loss(chance, turn["kind"]),
        "row": row,
    }


def _amounts(
    weights: Array, spans: Spans, turn: Fields, most: int = likelihood.MOST_EDITS
) -> Float[Array, "traits 2"]:
    """How much of each trait the answer had, and how much was expected. New traits come last.

    The gradient of a softmax's log total is the expected amount of each feature.
    """

    def total(of: Callable[..., Array]) -> tuple[Array, Array]:
        return jax.value_and_grad(lambda w: of(likelihood.scores_of(w, turn), spans, turn, most))(
            weights
        )

    (log_total, expected), (log_answer, observed) = map(
        total, (likelihood.log_total, likelihood.log_answer)
    )
    chance = jnp.exp(log_answer - log_total).clip(max=0.999)
    otherwise = ((expected - chance * observed) / (1 - chance)).clip(0, 1 + expected)
    observed = jnp.where(
        turn["kind"] == REJECTED, otherwise, jnp.maximum(observed, turn["hindsight"])
    )
    new = jnp.stack([turn["new_amounts"], jnp.zeros_like(turn["new_amounts"])], 1)
    return jnp.concatenate([jnp.stack([observed, expected], 1), new])


def _row(amounts: Array, turn: Fields, number: Array) -> tuple[Array, Buffer]:
    """The traits that matter most, and the turn's row of a buffer, as yet with no amounts."""
    kept = jax.lax.top_k(amounts @ np.array([3, 1], np.float32), rule.REMEMBERED_TRAITS)[1]
    traits = jnp.concatenate([turn["traits"], turn["new_traits"]])[kept]
    count = min(len(turn["words"]), rule.REMEMBERED_WORDS)
    like = jax.ShapeDtypeStruct((rule.REMEMBERED_WORDS,), jnp.int32)
    words, stems = (padding.resize(turn[name][:count], like) for name in ("words", "stems"))
    return kept, Buffer(number, turn["kind"] == REJECTED, words, stems, traits, jnp.zeros(()))
