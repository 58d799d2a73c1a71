"""Faster equivalents of the plain layers, for first-order training on a CPU.

Inside `with enabled():` the plain modules compute the same values from the same weights,
but with hand-written gradients and layouts that suit small matrices. Those gradients support
`jax.grad` and `jax.vmap` only, so nothing uses them by default. Tests hold them to the plain ones.
Each is under `jax.jit`, so that layers of one shape are traced and lowered once.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float

from fastflex_jax.engine.cpu.products import (
    convolve,
    linear,
    narrow_product,
    outer_sum,
    through_kernel,
)
from fastflex_jax.models import layers, own_modules
from fastflex_jax.online import bucketing

_MAX_UNROLLED_STEPS = 6


def enabled(condition: bool = True) -> contextlib.AbstractContextManager[Any]:
    return nn.intercept_methods(_replace) if condition else contextlib.nullcontext()


def _replace(original: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
    replacement = _REPLACEMENTS.get((type(context.module), context.method_name))
    # A user's own module may use options of `nn.Dense` that ours leaves out.
    if replacement is None or own_modules.is_running.get():
        return original(*args, **kwargs)
    return replacement(context.module, *args)


def _dense(layer: nn.Dense, inputs: Array) -> Array:
    kernel: Any
    bias: Any
    kernel, bias = (layer.get_variable("params", name) for name in ("kernel", "bias"))
    inputs, kernel, bias = nn.dtypes.promote_dtype(inputs, kernel, bias, dtype=layer.dtype)
    product = jax.jit(linear)(inputs, kernel)
    return product + bias if layer.use_bias else product


def _residual_conv(layer: layers.ResidualConv, hidden: Array, mask: layers.Mask) -> Array:
    weights: Any = layer.get_variable("params", "window")
    return _convolved(hidden, mask, weights["kernel"], weights["bias"])


@jax.jit
def _convolved(hidden: Array, mask: layers.Mask, kernel: Array, bias: Array) -> Array:
    hidden = jnp.where(mask[..., None], hidden, 0)
    return jnp.tanh(convolve(hidden, kernel) + bias + hidden)


def _attend_forward(queries: Array, memory: layers.Memory) -> tuple[Array, Any]:
    weights = layers.attention_weights(queries, memory)
    return narrow_product(weights, memory.values), (queries, memory, weights)


def _attend_backward(saved: Any, d_out: Array) -> tuple[Array, tuple]:
    queries, (keys, values, mask), weights = saved
    d_weights = d_out @ values.mT
    d_scores = weights * (d_weights - (weights * d_weights).sum(-1, keepdims=True))
    d_scores = jnp.where(mask[..., None, :], d_scores, 0)
    d_keys, d_values = (
        jax.lax.optimization_barrier(left.mT) @ right
        for left, right in ((d_scores, queries), (weights, d_out))
    )
    return narrow_product(d_scores, keys), layers.Memory(d_keys, d_values, None)  # type: ignore[arg-type]


_attend = jax.custom_vjp(lambda queries, memory: _attend_forward(queries, memory)[0])
_attend.defvjp(_attend_forward, _attend_backward)


class _Weights(NamedTuple):
    input_kernel: Float[Array, "width gates"]
    hidden_kernel: Float[Array, "width gates"]
    bias: Float[Array, " gates"]


class _Step(NamedTuple):
    """What the LSTM computed at one word, or at every word along a first axis."""

    gates: Float[Array, "*batch gates"]
    previous_cell: Float[Array, "*batch width"]
    cell: Float[Array, "*batch width"]
    hidden: Float[Array, "*batch width"]


def _lstm(layer: layers.LSTM, inputs: layers.Sequence, mask: layers.Mask) -> layers.Sequence:
    weights = _Weights(*(layer.get_variable("params", name) for name in _Weights._fields))
    hidden = jax.jit(_recur)(weights, jnp.moveaxis(inputs, -2, 0), mask.sum(-1).max())
    return jnp.where(mask[..., None], jnp.moveaxis(hidden, 0, -2), 0)


def _lstm_forward(weights: _Weights, inputs: Array, length: Array) -> tuple[Array, Any]:
    # sigmoid(z) = (1 + tanh(z / 2)) / 2, so one tanh serves all four gates.
    scale = jnp.repeat(jnp.array([0.5, 0.5, 1.0, 0.5], inputs.dtype), inputs.shape[-1])

    def activate(total: Array, previous_cell: Array) -> _Step:
        gates = jax.lax.optimization_barrier(jnp.tanh(total * scale) * scale + (1 - scale))
        write, keep, candidate, read = jnp.split(gates, 4, axis=-1)
        cell = keep * previous_cell + write * candidate
        return _Step(gates, previous_cell, cell, read * jnp.tanh(cell))

    def step(last: _Step, from_input: Array) -> tuple[_Step, _Step]:
        new = activate(from_input + last.hidden @ weights.hidden_kernel, last.cell)
        return new, new

    from_inputs = inputs @ weights.input_kernel + weights.bias
    # The first word has no hidden state to multiply, which saves one pass over that kernel.
    first = activate(from_inputs[0], jnp.zeros_like(inputs[0]))
    _, rest = _scan(step, first, from_inputs[1:], length - 1)
    hidden = jnp.concatenate([first.hidden[None], rest.hidden])
    return hidden, (weights, inputs, length, first, rest, hidden)


def _lstm_backward(saved: Any, d_outputs: Array) -> tuple[_Weights, Array, None]:
    """Differentiating a scan adds an outer product to the weight gradient at every word.

    With a weight matrix for each online copy, that memory traffic is most of the encoder's time.
    Here the loop carries only vectors, and each weight gradient is one product after the loop.
    """
    weights, inputs, length, first, rest, hidden = saved

    def step(carry: tuple[Array, Array], word: tuple[_Step, Array]) -> tuple[tuple, Array]:
        (d_hidden, d_cell), (done, d_output) = carry, word
        write, keep, candidate, read = jnp.split(done.gates, 4, axis=-1)
        squashed = jnp.tanh(done.cell)
        d_hidden += d_output
        d_cell += d_hidden * read * (1 - squashed**2)
        d_gates = [
            d_cell * candidate * write * (1 - write),
            d_cell * done.previous_cell * keep * (1 - keep),
            d_cell * write * (1 - candidate**2),
            d_hidden * squashed * read * (1 - read),
        ]
        d_total = jax.lax.optimization_barrier(jnp.concatenate(d_gates, axis=-1))
        return (jnp.einsum("wg,...g->...w", weights.hidden_kernel, d_total), d_cell * keep), d_total

    zeros = jnp.zeros_like(first.hidden)
    carry, d_rest = _scan(step, (zeros, zeros), (rest, d_outputs[1:]), length - 1, reverse=True)
    _, d_first = step(carry, (first, d_outputs[0]))
    d_totals, hidden = jax.lax.optimization_barrier(
        (jnp.concatenate([d_first[None], d_rest]), hidden)
    )
    d_inputs = through_kernel(d_totals, weights.input_kernel)
    d_weights = _Weights(
        # Adding zero makes the kernel's update follow its last use, so XLA updates it in place.
        outer_sum(inputs + 0 * d_inputs, d_totals),
        outer_sum(hidden[:-1], d_totals[1:]),
        d_totals.reshape(-1, d_totals.shape[-1]).sum(0),
    )
    return d_weights, d_inputs, None


def _scan(step: Callable, carry: Any, words: Any, count: Array, reverse: bool = False) -> tuple:
    """`lax.scan`, but a long one covers only the first `count` words, and then gives zeros."""
    if (padded := len(jax.tree.leaves(words)[0])) < _MAX_UNROLLED_STEPS:
        return jax.lax.scan(step, carry, words, reverse=reverse, unroll=padded > 0)
    count = bucketing.max_over_lanes(count)

    def word_at(place: Any) -> Any:
        return jax.tree.map(lambda field: field[place], words)

    def take(number: Array, now: tuple) -> tuple:
        place = count - 1 - number if reverse else number
        carry, output = step(now[0], word_at(place))
        put = functools.partial(jax.lax.dynamic_update_index_in_dim, index=place, axis=0)
        return carry, jax.tree.map(put, now[1], output)

    output = jax.eval_shape(step, carry, word_at(0))[1]
    zeros = jax.tree.map(lambda like: jnp.zeros((padded, *like.shape), like.dtype), output)
    return jax.lax.fori_loop(0, count, take, (carry, zeros))


_recur = jax.custom_vjp(lambda *arguments: _lstm_forward(*arguments)[0])
_recur.defvjp(_lstm_forward, _lstm_backward)

_REPLACEMENTS: dict[tuple[type, str], Callable[..., Array]] = {
    (nn.Dense, "__call__"): _dense,
    (layers.ResidualConv, "__call__"): _residual_conv,
    (layers.LSTM, "__call__"): _lstm,
    (layers.Attention, "attend"): lambda _, queries, memory: jax.jit(_attend)(queries, memory),
}
