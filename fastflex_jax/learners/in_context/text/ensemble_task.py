"""An editor as an ordinary `Task`, for Algorithm 1.

Each copy has an offset for each word and token that the speaker has used, which starts at zero. It
also has room for tokens that only the speaker's targets show.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from fastflex_jax.domains.text import texts
from fastflex_jax.engine.user_tasks import Task
from fastflex_jax.learners.in_context.text import editor, pointer
from fastflex_jax.learners.in_context.text.editor import Editor, Offsets
from fastflex_jax.learners.in_context.text.encoding import (
    MAX_TAUGHT,
    Arrays,
    EncodedRequest,
    SessionVocabulary,
)
from fastflex_jax.learners.in_context.text.vocabulary import UNKNOWN, Vocabulary
from fastflex_jax.models.encoder_decoder import Params
from fastflex_jax.online.algorithm import Fields
from fastflex_jax.online.padding import Shape
from fastflex_jax.online.regimes import Regime
from fastflex_jax.sessions.codecs import VOCABULARY, RequestCodec
from fastflex_jax.sessions.turns import Request

OWN_WORDS, OWN_ENTRIES = "own_words", "own_entries"
BEAM = 5
# An offset must move much further than a weight of the network, at the same learning rate.
_OFFSET_SCALE = 100.0
_USUAL_VOCABULARY = 192


def task(module: Editor, params: Params, shapes: Sequence[Shape], regime: Regime) -> Task:
    regime.check(params)
    copy = _Copy(module, regime)
    return Task(
        params,
        copy.scores,
        copy.loss,
        adapts=lambda path: path != "words" and regime.adapts(path),
        restart=None if regime.reuse == "all" else copy.random_parts,
        shapes=[*shapes[:-1], {**shapes[-1], VOCABULARY: _USUAL_VOCABULARY}],
        decode=copy.decode,
        observe=copy.add_new_words,
    )


def search(sources: pointer.Sources) -> tuple[Array, Array]:
    return pointer.search(sources, BEAM, texts.MAX_TOKENS + 1)


@dataclasses.dataclass(frozen=True)
class TurnEncoder(RequestCodec):
    """Its context is the speaker's vocabulary."""

    vocabulary: Vocabulary

    def encode(
        self, context: SessionVocabulary | None, question: Request
    ) -> tuple[SessionVocabulary, Arrays]:
        known, encoded = context or SessionVocabulary(), self.request(context, question)
        numbers = dict(known.numbers)
        for name in (*encoded.said.words, *(f" {cell}" for cell in encoded.cells)):
            numbers.setdefault(name, len(numbers) + 1)
        inputs = {**encoded.inputs(numbers), VOCABULARY: np.zeros(len(numbers), np.int8)}
        return known._replace(numbers=numbers), inputs

    def encode_answer(
        self, context: SessionVocabulary, question: Request, answer: str
    ) -> tuple[SessionVocabulary, Arrays]:
        encoded = self.request(context, question)
        new = encoded.untaught(answer)[: MAX_TAUGHT - len(context.taught)]
        return context._replace(taught=(*context.taught, *new)), encoded.answer(answer, new)

    def decoding_context(self, context: SessionVocabulary) -> SessionVocabulary:
        return SessionVocabulary(taught=context.taught)

    def request(self, context: SessionVocabulary | None, question: Request) -> EncodedRequest:
        taught = context.taught if context else ()
        return EncodedRequest(self.vocabulary, question, taught, MAX_TAUGHT)


@dataclasses.dataclass(frozen=True)
class _Copy:
    module: Editor
    regime: Regime

    def sources(self, params: Params, inputs: Fields) -> pointer.Sources:
        rows = jax.tree.map(lambda field: jnp.asarray(field)[None], dict(inputs))
        table = _OFFSET_SCALE * params[OWN_WORDS]
        word, cell = editor.word_columns(rows["words"]), editor.cell_columns(rows["cell_tokens"])
        own_words = word.number * (self.regime.adapts("words") | (word.row == UNKNOWN))
        words, cells = (
            jax.nn.one_hot(numbers - 1, len(table)) @ table
            for numbers in (own_words, cell.number * (cell.row == UNKNOWN))
        )
        entries = _OFFSET_SCALE * params[OWN_ENTRIES]
        offsets = Offsets(words, cells, entries, float(self.regime.reuses("words")))
        return editor.sources_of(self.module, params, rows, offsets)

    def decode(self, params: Params, inputs: Fields) -> tuple[Array, Array]:
        probabilities, outputs = search(self.sources(params, inputs))
        return outputs[0], probabilities[0]

    def scores(self, params: Params, example: Fields) -> Array:
        return pointer.source_scores(self.sources(params, example), example["target"][None])[0]

    def loss(self, scores: Array, example: Fields) -> Array:
        trained = self.module.sizes.entries
        tokens = editor.source_tokens(example, trained, trained + MAX_TAUGHT)
        return pointer.token_loss(scores, tokens, example["target"])

    def add_new_words(
        self, params: Params, adapted: Params, inputs: Fields, key: PRNGKeyArray
    ) -> Params:
        """Where the pre-trained words are not reused, a word starts as a draw from N(0, 1)."""
        empty = jnp.zeros((MAX_TAUGHT, width := self.module.architecture.width))
        table: Any = adapted.get(OWN_WORDS, empty[:0])
        table = jnp.pad(table, [(0, max(len(inputs[VOCABULARY]) - len(table), 0)), (0, 0)])
        if not self.regime.reuses("words"):
            numbers = 1 + jnp.arange(len(table))
            draws = jax.vmap(lambda n: jax.random.normal(jax.random.fold_in(key, n), (width,)))
            is_said = jnp.isin(numbers, editor.word_columns(inputs["words"]).number)
            is_new = is_said & ~table.any(-1)
            table = jnp.where(is_new[:, None], draws(numbers) / _OFFSET_SCALE, table)
        return {OWN_ENTRIES: empty, **adapted, OWN_WORDS: table}

    @functools.partial(jax.jit, static_argnums=0)
    def random_parts(self, key: PRNGKeyArray) -> Params:
        params = editor.initial_params(self.module, key)
        return {path: w for path, w in params.items() if not self.regime.reuses(path)}
