"""Small layers that the in-context learner's parts share."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float

from fastflex_jax.models.layers import attend, rms_norm


class Mlp(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        hidden = nn.relu(nn.Dense(2 * self.width, name="hidden")(x))
        return nn.Dense(self.width, name="output")(hidden)


class Attention(nn.Module):
    @nn.compact
    def __call__(self, x: Array, seen: Array, mask: Any) -> Array:
        width, seen = x.shape[-1], rms_norm(seen)
        queries = nn.Dense(width // 2, name="query")(rms_norm(x)) * (width // 4) ** -0.5
        keys = nn.Dense(width // 2, name="key")(seen)
        values = nn.Dense(width, name="value")(seen)
        return nn.Dense(width, name="output")(attend(queries, keys, values, mask, heads=2))


class Block(nn.Module):
    """A transformer block within each turn, which may also attend to that turn's other vectors."""

    @nn.compact
    def __call__(self, x: Array, mask: Array, others: tuple[Array, Array] | None = None) -> Array:
        seen = x
        if others:
            seen, mask = (jnp.concatenate(pair, 1) for pair in zip((x, mask), others, strict=True))
        x += Attention(name="attention")(x, seen, mask[:, None])
        return x + Mlp(x.shape[-1], name="mlp")(rms_norm(x))


def masked_mean(x: Array, mask: Array) -> Array:
    return (x * mask[..., None]).sum(1) / mask.sum(1, keepdims=True).clip(1)


def shrunk_mean(weights: Float[Array, "*batch earlier"], values: Array) -> Array:
    """A weighted mean that shrinks towards zero where there is little to go on."""
    return (weights / (weights.sum(-1, keepdims=True) + 0.25)) @ values


def count_features(count: Array) -> Array:
    return jnp.stack([count == 0, 1 / (1 + count), jnp.log1p(count.clip(max=64)) / 2], -1)


def one_hot(values: Array, size: int) -> Array:
    """Larger values count as the last."""
    return jax.nn.one_hot(jnp.minimum(values, size - 1), size)
