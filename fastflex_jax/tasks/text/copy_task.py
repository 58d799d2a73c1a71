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

from fastflex_jax.errors import InputError
from fastflex_jax.models import editor, pointer
from fastflex_jax.models.editor import Editor, Offsets
from fastflex_jax.models.encoder_decoder import Params
from fastflex_jax.online import padding
from fastflex_jax.online.algorithm import Fields
from fastflex_jax.online.padding import Shape
from fastflex_jax.online.programs import Encoded, Template
from fastflex_jax.online.task import Task
from fastflex_jax.sessions.regimes import Regime
from fastflex_jax.sessions.turns import Request, Session
from fastflex_jax.tasks.text import texts
from fastflex_jax.tasks.text.arrays import MAX_TAUGHT, Arrays, Heard, Posed
from fastflex_jax.tasks.text.vocabulary import UNKNOWN, Vocabulary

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
        shapes=[*shapes[:-1], {**shapes[-1], "vocabulary": _USUAL_VOCABULARY}],
        decode=lambda params, inputs: search(copy.sources(params, inputs))[1][0],
        observe=copy.add_new_words,
    )


def search(sources: pointer.Sources) -> tuple[Array, Array]:
    return pointer.search(sources, BEAM, texts.MAX_TOKENS + 1)


def hear(
    vocabulary: Vocabulary, heard: Heard | None, request: Request
) -> tuple[Heard, Posed, Arrays]:
    """`vocabulary` among the inputs holds no data. Its padded length is the size of `OWN_WORDS`."""
    numbers, taught = heard or Heard()
    posed, numbers = Posed(vocabulary, request, taught, MAX_TAUGHT), dict(numbers)
    for name in (*posed.said.words, *(f" {cell}" for cell in posed.cells)):
        numbers.setdefault(name, len(numbers) + 1)
    inputs = {**posed.inputs(numbers), "vocabulary": np.zeros(len(numbers), np.int8)}
    return Heard(numbers, taught), posed, inputs


def encode_turn(
    vocabulary: Vocabulary, heard: Heard | None, request: Request, target: str
) -> tuple[Heard, Encoded]:
    heard, posed, inputs = hear(vocabulary, heard, request)
    teaches = posed.untaught(target)[: MAX_TAUGHT - len(heard.taught)]
    return heard._replace(taught=(*heard.taught, *teaches)), (inputs, posed.answer(target, teaches))


def encode_session(vocabulary: Vocabulary, shapes: Sequence[Shape], session: Session) -> Encoded:
    heard, turns = None, []
    for turn in (texts.parse_turn(*turn, vocabulary.kind) for turn in session.turns):
        heard, encoded = encode_turn(vocabulary, heard, turn.request, turn.target)
        turns.append(encoded)
    if not turns:
        raise InputError(f"session {session.name!r} has no turns")
    longest = padding.envelope(padding.shape_of({**x, **y}, shapes[-1]) for x, y in turns)
    return Template.holding(turns, padding.tightest(shapes, longest)).stack(turns)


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
        table = jnp.pad(table, [(0, max(len(inputs["vocabulary"]) - len(table), 0)), (0, 0)])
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
