"""An encoder-decoder of the blocks world as an ordinary `Task` (section 3.2).

The vocabulary grows as a speaker's words arrive. A word gets an adaptable embedding when it is
first heard: a copy of its pre-trained one if that is reused, or else a draw from N(0, 1).

>>> heard, words = encode_words({"red": 7}, {}, "red zog red")
>>> words.tolist()
[[1, 7, 0, 1], [2, 0, 1, 1], [1, 7, 0, 0]]
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from fastflex_jax.domains.blocks.readers.states import parse_turn
from fastflex_jax.domains.blocks.world import State
from fastflex_jax.engine.cpu import layers as cpu_layers
from fastflex_jax.engine.cpu import products as cpu_products
from fastflex_jax.engine.user_tasks import Task
from fastflex_jax.errors import InputError
from fastflex_jax.learners.ensemble import encoding
from fastflex_jax.models import encoder_decoder, folders
from fastflex_jax.models.encoder_decoder import EncoderDecoder, Params
from fastflex_jax.models.own_modules import OwnModule
from fastflex_jax.online.algorithm import Fields
from fastflex_jax.online.padding import Arrays
from fastflex_jax.online.regimes import Regime
from fastflex_jax.sessions.codecs import VOCABULARY, RequestCodec
from fastflex_jax.sessions.turns import Request, Session
from fastflex_jax.sessions.utterances import split_words
from fastflex_jax.storage import records

# Each copy's embeddings of this speaker's words. The pre-trained table, `words`, never changes.
OWN_WORDS = "own_words"
# The first two hold most real turns, the next two the paper's own data, and the last all real data.
_LENGTHS = ((4, 10), (4, 14), (6, 18), (6, 24), (12, 18), (48, 32))
SHAPES = [{"words": words, "cells": cells, "labels": cells} for words, cells in _LENGTHS]
SHAPES[-1][VOCABULARY] = 80


class Word(NamedTuple):
    """The columns of the input `words`. Numbers start at 1, and 0 means none.

    Attributes:
      number: in the order in which the speaker first used their words.
      row: in the pre-trained table.
      new_number: like `number`, but counting only words that have no `row`.
      is_first_use: in the whole session.
    """

    number: Any
    row: Any
    new_number: Any
    is_first_use: Any


Vocabulary = Mapping[str, Word]


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class BlocksModel(folders.Model):
    def __post_init__(self) -> None:
        features = len(encoding.feature_sizes(1, 1))
        if (self.module.classes, len(self.module.feature_sizes)) != (encoding.CLASSES, features):
            raise InputError("this model was not made for the blocks world")

    @classmethod
    def load(cls, folder: Path, **modules: Any) -> "BlocksModel":
        return cls(**vars(folders.load_model(folder, **modules)))

    def task(
        self,
        reuse: str = "all",
        adapt: str | Callable[[str], bool] = "encoder",
        *,
        dropout: bool = False,
    ) -> Task:
        """`reuse` and `adapt` are as in `fastflex adapt`, and `adapt` may be a test on paths.

        With `dropout`, gradient steps use it as pre-training did.
        """
        return _task(self, Regime(reuse, adapt), dropout)

    def with_encoder(self, module: Any, seed: int = 0) -> "BlocksModel":
        """With your untrained Linen or NNX module in place of the encoder."""
        return self._with("encoder", module, seed)

    def with_adapter(self, module: Any, seed: int = 0) -> "BlocksModel":
        """With your untrained module after the encoder. Its weights' paths start with "adapter"."""
        return self._with("adapter", module, seed)

    def _program_digest(self) -> str:
        """Names what the network computes, so that a run notices edits to a user's module."""
        words, cells = np.ones(2, np.int32), encoding.encode_state(((0,),))
        apply = jax.jit(functools.partial(encoder_decoder.cell_logits, self.module))
        return records.digest(apply.lower(self.params, words, cells, jax.random.key(0)).as_text())

    def _with(self, part: str, module: Any, seed: int) -> "BlocksModel":
        network = self.module.clone(**{f"own_{part}": OwnModule(module)})  # type: ignore[arg-type]
        fresh = encoder_decoder.initial_params(network, jax.random.key(seed), len(self.vocabulary))
        params = {p: w if p.startswith(f"{part}/") else self.params[p] for p, w in fresh.items()}
        return BlocksModel(network, self.vocabulary, jax.device_get(params))

    def encode(self, session: Session) -> tuple[Fields, Fields]:
        """The session's inputs and answers, padded, with a first axis of turns."""
        turns = [parse_turn(*turn) for turn in session.turns]
        return TurnEncoder(self).stacked(session.name, turns, SHAPES)

    @functools.cached_property
    def _rows(self) -> Mapping[str, int]:
        return {word: row for row, word in enumerate(self.vocabulary, start=1)}


