"""Faster equivalents of the plain layers, for first-order training on a CPU.

Inside `with cpu_layers.enabled():` the plain modules compute the same values from the same weights,
but with hand-written gradients and layouts that suit small matrices. Those gradients support
`jax.grad` and `jax.vmap` only, so nothing uses them by default. Tests hold them to the plain ones.
"""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float

from fastflex_jax.models import layers
from fastflex_jax.models.cpu_products import (
    convolve,
    linear,
    narrow_product,
    outer_sum,
    through_kernel,
)

_MAX_UNROLLED_STEPS = 6
_is_disabled = contextvars.ContextVar("is_disabled", default=False)


def enabled(condition: bool = True) -> contextlib.AbstractContextManager[Any]:
    return nn.intercept_methods(_replace) if condition else contextlib.nullcontext()


@contextlib.contextmanager
def disabled() -> Iterator[None]:
    """For a user's own modules, which may use options of `nn.Dense` that ours leaves out."""
    token = _is_disabled.set(True)
    try:
        yield
    finally:
        _is_disabled.reset(token)


def _replace(original: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
    replacement = _REPLACEMENTS.get((type(context.module), context.method_name))
    if replacement is None or _is_disabled.get():
        return original(*args, **kwargs)
    return replacement(context.module, *args)


def _dense(layer: nn.Dense, inputs: Array) -> Array:
    kernel: Any
    bias: Any
    kernel, bias = (layer.get_variable("params", name) for name in ("kernel", "bias"))
    inputs, kernel, bias = nn.dtypes.promote_dtype(inputs, kernel, bias, dtype=layer.dtype)
    return linear(inputs, kernel) + bias if layer.use_bias else linear(inputs, kernel)


def _residual_conv(layer: layers.ResidualConv, hidden: Array, mask: layers.Mask) -> Array:
    weights: Any = layer.get_variable("params", "window")
    hidden = jnp.where(mask[..., None], hidden, 0)
    return jnp.tanh(convolve(hidden, weights["kernel"]) + weights["bias"] + hidden)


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
    hidden = _recur(weights, jnp.moveaxis(inputs, -2, 0))
    return jnp.where(mask[..., None], jnp.moveaxis(hidden, 0, -2), 0)


def _lstm_forward(weights: _Weights, inputs: Array) -> tuple[Array, Any]:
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
    _, rest = jax.lax.scan(step, first, from_inputs[1:], unroll=_unrolled(inputs))
    hidden = jnp.concatenate([first.hidden[None], rest.hidden])
    return hidden, (weights, inputs, first, rest, hidden)


def _lstm_backward(saved: Any, d_outputs: Array) -> tuple[_Weights, Array]:
    """Differentiating a scan adds an outer product to the weight gradient at every word.

    With a weight matrix for each online copy, that memory traffic is most of the encoder's time.
    Here the loop carries only vectors, and each weight gradient is one product after the loop.
    """
    weights, inputs, first, rest, hidden = saved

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
    carry, d_rest = jax.lax.scan(
        step, (zeros, zeros), (rest, d_outputs[1:]), reverse=True, unroll=_unrolled(inputs)
    )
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
    return d_weights, d_inputs


def _unrolled(inputs: Array) -> bool:
    return 1 < len(inputs) <= _MAX_UNROLLED_STEPS


_recur = jax.custom_vjp(lambda weights, inputs: _lstm_forward(weights, inputs)[0])
_recur.defvjp(_lstm_forward, _lstm_backward)

_REPLACEMENTS: dict[tuple[type, str], Callable[..., Array]] = {
    (nn.Dense, "__call__"): _dense,
    (layers.ResidualConv, "__call__"): _residual_conv,
    (layers.LSTM, "__call__"): _lstm,
    (layers.Attention, "attend"): lambda _, queries, memory: _attend(queries, memory),
}
