"""Lookups whose gradients need no scatter on an accelerator.

The gradient of `table[ids]` adds into rows that may repeat. Under XLA's determinism flag, a GPU
does that one index at a time. A product with one-hot rows gives the same sum in one operation.
"""

from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float, Int


@jax.custom_jvp
def sum_rows(table: Float[Array, "rows width"], ids: Int[Any, "*batch count"]) -> Array:
    """`table[ids].sum(-2)`."""
    return _gathered(table, ids)


@sum_rows.defjvp
def _sum_rows_tangent(arguments: tuple, tangents: tuple) -> tuple[Array, Array]:
    (table, ids), (d_table, _) = arguments, tangents
    d_sum = jax.lax.platform_dependent(
        cpu=lambda: _gathered(d_table, ids),
        default=lambda: jax.nn.one_hot(ids, len(table), dtype=d_table.dtype).sum(-2) @ d_table,
    )
    return sum_rows(table, ids), d_sum


def take_rows(table: Float[Array, "rows width"], ids: Int[Any, "*batch"]) -> Array:
    """`table[ids]`."""
    return sum_rows(table, ids[..., None])


def sum_segments(values: Float[Array, "count width"], ids: Int[Any, " count"], rows: int) -> Array:
    """`jax.ops.segment_sum`."""
    return jax.lax.platform_dependent(
        cpu=lambda: jax.ops.segment_sum(values, ids, rows),
        default=lambda: jax.nn.one_hot(ids, rows, dtype=values.dtype).T @ values,
    )


class Embed(nn.Embed):
    def __call__(self, ids: Int[Array, "*batch"]) -> Float[Array, "*batch features"]:
        return take_rows(self.embedding, ids)

    def summed(self, ids: Int[Array, "*batch count"]) -> Float[Array, "*batch features"]:
        return sum_rows(self.embedding, ids)


def cross_entropy(logits: Float[Array, "*batch classes"], labels: Int[Any, "*batch"]) -> Array:
    """As `optax.softmax_cross_entropy_with_integer_labels`, which looks its labels up."""
    is_label = jax.nn.one_hot(labels, logits.shape[-1], dtype=bool)
    return -jnp.where(is_label, jax.nn.log_softmax(logits), 0).sum(-1)


def _gathered(table: Array, ids: Any) -> Array:
    return jnp.asarray(table)[ids].sum(-2)
