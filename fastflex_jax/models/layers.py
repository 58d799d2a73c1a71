"""The layers that encoders and decoders share.

They are ordinary Linen modules with loops of fixed length, so they run on any device and can be
differentiated to any order. `cpu/layers.py` holds faster equivalents for training on a CPU.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Bool, Float

Sequence = Float[Array, "*batch length width"]
Mask = Bool[Array, "*batch length"]
_FAR = 1e9


def gru_step(
    kernel: Float[Array, "width 3*width"],
    state: Float[Array, "*batch width"],
    given: Float[Array, "*batch 3*width"],
) -> Float[Array, "*batch width"]:
    """`given` is the input's share of the gates. Flax's cell would compute it inside the scan."""
    reset, update, new = jnp.split(given, 3, -1)
    own_reset, own_update, own_new = jnp.split(state @ kernel, 3, -1)
    new = jnp.tanh(new + nn.sigmoid(reset + own_reset) * own_new)
    return state + nn.sigmoid(update + own_update) * (new - state)


class LSTM(nn.Module):
    """One layer as wide as its input. The gates are input, forget, candidate and output."""

    @nn.compact
    def __call__(self, inputs: Sequence, mask: Mask) -> Sequence:
        """`mask` is true for a prefix of each sequence. Outputs past it are zero."""
        *batch, _, width = inputs.shape
        init = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
        input_kernel = self.param("input_kernel", init, (width, 4 * width))
        hidden_kernel = self.param("hidden_kernel", init, (width, 4 * width))
        bias = self.param("bias", nn.initializers.zeros, (4 * width,))

        def step(carry: tuple[Array, Array], from_input: Array) -> tuple[tuple, Array]:
            hidden, cell = carry
            write, keep, candidate, read = jnp.split(from_input + hidden @ hidden_kernel, 4, -1)
            cell = nn.sigmoid(keep) * cell + nn.sigmoid(write) * jnp.tanh(candidate)
            hidden = nn.sigmoid(read) * jnp.tanh(cell)
            return (hidden, cell), hidden

        from_inputs = jnp.moveaxis(inputs @ input_kernel + bias, -2, 0)
        zeros = jnp.zeros((*batch, width), from_inputs.dtype)
        _, hidden = jax.lax.scan(step, (zeros, zeros), from_inputs)
        return jnp.where(mask[..., None], jnp.moveaxis(hidden, 0, -2), 0)


class ResidualConv(nn.Module):
    """`tanh(conv3(h) + h)`. Padding reads as zero, as the edge of the sequence does."""

    @nn.compact
    def __call__(self, hidden: Sequence, mask: Mask) -> Sequence:
        hidden = jnp.where(mask[..., None], hidden, 0)
        return jnp.tanh(nn.Dense(hidden.shape[-1], name="window")(windows(hidden)) + hidden)


def windows(hidden: Sequence) -> Float[Array, "*batch length 3*width"]:
    """As a product with these shifted copies, a convolution stays a product under `vmap`."""
    edged = jnp.pad(hidden, [(0, 0)] * (hidden.ndim - 2) + [(1, 1), (0, 0)])
    return jnp.concatenate([edged[..., :-2, :], hidden, edged[..., 2:, :]], axis=-1)


class TransformerBlock(nn.Module):
    """Attention, and then a feed-forward layer that also sees each position's two neighbours.

    Of its four heads, one favours near positions to the left, and one those to the right. That
    suits rules such as "the last heading before this token", at any length.
    """

    @nn.compact
    def __call__(self, hidden: Sequence, mask: Mask, memory: "Memory | None" = None) -> Sequence:
        width, places = hidden.shape[-1], np.arange(hidden.shape[-2])
        ahead = (places - places[:, None]).astype(np.float32)
        sides = [np.where(each > 0, -each / 2, -_FAR) for each in (-ahead, ahead)]
        normed = rms_norm(hidden)
        hidden += _heads("self", normed, Memory(normed, normed, mask), [*sides, 0.0, 0.0])
        if memory:
            hidden += _heads("cross", rms_norm(hidden), memory, [0.0] * 4)
        nearby = windows(jnp.where(mask[..., None], rms_norm(hidden), 0))
        inner = nn.relu(nn.Dense(2 * width, name="window_hidden")(nearby))
        return hidden + nn.Dense(width, name="window_output")(inner)


def _heads(name: str, queries: Sequence, memory: "Memory", biases: list[Any]) -> Sequence:
    """A head for each bias."""
    width, count = queries.shape[-1], len(biases)
    size = max(width // count, 1)
    sources = {"query": queries * size**-0.5, "key": memory.keys, "value": memory.values}
    q, k, v = (nn.Dense(count * size, name=f"{name}_{role}")(x) for role, x in sources.items())
    bias = np.stack(np.broadcast_arrays(*map(np.atleast_2d, biases)), dtype=np.float32)
    mixed = attend(q, k, v, memory.mask[..., None, :], count, bias)
    return nn.Dense(width, name=f"{name}_output")(mixed)


def attend(
    queries: Sequence,
    keys: Sequence,
    values: Sequence,
    mask: Bool[Array, "*batch queries keys"],
    heads: int,
    bias: Any = 0.0,
) -> Sequence:
    """Multi-head attention, in which a query may attend to nothing. `bias` is by head."""
    q, k, v = (
        x.reshape(*x.shape[:-1], heads, -1).swapaxes(-2, -3) for x in (queries, keys, values)
    )
    weights = softmax_or_none(jnp.where(mask[..., None, :, :], q @ k.mT + bias, -_FAR))
    return (weights @ v).swapaxes(-2, -3).reshape(*queries.shape[:-1], -1)


def softmax_or_none(scores: Array) -> Array:
    """A softmax with a further choice, of score 0, that attends to nothing."""
    top = jax.lax.stop_gradient(scores.max(-1, keepdims=True, initial=0))
    weights = jnp.exp(scores - top)
    return weights / (weights.sum(-1, keepdims=True) + jnp.exp(-top))


def rms_norm(x: Array) -> Array:
    return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-5)


class Memory(NamedTuple):
    """An encoded utterance, ready to be attended to."""

    keys: Sequence
    values: Sequence
    mask: Mask


class Attention(nn.Module):
    """`tanh(W [context; h] + b)`, where the context is dot-product attention over the words.

    W is held as its two halves. The context's half is linear in the word vectors, so `remember`
    applies it to those few once, and not to every position in every layer.
    """

    width: int

    def setup(self) -> None:
        init = nn.initializers.variance_scaling(0.5, "fan_in", "truncated_normal")
        self.context = nn.Dense(self.width, use_bias=False, kernel_init=init)
        self.hidden = nn.Dense(self.width, kernel_init=init)

    def remember(self, words: Sequence, mask: Mask) -> Memory:
        return Memory(words, self.context(words), mask)

    def attend(self, queries: Sequence, memory: Memory) -> Sequence:
        return attention_weights(queries, memory) @ memory.values

    def __call__(self, hidden: Sequence, memory: Memory) -> Sequence:
        return jnp.tanh(self.attend(hidden, memory) + self.hidden(hidden))


def attention_weights(queries: Sequence, memory: Memory) -> Float[Array, "*batch queries keys"]:
    # A finite floor keeps an example that is all padding free of NaN.
    return jax.nn.softmax(jnp.where(memory.mask[..., None, :], queries @ memory.keys.mT, -1e30))
