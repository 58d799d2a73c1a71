"""The network that scores a turn from its instruction alone. Each array has a first axis of turns.

`Reader` gives each trait a weight, and `Tagger` scores each word as a part of each blank's span.
`rule.py` has the layers that then correct the weights from the session so far.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float, PRNGKeyArray

from fastflex_jax.learners.edits import history
from fastflex_jax.models import lookups
from fastflex_jax.models.dropout import dropout
from fastflex_jax.online.algorithm import Fields

# The first element of each trait is one of these. Stored models depend on their order.
KINDS = (
    *("action", "edits", "further edit", "variant", "unusual", "changes nothing"),
    *("key is said", "name is said", "best named", "named", "overwrites a name", "pairing"),
    *("key", "holds", "position", "position is said", "rank", "size", "extreme"),
    *("beside", "beside what is said", "offset", "selection"),
    *("value", "involves", "value is said", "number is said", "fits the field", "is present"),
    *("copied", "context", "copies a usual word"),
    *("as in turn", "as earlier", "repeats", "just touched", "touched earlier"),
    *("routine", "has another reading", "routine of", "confirmed", "own family", "own"),
    *("reading", "layout"),
)
WORD_FLAGS = 16
SPAN_RATES = history.FEATURES * (history.POSITIONS + 1)
# The last four say whether a word is beside the blank, in its value or an earlier one, or like it.
FIELD_RATES = history.FEATURES * history.POSITIONS + 4
_DROPOUT, _TAGGER_WIDTH, _NARROW = 0.1, 64, 16


class Mix(nn.Module):
    """A dense layer on the first axis, with no bias. On a CPU, that trains twice as fast."""

    features: int
    scale: float = 1.0

    @nn.compact
    def __call__(self, inputs: Float[Array, "features *batch"]) -> Array:
        draw = nn.initializers.variance_scaling(self.scale, "fan_in", "normal")
        kernel = self.param("kernel", draw, (len(inputs), self.features))
        return (kernel.T @ inputs.reshape(len(inputs), -1)).reshape(-1, *inputs.shape[1:])


def first(array: Array) -> Array:
    """With its last axis first, for `Mix`."""
    return jnp.moveaxis(array, -1, 0)


class Traits(nn.Module):
    """A trait's vector is that of its kind, plus its own if the model has a row for it."""

    rows: int
    width: int

    @nn.compact
    def __call__(self, turns: Fields) -> Float[Array, "turns traits width"]:
        small = nn.initializers.normal(0.1)
        kinds = lookups.Embed(1 + len(KINDS), self.width, embedding_init=small, name="kinds")
        rows = lookups.Embed(self.rows, self.width, embedding_init=small, name="rows")
        own = rows(turns["trait_rows"].astype(int)) * (turns["trait_rows"] > 0)[..., None]
        return kinds(turns["kinds"].astype(int)) + own


class Projection(nn.Module):
    """Of a sentence encoder's vector. It starts at zero, and is narrow so as not to overfit."""

    features: int

    @nn.compact
    def __call__(self, vectors: Array, key: PRNGKeyArray | None) -> Array:
        narrow = nn.Dense(_NARROW, name="narrow")(_dropped(vectors / 32, key, 3))
        return nn.Dense(self.features, False, kernel_init=nn.initializers.zeros, name="wide")(
            narrow
        )


class Reader(nn.Module):
    """A bidirectional GRU reads the words. Each trait attends to them, and weighs what it finds."""

    words: int
    traits: int
    width: int

    @nn.compact
    def __call__(self, turns: Fields, key: PRNGKeyArray | None) -> Float[Array, "turns traits"]:
        words, size = turns["word_rows"][:, 1:].astype(int), self.width // 2
        draw = nn.initializers.normal(0.5)
        embedded = lookups.Embed(self.words, self.width, embedding_init=draw, name="words")(words)
        embedded += nn.Dense(self.width, False, name="flags")(turns["word_flags"][:, 1:] / 255)
        if "sentence" in turns:
            embedded += Projection(self.width, name="encoded")(turns["sentence"], key)[:, None]
        embedded = _dropped(embedded, key, 0)
        read = jnp.concatenate([BidirectionalGru(name="gru")(embedded, words > 0), embedded], -1)
        read = _dropped(read, key, 1)
        keys, found = (nn.Dense(size, name=name)(read) for name in ("keys", "values"))
        table = Traits(self.traits, 2 * size + 1, name="traits")(turns)
        queries, values, for_all = jnp.split(table, [size, 2 * size], -1)
        attention = nn.softmax(jnp.where(words[:, None] > 0, queries @ keys.swapaxes(1, 2), -1e9))
        weights = (attention * (values @ found.swapaxes(1, 2))).sum(-1) + for_all[..., 0]
        if "sentence" not in turns:
            return weights
        kinds = lookups.Embed(
            1 + len(KINDS), 2, embedding_init=nn.initializers.zeros, name="similar"
        )
        gains = 4 * kinds(turns["kinds"].astype(int))
        return weights + (gains * powers(turns["trait_similarities"])).sum(-1)


