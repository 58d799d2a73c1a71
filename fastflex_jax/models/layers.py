"""The layers that encoders and decoders share."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Bool, Float

from fastflex_jax.models import products

Sequence = Float[Array, "*batch length width"]
Mask = Bool[Array, "*batch length"]


def dense(width: int, **options: Any) -> nn.Dense:
    """A dense layer with the gradient layout of `products.linear`."""
    return nn.Dense(width, dot_general=lambda x, w, *_, **__: products.linear(x, w), **options)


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


class ResidualConv(nn.Module):
    """`tanh(conv3(h) + h)`. Padding reads as zero, as the edge of the sequence does."""

    @nn.compact
    def __call__(self, hidden: Sequence, mask: Mask) -> Sequence:
        hidden = jnp.where(mask[..., None], hidden, 0)
        edged = jnp.pad(hidden, [(0, 0)] * (hidden.ndim - 2) + [(1, 1), (0, 0)])
        # One matrix product over shifted copies is about twice as fast as XLA's CPU convolution.
        windows = jnp.concatenate([edged[..., :-2, :], hidden, edged[..., 2:, :]], axis=-1)
        return jnp.tanh(dense(hidden.shape[-1], name="window")(windows) + hidden)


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
        self.context = dense(self.width, use_bias=False, kernel_init=init)
        self.hidden = dense(self.width, kernel_init=init)

    def remember(self, words: Sequence, mask: Mask) -> Memory:
        return Memory(words, self.context(words), mask)

    def __call__(self, hidden: Sequence, memory: Memory) -> Sequence:
        scores = products.similarity(hidden, memory.keys)
        # A finite floor keeps an example that is all padding free of NaN.
        weights = jax.nn.softmax(jnp.where(memory.mask[..., None, :], scores, -1e30))
        return jnp.tanh(products.blend(weights, memory.values) + self.hidden(hidden))