class TurnEncoder(RequestCodec):
    """Its context is the speaker's vocabulary."""

    def __init__(self, model: BlocksModel) -> None:
        self.model = model

    def encode(self, context: Vocabulary | None, question: Request) -> tuple[Vocabulary, Arrays]:
        heard, words = encode_words(self.model._rows, context or {}, question.utterance)
        cells, vocabulary = encoding.encode_state(question.state), np.zeros(len(heard), np.int8)
        return heard, {"words": words, "cells": cells, VOCABULARY: vocabulary}

    def encode_answer(self, context: Any, question: Request, answer: State) -> tuple[Any, Arrays]:
        return context, {"labels": encoding.encode_target(question.state, answer)}


def encode_words(
    rows: Mapping[str, int], heard: Vocabulary, utterance: str
) -> tuple[Vocabulary, Int[np.ndarray, "words 4"]]:
    """The speaker's vocabulary with these words added, and a `Word` for each of them."""
    heard, said = dict(heard), []
    for text in split_words(utterance):
        if is_first_use := text not in heard:
            row = rows.get(text, 0)
            new_number = 0 if row else 1 + sum(not word.row for word in heard.values())
            heard[text] = Word(len(heard) + 1, row, new_number, 0)
        said.append(heard[text]._replace(is_first_use=is_first_use))
    return heard, np.array(said, np.int32).reshape(-1, len(Word._fields))


def own_row(regime: Regime, word: Word) -> Any:
    """Where a word's embedding is in `OWN_WORDS`. It is -1 for a word that does not adapt."""
    keeps_known_words = regime.reuses("words") and not regime.adapts("words")
    return (word.new_number if keeps_known_words else word.number) - 1


@dataclasses.dataclass(frozen=True)
class _Network:
    module: EncoderDecoder
    regime: Regime

    def __call__(
        self,
        params: Params,
        inputs: Fields,
        dropout_key: PRNGKeyArray | None = None,
        product: Callable[..., Array] = jnp.matmul,
    ) -> Float[Array, "cells classes"]:
        word, table = Word(*inputs["words"].T), params[OWN_WORDS]
        rows = own_row(self.regime, word)
        # The gradient of a product is a product. That of a lookup is a scatter, which is slower.
        vectors = product(jax.nn.one_hot(rows, len(table), dtype=table.dtype), table)
        if not self.regime.adapts("words"):
            vectors = jnp.where(rows[:, None] < 0, jnp.asarray(params["words"])[word.row], vectors)
        cells = inputs["cells"]
        return encoder_decoder.cell_logits(
            self.module, params, word.number, cells, dropout_key, vectors
        )

    def on_cpu(self, params: Params, inputs: Fields) -> Float[Array, "cells classes"]:
        with cpu_layers.enabled():
            return self(params, inputs, product=cpu_products.linear)

    def add_new_words(
        self, params: Params, adapted: Params, inputs: Fields, key: PRNGKeyArray
    ) -> Params:
        word, pretrained = Word(*inputs["words"].T), jnp.asarray(params["words"])
        table = adapted.get(OWN_WORDS, pretrained[:0])
        table = jnp.pad(table, [(0, max(len(inputs[VOCABULARY]) - len(table), 0)), (0, 0)])

        def draw(number: Array) -> Array:
            return jax.random.normal(jax.random.fold_in(key, number), table.shape[1:], table.dtype)

        first = jax.vmap(draw)(word.number)
        if self.regime.reuses("words"):
            first = jnp.where(word.row[:, None] > 0, pretrained[word.row], first)
        rows = jnp.where(word.is_first_use > 0, own_row(self.regime, word), -1)
        places = jax.nn.one_hot(rows, len(table), dtype=table.dtype)
        # As a lookup, this would draw the numbers again for every row of the table.
        placed = jnp.matmul(places.T, first, precision="highest")
        table = jnp.where(places.any(0)[:, None], placed, table)
        return {**adapted, OWN_WORDS: table}

    @functools.partial(jax.jit, static_argnums=0)
    def random_parts(self, key: PRNGKeyArray) -> Params:
        params = encoder_decoder.initial_params(self.module, key, 1)
        return {path: w for path, w in params.items() if not self.regime.reuses(path)}


# Compiled programs belong to a task, so equal calls must give the same one.
@functools.lru_cache(maxsize=32)
def _task(model: BlocksModel, regime: Regime, dropout: bool) -> Task:
    regime.check(model.params)
    network = _Network(model.module, regime)
    return Task(
        model.params,
        network,
        lambda logits, example: encoding.cell_loss(logits, example["labels"]),
        adapts=lambda path: path != "words" and regime.adapts(path),
        restart=None if regime.reuse == "all" else network.random_parts,
        shapes=SHAPES,
        training_logits=network if dropout else None,
        observe=network.add_new_words,
        logits_on_cpu=network.on_cpu,
    )