class BagOfWords(nn.Module):
    """A weight for each pair of a word and a trait. Release 0.4.0 trained one on few rows."""

    words: int
    traits: int

    @nn.compact
    def __call__(self, turns: Fields, key: PRNGKeyArray | None) -> Float[Array, "turns traits"]:
        words = turns["word_rows"][:, 1:].astype(int)
        pairs = self.param("pairs", nn.initializers.zeros, (self.words, self.traits))
        is_said = jax.nn.one_hot(words, self.words).max(1)
        by_row = is_said / (words > 0).sum(1, keepdims=True).clip(1) ** 0.25 @ pairs
        by_words = jax.vmap(lookups.take_rows)(by_row[..., None], turns["trait_rows"].astype(int))
        return (by_words + Traits(self.traits, 1, name="traits")(turns))[..., 0]


class BidirectionalGru(nn.Module):
    """Both directions run in one scan. Flax's own reverses each row by a lookup, which scatters."""

    @nn.compact
    def __call__(self, inputs: Float[Array, "turns words width"], is_word: Array) -> Array:
        width, draw = inputs.shape[-1], nn.initializers.lecun_normal(batch_axis=0)
        from_input, from_state = (
            self.param(n, draw, (2, width, 3 * width)) for n in ("input", "state")
        )
        bias = self.param("bias", nn.initializers.zeros, (2, 1, 4 * width))

        def both(array: Array) -> Array:
            return jnp.stack([array.swapaxes(0, 1), array.swapaxes(0, 1)[::-1]], 1)

        def step(state: Array, word: tuple[Array, Array]) -> tuple[Array, Array]:
            given, carried = jnp.split(word[0], 3, -1), jnp.split(state @ from_state, 3, -1)
            reset, update = (nn.sigmoid(given[n] + carried[n]) for n in range(2))
            new = jnp.tanh(given[2] + reset * (carried[2] + bias[..., 3 * width :]))
            return (state := ((1 - update) * new + update * state) * word[1][..., None]), state

        gates = jnp.einsum("wdti,dio->wdto", both(inputs), from_input) + bias[..., : 3 * width]
        states = jax.lax.scan(step, jnp.zeros((2, len(inputs), width)), (gates, both(is_word)))[1]
        return jnp.concatenate([states[:, 0], states[::-1, 1]], -1).swapaxes(0, 1)


class Tagger(nn.Module):
    """It reads each word in its context, with how often words like it have filled each blank."""

    words: int

    @nn.compact
    def __call__(
        self, turns: Fields, key: PRNGKeyArray | None
    ) -> Float[Array, "turns words blanks 3"]:
        width, is_word = _TAGGER_WIDTH, (turns["words"] > 0)[..., None]
        table = lookups.Embed(
            self.words, 24, embedding_init=nn.initializers.normal(0.5), name="words"
        )
        spelled = [table(turns["word_rows"].astype(int)), turns["word_flags"] / 255]
        read = nn.Dense(width, name="spelling")(_dropped(jnp.concatenate(spelled, -1), key, 2))
        read += nn.Dense(width, False, name="span_counts")(turns["span_rates"] / 255)
        if "sentence" in turns:
            read += Projection(width, name="encoded")(turns["word_vectors"], key)
        for layer, reach in enumerate((1, 2)):
            near = _windows(nn.gelu(read) * is_word, (-reach, 0, reach))
            read += nn.Dense(width, name=f"convolution_{layer}")(near)
        names = turns["field_words"].astype(int)
        fields = nn.Dense(width, False, name="field")(
            (table(names) * (names > 1)[..., None]).sum(-2)
        )
        rates = turns["field_rates"].transpose(3, 0, 2, 1) / 255
        # Whether the words that the edit uses otherwise are near, and on which side.
        words = rates.shape[-1]
        sides = [*(np.eye(words, k=offset) for offset in range(-3, 3)), np.tri(words).T]
        near = jnp.stack([rates[-4] @ each.astype(np.float32) for each in sides])
        hidden = Mix(width, name="field_counts")(jnp.concatenate([rates, near]))
        hidden += (
            Mix(width, name="word")(first(nn.gelu(read)))[:, :, None] + first(fields)[..., None]
        )
        if "sentence" in turns:
            similar = _windows(turns["similarity_rates"] / 32, (-1, 0, 1)).transpose(3, 0, 2, 1)
            hidden += Mix(width, 0, name="similar_counts")(similar)
        hidden = nn.relu(Mix(width // 2, name="hidden")(nn.relu(hidden)))
        return 2 * Mix(3, name="head")(hidden).transpose(1, 3, 2, 0) - 1


def powers(cosines: Array) -> Array:
    """Of cosines that are stored as bytes. The higher power picks out close matches."""
    return (cosines[..., None].clip(0) / 127) ** np.array([1, 4])


def _windows(array: Array, offsets: Any) -> Array:
    """Each word's vector, replaced by those at these offsets from it."""
    reach, words = max(map(abs, offsets)), array.shape[1]
    padded = jnp.pad(array, [(0, 0), (reach, reach), *[(0, 0)] * (array.ndim - 2)])
    return jnp.concatenate([padded[:, reach + n : reach + n + words] for n in offsets], -1)


def _dropped(vectors: Array, key: PRNGKeyArray | None, layer: int) -> Array:
    return vectors if key is None else dropout(vectors, _DROPOUT, jax.random.fold_in(key, layer))
