"""The learned rule, which corrects each trait's weight from the session so far.

For each earlier turn and each trait, a layer knows how much of the trait the answer had, and how
much the layer below had expected. It sums both over the turns that are like this one, and over the
turns that had each word. Small networks turn those sums into a correction. It sees no word and no
name, so what it learns from simulated speakers carries over to any language.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Bool, Float, Int

from fastflex_jax.learners.edits.network import Mix, first, powers
from fastflex_jax.online.algorithm import Fields

# Of each turn, so many words and traits are remembered.
REMEMBERED_WORDS, REMEMBERED_TRAITS = 40, 80
# A layer pairs the words with so many traits.
_PAIRED_TRAITS = 32
_KERNELS, _WIDTH, _PAIR_WIDTH = 4, 48, 16


class Buffer(NamedTuple):
    """The remembered turns, each with its number in the session. An empty row has the number 0.

    Attributes:
      amounts: for each layer, the amount of each trait that was observed, and that was expected.
    """

    numbers: Int[Array, " turns"]
    is_rejected: Bool[Array, " turns"]
    words: Int[Array, "turns words"]
    stems: Int[Array, "turns words"]
    traits: Int[Array, "turns traits"]
    amounts: Float[Array, "turns layers traits 2"]


class Recalled(NamedTuple):
    """How each turn stands to each earlier one. All is zero for a turn that it may not see.

    Attributes:
      has_word: 1 if the earlier turn had that word, and a half if it had the word's stem.
      similarities: by a sentence encoder, if the model has one.
      places: where the earlier turn has that trait, from 1.
    """

    is_seen: Float[Array, "turns earlier"]
    has_word: Float[Array, "turns words earlier"]
    likeness: Float[Array, "features turns earlier"]
    recency: Float[Array, "turns earlier"]
    places: Int[Array, "turns earlier traits"]
    similarities: Float[Array, "powers turns earlier"] | None


def recalled(
    turns: Fields, numbers: Array, buffer: Buffer, is_seen: Array, indices: Any
) -> Recalled:
    """`indices` has the buffer index of each earlier turn."""
    is_word = (turns["words"] > 1).astype(float)
    same, alike = (
        (turns[name][:, :, None, None] == earlier) & (earlier > 1)
        for name, earlier in (("words", buffer.words), ("stems", buffer.stems))
    )
    has_word = (same.any(-1) / 2 + alike.any(-1) / 2) * is_seen[:, None]
    own, theirs = is_word.sum(1)[:, None].clip(1), (buffer.words > 1).sum(1).clip(1)
    pairs = (alike[:, 1:, :, 1:] & alike[:, :-1, :, :-1]).any(-1).sum(1)
    shares = same.any(-1).sum(1) / own, same.any(1).sum(-1) / theirs
    age = (numbers[:, None] - buffer.numbers).clip(1).astype(float)
    likeness = [
        *(*shares, alike.any(1).sum(-1) / theirs, pairs / own, (shares[0] * shares[1]) ** 8),
        alike[:, 1, :, 1],
        *(1 / age, recency := jnp.exp(-age / 8), jnp.exp(-age / 40), buffer.is_rejected),
    ]
    places = jnp.arange(1, buffer.traits.shape[1] + 1, dtype=jnp.int8)[:, None] * (
        buffer.traits[:, :, None] == turns["traits"][:, None, None]
    )
    return Recalled(
        is_seen.astype(float),
        has_word,
        jnp.stack(jnp.broadcast_arrays(*likeness)).astype(float),
        recency,
        places.max(2) * (is_seen[..., None] & (turns["traits"] > 0)[:, None]),
        first(powers(turns["turn_similarities"][:, indices])) if "sentence" in turns else None,
    )


class Layer(nn.Module):
    @nn.compact
    def __call__(
        self,
        weights: Float[Array, "turns traits"],
        traits: Float[Array, "width turns traits"],
        turns: Fields,
        recall: Recalled,
        amounts: Float[Array, "earlier remembered 2"],
    ) -> Float[Array, "turns traits"]:
        count, is_word = recall.is_seen.sum(1), (turns["words"] > 1)[..., None]
        rows = jnp.pad(amounts, ((0, 0), (1, 0), (0, 0)))
        places = recall.places + rows.shape[1] * jnp.arange(len(rows))[:, None]
        # One lookup gives both, as the two parts of a complex number.
        both = jax.lax.complex(*first(rows)).ravel().at[places].get(mode="promise_in_bounds")
        observed, expected = both.real, both.imag

        uses = recall.has_word.sum(-1, keepdims=True)
        known = [turns["word_flags"] / 255, turns["word_rows"][..., None] > 1, uses / (uses + 2)]
        words = (
            nn.relu(nn.Dense(_PAIR_WIDTH * 2, name="words")(jnp.concatenate(known, -1))) * is_word
        )
        kernels = self._kernels(words, is_word, recall)
        sizes = kernels.sum(-1, keepdims=True)
        sums = [each.swapaxes(0, 1) for each in (kernels @ observed, kernels @ expected, sizes)]
        described = jnp.concatenate([*_surprises(*sums), jnp.tanh(weights / 6)[None], traits])

        relevant = jax.lax.stop_gradient(sums[0][1] + sums[1][1])
        paired = jax.lax.top_k(relevant, min(_PAIRED_TRAITS, relevant.shape[1]))[1]
        is_paired = jax.nn.one_hot(paired, relevant.shape[1])
        chosen = (jnp.einsum("tpf,tef->tep", is_paired, each) for each in (observed, expected))
        of_paired = jnp.einsum("tpf,ctf->ctp", is_paired, described)
        by_words = jnp.einsum(
            "tpf,ctp->ctf", is_paired, self._pairs(words, of_paired, recall, *chosen)
        )

        pooled = words.max(1), words.sum(1) / is_word.sum(1).clip(1), (sizes / (sizes + 3))[..., 0]
        turn = nn.Dense(_WIDTH, False, name="turn")(jnp.concatenate(pooled, -1)).T[..., None]
        hidden = nn.relu(Mix(_WIDTH, name="trait")(jnp.concatenate([described, by_words])) + turn)
        hidden = nn.relu(Mix(_WIDTH * 2 // 3, name="hidden")(hidden))
        shift, gain = Mix(2, 0.01, name="head")(hidden)
        # With no earlier turn, the weights stay as they are.
        return weights + count.clip(max=1)[:, None] * (2 * shift + jnp.tanh(gain) * weights)

    def _kernels(
        self, words: Array, is_word: Array, recall: Recalled
    ) -> Float[Array, "turns kernels earlier"]:
        """The first weighs all earlier turns alike. The others weigh them by likeness and age."""
        importance = nn.sigmoid(nn.Dense(3, name="importance")(words)) * is_word
        importance /= importance.sum(1, keepdims=True) + 0.1
        overlap = jnp.einsum("twe,twc->cte", recall.has_word, importance)
        features = jnp.concatenate([overlap, recall.likeness, recall.is_seen[None]])
        hidden = Mix(_PAIR_WIDTH, name="likeness")(features)
        if recall.similarities is not None:
            hidden += Mix(_PAIR_WIDTH, 0, name="similar")(3 * recall.similarities)
        hidden = nn.relu(hidden)
        logits = 3 * Mix(_KERNELS, name="kernel_head")(hidden) + 4 * (overlap[0] - 1)
        kernels = jnp.concatenate([jnp.ones_like(logits[:1]), nn.sigmoid(logits)])
        return (kernels * recall.is_seen).swapaxes(0, 1)

    def _pairs(
        self, words: Array, traits: Array, recall: Recalled, observed: Array, expected: Array
    ) -> Float[Array, "features turns paired"]:
        """What the words say of each trait. Words compete for a trait, and traits for a word."""
        uses, count = recall.has_word.sum(-1, keepdims=True), recall.is_seen.sum(1)[:, None, None]
        hits, lately = recall.has_word @ observed, recall.has_word * recall.recency[:, None]
        otherwise = (observed.sum(1, keepdims=True) - hits) / (count - uses + 1)
        features = [
            *_surprises(hits, recall.has_word @ expected, uses),
            hits / (uses + 1) - otherwise,
            hits / (observed.sum(1, keepdims=True) + 0.5),
            lately @ (observed - expected) / (lately.sum(-1, keepdims=True) + 0.2),
        ]
        hidden = Mix(_PAIR_WIDTH, name="pair")(jax.lax.stop_gradient(jnp.stack(features)))
        hidden += Mix(_PAIR_WIDTH, name="pair_word")(first(words))[..., None]
        hidden += Mix(_PAIR_WIDTH, name="pair_trait")(traits)[:, :, None]
        value, for_trait, for_word = Mix(3, name="pair_head")(nn.relu(hidden))
        is_heard = uses > 0
        for_trait, for_word = (
            jnp.exp(8 * jnp.tanh(each / 4)) * is_heard for each in (for_trait, for_word)
        )
        for_trait /= for_trait.sum(1, keepdims=True) + 1
        for_word /= for_word.sum(2, keepdims=True) + 1
        pooled = value * for_trait, for_word, value * for_word, value * is_heard / 4
        return jnp.stack([each.sum(1) for each in pooled])


def _surprises(observed: Array, expected: Array, turns: Array) -> list[Array]:
    """How an observed sum over so many turns differs from the expected one."""

    def log_ratio(first: Array, second: Array) -> Array:
        return jnp.log((first.clip(0) + 0.1) / (second.clip(0) + 0.1)) / 2

    return [
        (observed - expected) / (turns + 0.5),
        observed / (turns + 0.5),
        log_ratio(observed, expected),
        log_ratio(turns - observed, turns - expected),
    ]
