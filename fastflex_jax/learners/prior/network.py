"""The prior learner's networks: one carries out action codes, and one chooses among them."""

import dataclasses
import functools
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from fastflex_jax.errors import require_range
from fastflex_jax.models import folders, layers, lookups
from fastflex_jax.models.dropout import dropout

KIND = "prior"
PAD, UNKNOWN, FIRST_WORD = 0, 1, 2

Params = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Sizes:
    """The width of the networks, and the sizes of what a task gives them and wants from them."""

    width: int
    pile_values: int
    selector_values: int
    verbs: int
    concepts: int
    context: int
    hints: int

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            require_range(name, value, 1, 4096)


class Executor(nn.Module):
    """Scores what each verb does to each pile, under one selector.

    A pile and a selector are each a few indices, whose embeddings are summed. Index 0 pads.
    """

    sizes: Sizes

    @nn.compact
    def __call__(
        self, piles: Int[Array, "batch piles fields"], selector: Int[Array, "batch parts"]
    ) -> Float[Array, "batch verbs piles edits"]:
        sizes, width = self.sizes, self.sizes.width
        given = lookups.Embed(sizes.pile_values, width).summed(piles)
        given += lookups.Embed(sizes.selector_values, width).summed(selector)[:, None]
        local = nn.relu(nn.Dense(width)(nn.relu(nn.Dense(2 * width)(nn.LayerNorm()(given)))))
        around = _BothWays(width // 3 + 1)(local, piles[..., 0] != PAD)
        hidden = nn.relu(nn.Dense(width)(jnp.concatenate([local, around], -1)))
        return nn.DenseGeneral((sizes.verbs, sizes.verbs + 1))(hidden).swapaxes(1, 2)


class Reading(NamedTuple):
    """How much each concept, and each hint from the speaker's history, counts for a candidate."""

    concepts: Float[Array, "batch concepts"]
    hints: Float[Array, "batch hints"]


class Reader(nn.Module):
    """Reads each word twice over: as English, and as what this speaker has seemed to mean by it."""

    sizes: Sizes
    words: int
    dropout: float = 0.0

    @nn.compact
    def __call__(
        self,
        words: Int[Array, "batch length"],
        beliefs: Float[Array, "batch length beliefs"],
        context: Float[Array, "batch context"],
    ) -> Reading:
        sizes, width, real = self.sizes, self.sizes.width, words != PAD
        given = lookups.Embed(FIRST_WORD + self.words, 2 * width)(words) + nn.Dense(2 * width)(
            beliefs
        )
        meant = nn.Dense(width)(self._drop(nn.gelu(4 * given)))
        read = jnp.concatenate([meant, _BothWays(width)(meant, real)], -1)
        strongest = jnp.where(real[..., None], read, -1).max(1)
        total = jnp.where(real[..., None], read, 0).sum(1) / 3
        scene = nn.gelu(nn.Dense(2 * width)(context))
        hidden = jnp.concatenate([strongest, jnp.tanh(total), scene], -1)
        hidden = self._drop(nn.gelu(nn.Dense(4 * width)(self._drop(hidden))))
        hidden += nn.gelu(nn.Dense(4 * width)(hidden))
        weights = nn.Dense(sizes.concepts + sizes.hints, kernel_init=nn.initializers.zeros)(hidden)
        return Reading(weights[:, : sizes.concepts], 0.3 * (1 + weights[:, sizes.concepts :]))

    def _drop(self, x: Array) -> Array:
        return dropout(x, self.dropout, self.make_rng("dropout")) if self.dropout else x


class _BothWays(nn.Module):
    """A GRU in each direction, which padding leaves as it was."""

    width: int

    @nn.compact
    def __call__(
        self, inputs: Float[Array, "batch length _"], real: Bool[Array, "batch length"]
    ) -> Float[Array, "batch length 2*width"]:
        given = nn.DenseGeneral((2, 3 * self.width))(inputs).swapaxes(0, 1)
        halves = []
        for way, name in enumerate(("forwards", "backwards")):
            kernel = self.param(name, nn.initializers.orthogonal(), (self.width, 3 * self.width))
            start = jnp.zeros((len(inputs), self.width))
            step = functools.partial(_advance, kernel)
            halves.append(jax.lax.scan(step, start, (given[:, :, way], real.T), reverse=way > 0)[1])
        return jnp.concatenate(halves, -1).swapaxes(0, 1)


def _advance(kernel: Array, state: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
    state = jnp.where(inputs[1][:, None], layers.gru_step(kernel, state, inputs[0]), state)
    return state, state


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class PriorModel(folders.Stored):
    """`params` holds "executor" and "reader". Word `vocabulary[i]` is `FIRST_WORD + i`."""

    sizes: Sizes
    vocabulary: tuple[str, ...]
    params: Params

    @property
    def reader(self) -> Reader:
        return Reader(self.sizes, len(self.vocabulary))

    def describe(self) -> dict[str, Any]:
        return folders.describe(
            KIND, self.params, sizes=vars(self.sizes), vocabulary=self.vocabulary
        )


def initial_executor(sizes: Sizes, key: PRNGKeyArray) -> Params:
    return Executor(sizes).init(key, jnp.ones((1, 1, 1), int), jnp.ones((1, 1), int))["params"]


def initial_reader(reader: Reader, key: PRNGKeyArray) -> Params:
    # A word's beliefs are one for each concept, how often it was heard, and whether it is new.
    beliefs, context = (
        jnp.ones((1, 1, reader.sizes.concepts + 2)),
        jnp.ones((1, reader.sizes.context)),
    )
    return reader.clone(dropout=0.0).init(key, jnp.ones((1, 1), int), beliefs, context)["params"]


def load_prior(folder: Path) -> PriorModel:
    with folders.reading_config(folder, KIND) as config:
        model = PriorModel(
            Sizes(**config["sizes"]), folders.distinct_words(config["vocabulary"]), {}
        )

    def fresh(key: PRNGKeyArray) -> Params:
        executor, reader = initial_executor(model.sizes, key), initial_reader(model.reader, key)
        return {"executor": executor, "reader": reader}

    params = folders.checked_weights(folder, config, fresh)
    return dataclasses.replace(model, params=folders.nested(params))
