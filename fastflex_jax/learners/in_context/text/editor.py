"""Any of the encoders and decoders, with a pointer to write the result.

The decoder gives a vector for each cell, in place of a label. Before it does, each cell takes in
the words that mention it, so a token that training never saw can still be found and moved.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import linen as nn
from flax import traverse_util
from jaxtyping import Array, Float, PRNGKeyArray

from fastflex_jax.errors import require_range
from fastflex_jax.learners.in_context import spellings
from fastflex_jax.learners.in_context.text import pointer
from fastflex_jax.models import lookups
from fastflex_jax.models.encoder_decoder import DECODERS, ENCODERS, Architecture, Params

_BUCKETS = 2048
_PIECE_FEATURES = (8, 8, 4)
_SMALL = nn.initializers.normal(0.2)


class Word(NamedTuple):
    """The columns of the input `words` that follow those of `spellings.spell`.

    Attributes:
      row: in the pre-trained table, where 1 stands for every other word.
      number: in the order in which the speaker first used their words and tokens, from 1.
    """

    row: Any
    number: Any


class Cell(NamedTuple):
    """The columns of the input `cell_tokens`. A piece with the same `key` mentions the cell."""

    row: Any
    number: Any
    key: Any
    token: Any


class Piece(NamedTuple):
    """The columns of the input `pieces`: tokens that may be copied.

    `word` is the one that spells it, from 1. It is 0 for a token that an earlier turn wrote.
    """

    word: Any
    from_start: Any
    from_end: Any
    variant: Any
    key: Any
    token: Any


class Offsets(NamedTuple):
    """What a learner adds to the embeddings, from what it has learned of one speaker.

    Attributes:
      entries: further entries of the vocabulary, as differences from `pointer.OTHER`'s.
      keeps_words: 0 leaves out the pre-trained embeddings of words.
    """

    words: Float[Array, "rows words width"] | float = 0.0
    cells: Float[Array, "rows cells width"] | float = 0.0
    entries: Float[Array, "entries width"] | None = None
    keeps_words: float = 1.0
    pieces: Float[Array, "rows pieces width"] | float = 0.0


@dataclasses.dataclass(frozen=True)
class EditorSizes:
    """The rows of the tables of words and of tokens, and the entries that can be written."""

    feature_sizes: tuple[int, ...]
    words: int
    tokens: int
    entries: int

    def __post_init__(self) -> None:
        for size in (*self.feature_sizes, self.words, self.tokens, self.entries):
            require_range("each size", size, 1, 2**20)


class Editor(nn.Module):
    """Its inputs have a first axis of rows."""

    architecture: Architecture
    sizes: EditorSizes

    @nn.compact
    def __call__(self, inputs: Any, offsets: Offsets, *, train: bool = False) -> pointer.Sources:
        arch, words = self.architecture, inputs["words"]
        table = jnp.asarray(self.param("words", _SMALL, (self.sizes.words + _BUCKETS, arch.width)))
        spelled = self.sizes.words + words[..., 1 : spellings.LETTERS] % _BUCKETS
        rows = word_columns(words).row
        vectors = (
            offsets.keeps_words
            * (3 * lookups.take_rows(table, rows) + lookups.sum_rows(table, spelled))
            + offsets.words
        )
        encoded, mask = ENCODERS[arch.name.split("2")[0]](arch)(vectors, rows > 0, train=train)
        decoder = _Decoder(arch, self.sizes, name="decoder")
        return decoder(inputs, vectors, encoded, mask, offsets, train=train)


class _Decoder(nn.Module):
    architecture: Architecture
    sizes: EditorSizes

    @nn.compact
    def __call__(
        self, inputs: Any, words: Array, encoded: Array, mask: Array, offsets: Offsets, train: bool
    ) -> pointer.Sources:
        arch, sizes, width = self.architecture, self.sizes, self.architecture.width
        cell, piece = cell_columns(inputs["cell_tokens"]), piece_columns(inputs["pieces"])
        if encoded.shape == words.shape:  # A bag of words has no vector for each word.
            words = encoded
        owners = jax.nn.one_hot(piece.word - 1, words.shape[1])
        places = (piece.from_start, piece.from_end, piece.variant)
        features = [
            jax.nn.one_hot(jnp.minimum(value, size - 1), size)
            for value, size in zip(places, _PIECE_FEATURES, strict=True)
        ]
        pieces = jnp.concatenate([owners @ words, *features], -1)
        pieces = nn.Dense(width, name="piece_embedding")(pieces) + offsets.pieces
        pieces += nn.Dense(width, name="piece_residual")(nn.relu(pieces))

        mentions = (cell.key[:, :, None] == piece.key[:, None]) & (piece.word > 0)[:, None]
        weights = mentions * nn.sigmoid(nn.Dense(1, name="mention_gate")(pieces)).mT
        values = nn.Dense(width, name="mention_value")(pieces)
        mentioned = weights @ values / (weights.sum(-1, keepdims=True) + 0.5)
        tokens = 3 * lookups.Embed(sizes.tokens, width, embedding_init=_SMALL, name="tokens")(
            cell.row
        )
        kind, layers = DECODERS[arch.name.split("2")[1]](arch)
        body = kind(width, layers, arch.dropout, sizes.feature_sizes, width, name="cells")
        vectors = tokens + mentioned + offsets.cells
        cells = body(inputs["cells"], encoded, mask, vectors, train=train)

        vocabulary = 3 * jnp.asarray(self.param("entries", _SMALL, (sizes.entries, width)))
        if offsets.entries is not None:
            vocabulary = jnp.concatenate([vocabulary, vocabulary[0] + offsets.entries])
        given = source_tokens(inputs, sizes.entries, len(vocabulary))
        return pointer.Pointer(name="pointer")(cells, pieces, vocabulary, given, cell.row > 0)


def word_columns(words: Any) -> Word:
    return Word(words[..., -2], words[..., -1])


def cell_columns(cells: Array) -> Cell:
    return Cell(*jnp.unstack(cells, axis=-1))


def piece_columns(pieces: Array) -> Piece:
    return Piece(*jnp.unstack(pieces, axis=-1))


def source_tokens(inputs: Any, trained: int, entries: int) -> Array:
    """Entries past the `trained` ones give a token once the session has taught them one."""
    taught, numbers = inputs["taught"][..., None], jnp.arange(entries)
    is_live = numbers < trained + taught
    if "target" in inputs:
        is_live |= (inputs["target"][..., None] == pointer.OTHER + numbers).any(-2)
    vocabulary = jnp.where(is_live, pointer.OTHER + numbers, 0)
    return jnp.concatenate(
        [inputs["cell_tokens"][..., -1], inputs["pieces"][..., -1], vocabulary], -1
    )


def initial_params(module: Editor, key: PRNGKeyArray) -> Params:
    columns = {
        "words": spellings.LETTERS + 1 + len(Word._fields),
        "cells": len(module.sizes.feature_sizes),
        "cell_tokens": len(Cell._fields),
        "pieces": len(Piece._fields),
    }
    inputs = {name: jnp.ones((1, 1, count), jnp.int32) for name, count in columns.items()}
    variables = module.init(key, {**inputs, "taught": jnp.zeros(1, jnp.int32)}, Offsets())
    return traverse_util.flatten_dict(variables["params"], sep="/")


def sources_of(
    module: Editor,
    params: Params,
    inputs: Any,
    offsets: Offsets | None = None,
    dropout_key: PRNGKeyArray | None = None,
) -> pointer.Sources:
    """Applies the model to flat weights, with dropout if it is given a key."""
    variables = {"params": traverse_util.unflatten_dict(params, sep="/")}
    rngs = None if dropout_key is None else {"dropout": dropout_key}
    return module.apply(variables, inputs, offsets or Offsets(), train=bool(rngs), rngs=rngs)  # type: ignore[return-value]
