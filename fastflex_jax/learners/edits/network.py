"""The head start that training on rows gives: a weight for each trait, given the instruction."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float, Int, PRNGKeyArray

from fastflex_jax.models import folders
from fastflex_jax.models.dropout import dropout
from fastflex_jax.models.folders import Params
from fastflex_jax.online.algorithm import Fields

_DROPOUT = 0.15


class BagOfWords(nn.Module):
    """A weight for each pair of a word and a trait, in units of the prior's spread."""

    words: int
    traits: int

    @nn.compact
    def __call__(self, batch: Fields, key: PRNGKeyArray | None) -> Float[Array, "rows traits"]:
        pairs = self.param("pairs", nn.initializers.zeros, (self.words, self.traits))
        for_all = self.param("for_all", nn.initializers.zeros, (self.traits,))
        is_said = jax.nn.one_hot(batch["words"], self.words).max(1).at[:, :2].set(0)
        is_said /= (batch["words"] > 0).sum(1, keepdims=True).clip(1) ** 0.25
        by_words = jnp.take_along_axis(is_said @ pairs, batch["rows"], 1)
        return by_words * batch["priors"][..., 1] + for_all[batch["rows"]] * batch["priors"][..., 2]


class Reader(nn.Module):
    """A bidirectional GRU reads the words. Each trait attends to them, and weighs what it finds."""

    words: int
    traits: int
    width: int

    @nn.compact
    def __call__(self, batch: Fields, key: PRNGKeyArray | None) -> Float[Array, "rows traits"]:
        words: Int[Array, "rows words"] = batch["words"]
        is_word = words > 0

        def dropped(vectors: Any, layer: int) -> Array:
            return (
                vectors
                if key is None
                else dropout(vectors, _DROPOUT, jax.random.fold_in(key, layer))
            )

        small = nn.initializers.normal(0.1)
        embedded = nn.Embed(
            self.words, self.width, embedding_init=nn.initializers.normal(0.5), name="words"
        )(words)
        embedded = dropped(embedded, 0)
        forward, backward = (nn.GRUCell(self.width, name=n) for n in ("forward", "backward"))
        both = nn.Bidirectional(nn.RNN(forward), nn.RNN(backward))
        read: Any = both(embedded, seq_lengths=is_word.sum(1))
        read = dropped(jnp.concatenate([read, embedded], -1), 1)
        size = self.width // 2
        word_keys, found = (nn.Dense(size, name=name)(read) for name in ("keys", "values"))
        table = nn.Embed(self.traits, 2 * size + 1, embedding_init=small, name="traits")(
            batch["rows"]
        )
        queries, values, for_all = jnp.split(table, [size, 2 * size], -1)
        attention = nn.softmax(
            jnp.where(is_word[:, None], queries @ word_keys.swapaxes(1, 2), -1e9)
        )
        return (attention * (values @ found.swapaxes(1, 2))).sum(-1) + for_all[..., 0]


@dataclasses.dataclass(frozen=True)
class Network:
    """With no `width`, it is a bag of words."""

    words: int
    traits: int
    width: int

    @property
    def module(self) -> nn.Module:
        return (
            Reader(self.words, self.traits, self.width)
            if self.width
            else BagOfWords(self.words, self.traits)
        )

    def initial_params(self, key: PRNGKeyArray) -> Params:
        ones = jnp.ones((1, 1), jnp.int32)
        batch = {"words": ones, "rows": ones, "priors": jnp.ones((1, 1, 3))}
        return folders.flat(self.module.init(key, batch, None)["params"])

    def batch_weights(
        self, params: Params, batch: Fields, key: PRNGKeyArray | None = None
    ) -> Array:
        weights = self.module.apply({"params": folders.nested(params)}, batch, key)
        return jnp.where(batch["rows"] > 0, weights, 0)  # type: ignore[arg-type]

    def weights(self, params: Params, example: Fields) -> Float[Array, " traits"]:
        return self.batch_weights(
            params, {n: example[n][None] for n in ("words", "rows", "priors")}
        )[0]
