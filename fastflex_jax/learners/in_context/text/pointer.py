"""An output layer that writes a sequence by pointing, so that it can grow, shrink and reorder.

Each step points at a source: a cell of the state, a piece of the instruction, or an entry of the
vocabulary. Several sources can give one token, and its probability is their sum, so training needs
no alignment (Gu et al., 2016). A cursor follows the cells that were copied. Scores depend on where
a cell is from the cursor, which makes "copy the next one" the easiest thing to learn.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Bool, Float, Int

from fastflex_jax.models.layers import gru_step

# Tokens are numbered within a turn. 0 pads, OTHER stands for a token that no source gives, and the
# vocabulary follows it.
END, OTHER = 1, 2
_MASKED = -1e9
# A GPU runs a scatter serially, so a product is faster until its quadratic cost tells.
_MOST_SOURCES_IN_A_PRODUCT = 1024
# The first weights of the features of `_places`: it starts by copying the state from left to right.
_START = (0, -2, 4, 0, 0, 0, 2, -1, -2, 1, 0, 0, 2, -1)


class Sources(NamedTuple):
    """All that writing needs. The first of `vectors` are cells, and the rest are pieces.

    Attributes:
      tokens: what each of `vectors` gives, and then what each entry of `vocabulary` gives.
    """

    vectors: Float[Array, "rows sources width"]
    keys: Float[Array, "rows sources key"]
    vocabulary: Float[Array, "entries width"]
    vocabulary_keys: Float[Array, "entries key"]
    tokens: Int[Array, "rows all_sources"]
    is_cell: Bool[Array, "rows cells"]
    weights: Mapping[str, Array]


class _Written(NamedTuple):
    """The state after some tokens. All but `hidden` are soft pointers, or sums of them."""

    hidden: Float[Array, "rows width"]
    last: Float[Array, "rows all_sources"]
    cursor: Float[Array, "rows cells"]
    earlier_cursor: Float[Array, "rows cells"]
    copied: Float[Array, "rows cells"]


class Pointer(nn.Module):
    """The first cell marks the state's start, and gives no token. The last gives `END`."""

    @nn.compact
    def __call__(
        self, cells: Array, pieces: Array, vocabulary: Array, tokens: Array, is_cell: Array
    ) -> Sources:
        width, init = cells.shape[-1], nn.initializers.lecun_normal()
        key = nn.Dense(max(width // 2, 1), name="source_key")
        vectors = jnp.concatenate([cells, pieces], 1)
        shapes = {
            "input_kernel": (2 * width, 3 * width),
            "hidden_kernel": (width, 3 * width),
            "inner_kernel": (2 * width, width),
            "head_kernel": (width, key.features + len(_START)),
        }
        weights = {name: self.param(name, init, shape) for name, shape in shapes.items()}
        weights["bias"] = self.param("bias", nn.initializers.zeros, (3 * width,))
        return Sources(vectors, key(vectors), vocabulary, key(vocabulary), tokens, is_cell, weights)


def source_scores(
    sources: Sources, target: Int[Array, "rows length"], skips_padding: bool = False
) -> Float[Array, "rows length all_sources"]:
    """The logits of each step, given the target's tokens before it.

    With `skips_padding` they are 0 once every row has ended, which saves time outside a `vmap`.
    """

    def step(written: _Written, token: Array) -> tuple[_Written, Array]:
        hidden, scores = _score(sources, written)
        return _advance(sources, written._replace(hidden=hidden), scores, token), scores

    def step_or_skip(written: _Written, token: Array) -> tuple[_Written, Array]:
        skipped = written, jnp.zeros(sources.tokens.shape)
        return jax.lax.cond(token.any(), lambda: step(written, token), lambda: skipped)

    each = step_or_skip if skips_padding else step
    return jax.lax.scan(each, _start(sources), target.T)[1].swapaxes(0, 1)


def token_loss(
    scores: Float[Array, "*batch length all_sources"],
    tokens: Int[Array, "*batch all_sources"],
    target: Int[Array, "*batch length"],
) -> Float[Array, "*batch"]:
    """Minus the log probability of the whole target."""
    wanted = jnp.where(tokens[..., None, :] == target[..., None], scores, _MASKED)
    losses = jax.nn.logsumexp(scores, -1) - jax.nn.logsumexp(wanted, -1)
    return jnp.where(target > 0, losses, 0).sum(-1)


def search(
    sources: Sources, beam: int, length: int
) -> tuple[Float[Array, " beam"], Int[Array, "beam length"]]:
    """The likeliest outputs for one row, with their probabilities. A finished one holds `END`."""
    rows = ("vectors", "keys", "tokens", "is_cell")
    repeated: dict[str, Any] = {name: getattr(sources, name).repeat(beam, 0) for name in rows}
    sources = sources._replace(**repeated)
    count = OTHER + sources.tokens.shape[1]
    sum_by_token = _summing_by_token(sources.tokens[0], count)

    class Beam(NamedTuple):
        place: Array
        chances: Array
        outputs: Array
        written: _Written

    def has_ended(outputs: Array) -> Array:
        return (outputs == END).any(-1)

    def extend(old: Beam) -> Beam:
        hidden, scores = _score(sources, old.written)
        steps = sum_by_token(jax.nn.softmax(scores))
        steps = jnp.where(has_ended(old.outputs)[:, None], jnp.arange(count) == 0, steps)
        chances, best = jax.lax.top_k((old.chances[:, None] + jnp.log(steps)).ravel(), beam)
        parents, tokens = jnp.divmod(best, count)
        written = jax.tree.map(lambda rows: rows[parents], old.written._replace(hidden=hidden))
        outputs = old.outputs[parents].at[:, old.place].set(tokens)
        written = _advance(sources, written, scores[parents], tokens)
        return Beam(old.place + 1, chances, outputs, written)

    def goes_on(now: Beam) -> Array:
        return (now.place < length) & (~has_ended(now.outputs) & (now.chances > -jnp.inf)).any()

    chances, outputs = jnp.full(beam, -jnp.inf).at[0].set(0), jnp.zeros((beam, length), jnp.int32)
    end = jax.lax.while_loop(goes_on, extend, Beam(jnp.int32(0), chances, outputs, _start(sources)))
    return jnp.exp(end.chances), end.outputs


def _summing_by_token(tokens: Int[Array, " all_sources"], count: int) -> Callable[[Array], Array]:
    """A function that adds up the probabilities of the sources that give each token."""
    is_written = ~np.isin(np.arange(count), (0, OTHER))
    if len(tokens) > _MOST_SOURCES_IN_A_PRODUCT:
        return lambda chances: jax.ops.segment_sum(chances.T, tokens, count).T * is_written
    gives = jax.nn.one_hot(tokens, count) * is_written
    return lambda chances: jnp.matmul(chances, gives, precision="highest")


def _start(sources: Sources) -> _Written:
    last = jnp.zeros(sources.tokens.shape).at[:, 0].set(1)
    cursor = last[:, : sources.is_cell.shape[1]]
    return _Written(jnp.zeros_like(sources.vectors[:, 0]), last, cursor, 0 * cursor, cursor)


def _score(sources: Sources, written: _Written) -> tuple[Array, Array]:
    """It reads what it last pointed at, and the cell after the cursor."""
    weights, count = sources.weights, sources.vectors.shape[1]
    cells, size = written.cursor.shape[1], sources.keys.shape[-1]
    following = jnp.pad(_shift(written.cursor, 1), [(0, 0), (0, count - cells)])
    read = jnp.stack([written.last[:, :count], following], 1) @ sources.vectors
    last, upcoming = read[:, 0] + written.last[:, count:] @ sources.vocabulary, read[:, 1]
    given = jnp.concatenate([last, upcoming], -1) @ weights["input_kernel"] + weights["bias"]
    hidden = gru_step(weights["hidden_kernel"], written.hidden, given)
    inner = nn.relu(jnp.concatenate([hidden, upcoming], -1) @ weights["inner_kernel"])
    query, gates = jnp.split(inner @ weights["head_kernel"], [size], -1)
    query, gates = query * size**-0.5, 2 * gates + np.array(_START, np.float32)
    by_cell, by_piece = _places(written, written.last[:, cells:count])
    placed = [
        sum(gates[:, first + n, None] * feature for n, feature in enumerate(features))
        for first, features in ((0, by_cell), (len(by_cell), by_piece))
    ]
    scores = (sources.keys * query[:, None]).sum(-1) + jnp.concatenate(placed, -1)
    scores = jnp.concatenate([scores, query @ sources.vocabulary_keys.T], -1)
    return hidden, jnp.where(sources.tokens > 0, scores, _MASKED)


def _places(written: _Written, piece: Array) -> tuple[list[Array], list[Array]]:
    """Features of where each cell is, and each piece, from what has been written."""
    ahead, copied = _shift(written.cursor, 1).cumsum(-1), jnp.minimum(written.copied, 1)
    by_cell = [
        *(_shift(written.cursor, offset) for offset in range(-1, 5)),
        *(ahead, jnp.log1p(ahead.cumsum(-1)), copied, _shift(copied, 1) * (1 - copied)),
        *(_shift(written.earlier_cursor, offset) for offset in (1, 2)),
    ]
    return by_cell, [_shift(piece, 1), piece]


def _advance(sources: Sources, written: _Written, scores: Array, token: Array) -> _Written:
    """The pointers move to the sources of `token`, in proportion to their probabilities."""
    last = jax.nn.softmax(jnp.where(sources.tokens == token[:, None], scores, _MASKED))
    cell = last[:, : written.cursor.shape[1]]
    moved = cell.sum(-1, keepdims=True)
    earlier = moved * written.cursor + (1 - moved) * written.earlier_cursor
    cursor = cell + (1 - moved) * written.cursor
    return _Written(written.hidden, last, cursor, earlier, written.copied + cell)


def _shift(pointer: Array, offset: int) -> Array:
    return jax.lax.pad(pointer, 0.0, [(0, 0, 0), (offset, -offset, 0)])
