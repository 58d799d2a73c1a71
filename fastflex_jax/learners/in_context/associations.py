"""Cross-situational statistics: what happened, in turns that had a word, to items like this one.

An item is a cell of the state, or a token that could be written. It has several keys, such as its
token, its place, or the word before its mention. Each turn leaves a table of what happened to the
items with each value of each key. The counts say nothing of which token or word it was, so what the
network learns from them holds for tokens and words that it has never seen.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Bool, Float, Int, UInt8

from fastflex_jax.models.layers import rms_norm

# The values of a key, which wrap around. 0 stands for none, and has no statistics.
VALUES = 128
# The table's columns for cells: whether any had that value, the share that changed, and whether any
# was removed, had tokens put after it, or held a token that was written.
CELL_OUTCOMES = 5
# For tokens on offer: whether any had that value, and whether any was written.
OFFER_OUTCOMES = 2
_FULL = 255
_DECAY = 0.985


def wrapped(number: int) -> int:
    """A number from 0 up, as the value of a key."""
    return number % (VALUES - 1) + 1


def cell_table(
    keys: Int[np.ndarray, "cells keys"], effects: Bool[np.ndarray, "cells 3"]
) -> UInt8[np.ndarray, "rows 5"]:
    """`effects` has whether each cell was removed, had tokens put after it, and was a source."""
    changed = effects[:, 0] | effects[:, 1]
    counts = _counts(keys, np.column_stack([np.ones_like(changed), changed, effects]))
    table = np.minimum(counts, 1)
    table[:, 1] = counts[:, 1] / counts[:, 0].clip(1)
    return (_FULL * table).astype(np.uint8)


def offer_table(
    keys: Int[np.ndarray, "offers keys"],
    is_written: Bool[np.ndarray, " offers"],
    written: list[int],
) -> UInt8[np.ndarray, "rows 2"]:
    """The first key is the token. Any token could have been `written`, on offer or not."""
    table = np.minimum(_counts(keys, np.column_stack([np.ones_like(is_written), is_written])), 1)
    table[1:VALUES, 0], table[written, 1] = 1, 1
    return (_FULL * table).astype(np.uint8)


def _counts(keys: np.ndarray, columns: np.ndarray) -> np.ndarray:
    rows, size = keys + VALUES * np.arange(keys.shape[1]), keys.shape[1] * VALUES
    flat = rows[:, :, None] * columns.shape[1] + np.arange(columns.shape[1])
    weights = np.broadcast_to(columns[:, None], flat.shape).ravel()
    counts = np.bincount(flat.ravel(), weights, size * columns.shape[1]).reshape(size, -1)
    counts[::VALUES] = 0
    return counts


def _weighted_sums(
    weights: Float[Array, "turns queries earlier"],
    tables: UInt8[Array, "earlier rows outcomes"],
    rows: Int[Array, "turns items keys"],
) -> list[Float[Array, "turns queries items keys"]]:
    """For each outcome, its sum over the earlier turns. The three ways differ only in speed."""

    def take(array: Array, axis: int) -> Array:
        return array.at[(*[slice(None)] * axis, rows)].get(mode="promise_in_bounds")

    if len(rows) > 1:  # Without the barriers, XLA fuses these steps and moves a byte at a time.
        barrier = jax.lax.optimization_barrier
        columns = barrier(tables.transpose(2, 1, 0).astype(float))
        return [jnp.einsum("tqs,tnks->tqnk", weights, barrier(take(each, 0))) for each in columns]
    if rows.size < tables.shape[1]:
        return list(jnp.einsum("tqs,stnko->otqnk", weights, take(tables, 1).astype(float)))
    sums = jnp.einsum("qs,sro->qro", weights[0], tables.astype(float))
    return list(take(sums, 1).transpose(4, 1, 0, 2, 3))


class Associations(nn.Module):
    """Pools, for each item, a learned judgement of each word's statistics. It starts at zero."""

    width: int
    hidden: int

    @nn.compact
    def __call__(
        self,
        keys: Int[Array, "turns items keys"],
        tables: UInt8[Array, "earlier rows outcomes"],
        words: Float[Array, "turns words width"],
        has_word: Bool[Array, "turns words earlier"],
        is_word: Bool[Array, "turns words"],
        similarity: Float[Array, "turns earlier"],
        ages: Int[Array, "turns earlier"],
    ) -> Float[Array, "turns items width"]:
        recency = ((ages > 0) * _DECAY ** (ages - 1.0).clip(0))[:, None]
        # The first two queries are all earlier turns, and those like this one. The rest are words.
        queries = (
            jnp.concatenate([recency * 0 + 1, similarity[:, None] ** 3, has_word], 1) * recency
        )
        rows = keys + VALUES * np.arange(keys.shape[-1])
        seen, *outcomes = _weighted_sums(queries / _FULL, tables, rows)
        # A word's rates shrink towards those of all turns.
        usual = [(each[:, :1] + 0.1) / (seen[:, :1] + 1) for each in outcomes]
        rates = [(a + 0.3 * b) / (seen + 0.3) for a, b in zip(outcomes, usual, strict=True)]
        lift = jnp.log((rates[0] + 0.01) / (usual[0] + 0.01)) / 2
        statistics = jnp.concatenate([*rates, lift, seen / (seen + 2)], -1)
        statistics = jax.lax.stop_gradient(2 * statistics)

        overall = jnp.concatenate([statistics[:, 0], statistics[:, 1]], -1)
        uses = queries[:, 2:].sum(-1, keepdims=True)
        share = uses / (1 + recency.sum(-1, keepdims=True))
        word = jnp.concatenate([1 / (1 + uses), share, rms_norm(words) / 4], -1)
        pairs = nn.Dense(self.hidden, name="pair")(statistics[:, 2:])
        pairs += nn.Dense(self.hidden, use_bias=False, name="item")(overall)[:, None]
        pairs += nn.Dense(self.hidden, use_bias=False, name="word")(2 * word)[:, :, None]
        pairs = nn.relu(pairs) * is_word[..., None, None]
        total = pairs.sum(1) / jnp.sqrt(1 + is_word.sum(-1))[:, None, None]
        pooled = jnp.concatenate([pairs.max(1), total, overall], -1)
        hidden = nn.relu(nn.Dense(2 * self.hidden, name="hidden")(pooled))
        return nn.Dense(self.width, kernel_init=nn.initializers.zeros, name="output")(hidden)
