"""An LSTM layer whose cost follows the real length of its input, with a hand-written gradient.

Differentiating a scan adds an outer product to the weight gradient at every word. With a weight
matrix for each online copy, that memory traffic is most of the encoder's time. Here the loops
carry only vectors, and each weight gradient is one matrix product after the loop.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Bool, Float, Int

from fastflex_jax.models.products import outer_sum, through_kernel


class LSTM(nn.Module):
    """One layer as wide as its input. The gates are input, forget, candidate and output."""

    @nn.compact
    def __call__(
        self, inputs: Float[Array, "*batch length width"], mask: Bool[Array, "*batch length"]
    ) -> Float[Array, "*batch length width"]:
        """`mask` is true for a prefix of each sequence. Outputs past it are zero."""
        width = inputs.shape[-1]
        init = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
        weights = _Weights(
            self.param("input_kernel", init, (width, 4 * width)),
            self.param("hidden_kernel", init, (width, 4 * width)),
            self.param("bias", nn.initializers.zeros, (4 * width,)),
        )
        steps = _longest(mask.sum(-1).max())
        hidden = _recur(weights, jnp.moveaxis(inputs, -2, 0), steps)
        return jnp.where(mask[..., None], jnp.moveaxis(hidden, 0, -2), 0)


class _Weights(NamedTuple):
    input_kernel: Float[Array, "width gates"]
    hidden_kernel: Float[Array, "width gates"]
    bias: Float[Array, " gates"]


class _Trace(NamedTuple):
    """What the forward loop computed. Row 0 of `hidden` and `cell` is the zero start."""

    hidden: Float[Array, "length+1 *batch width"]
    cell: Float[Array, "length+1 *batch width"]
    gates: Float[Array, "length *batch gates"]


_Saved = tuple[_Weights, Array, Array, _Trace]


@jax.custom_batching.custom_vmap
def _longest(length: Int[Array, ""]) -> Int[Array, ""]:
    """The identity, but under `vmap` the maximum over the lanes, so that they share one loop.

    Steps past a lane's own length are masked, so the other lanes cannot change its result.
    """
    return length


@_longest.def_vmap
def _longest_lane(_size: int, _batched: list[bool], lengths: Array) -> tuple[Array, bool]:
    return _longest(lengths.max()), False


def _forward(weights: _Weights, inputs: Array, steps: Array) -> tuple[Array, _Saved]:
    length, *batch, width = inputs.shape
    driven = inputs @ weights.input_kernel + weights.bias
    # sigmoid(z) = (1 + tanh(z / 2)) / 2, so one tanh serves all four gates.
    scale = jnp.repeat(jnp.array([0.5, 0.5, 1.0, 0.5], inputs.dtype), width)

    def step(t: Array, trace: _Trace) -> _Trace:
        total = _row(driven, t) + _row(trace.hidden, t) @ weights.hidden_kernel
        gates = jnp.tanh(total * scale) * scale + (1 - scale)
        write, keep, candidate, read = jnp.split(gates, 4, axis=-1)
        cell = keep * _row(trace.cell, t) + write * candidate
        return _Trace(
            _with_row(trace.hidden, t + 1, read * jnp.tanh(cell)),
            _with_row(trace.cell, t + 1, cell),
            _with_row(trace.gates, t, gates),
        )

    zeros = jnp.zeros((length + 1, *batch, width), driven.dtype)
    trace = jax.lax.fori_loop(0, steps, step, _Trace(zeros, zeros, jnp.zeros_like(driven)))
    return trace.hidden[1:], (weights, inputs, steps, trace)


def _backward(saved: _Saved, d_outputs: Array) -> tuple[_Weights, Array, None]:
    weights, inputs, steps, trace = saved

    def step(back: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        d_hidden, d_cell, d_totals = carry
        t = steps - 1 - back
        write, keep, candidate, read = jnp.split(_row(trace.gates, t), 4, axis=-1)
        squashed = jnp.tanh(_row(trace.cell, t + 1))
        d_hidden += _row(d_outputs, t)
        d_cell += d_hidden * read * (1 - squashed**2)
        d_total = jnp.concatenate(
            [
                d_cell * candidate * write * (1 - write),
                d_cell * _row(trace.cell, t) * keep * (1 - keep),
                d_cell * write * (1 - candidate**2),
                d_hidden * squashed * read * (1 - read),
            ],
            axis=-1,
        )
        d_hidden = jnp.einsum("wg,...g->...w", weights.hidden_kernel, d_total)
        return d_hidden, d_cell * keep, _with_row(d_totals, t, d_total)

    zeros = jnp.zeros_like(trace.hidden[0])
    *_, d_totals = jax.lax.fori_loop(0, steps, step, (zeros, zeros, jnp.zeros_like(trace.gates)))
    d_weights = _Weights(
        outer_sum(inputs, d_totals),
        outer_sum(trace.hidden[:-1], d_totals),
        d_totals.reshape(-1, d_totals.shape[-1]).sum(0),
    )
    return d_weights, through_kernel(d_totals, weights.input_kernel), None


@jax.custom_vjp
def _recur(weights: _Weights, inputs: Array, steps: Array) -> Array:
    return _forward(weights, inputs, steps)[0]


_recur.defvjp(_forward, _backward)


def _row(rows: Array, index: Array) -> Array:
    return jax.lax.dynamic_index_in_dim(rows, index, keepdims=False, allow_negative_indices=False)


def _with_row(rows: Array, index: Array, row: Array) -> Array:
    return jax.lax.dynamic_update_index_in_dim(rows, row, index, 0, allow_negative_indices=False)
