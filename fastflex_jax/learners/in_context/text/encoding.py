"""Turns of the text task as the arrays that `editor` reads and writes.

A cell is one token of the state, or the mark at either end. It knows its place and its segment:
how many separators, such as `|`, `#` or a token that ends in a comma, lie on either side of it.
"""

import collections
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from fastflex_jax.domains.text import alignment, texts
from fastflex_jax.learners.in_context import spellings
from fastflex_jax.learners.in_context.text import editor, mentions, pointer
from fastflex_jax.learners.in_context.text.editor import EditorSizes
from fastflex_jax.learners.in_context.text.vocabulary import FINISH, START, UNKNOWN, Vocabulary
from fastflex_jax.sessions.turns import Request, Session
from fastflex_jax.sessions.utterances import differences

# The token, its form, whether it is mentioned; and then from the left and from the right: its
# place, its segment, its place in that segment, and the cells with the same token.
FEATURE_SIZES = (40, 6, 2, *(24, 12, 8, 4) * 2)
# The tokens that a session's targets can teach the ensemble to write.
MAX_TAUGHT = 32
# For the meta-learner: a cell is kept or not, and is followed by nothing, by something that the
# turn holds, by something else, or by one of the commonest entries.
_INSERTIONS = 3 + 13
LABELS = 2 * _INSERTIONS
_NONE: Mapping[str, Any] = MappingProxyType({})

Arrays = dict[str, np.ndarray]


class SessionVocabulary(NamedTuple):
    """What a session has brought so far.

    Attributes:
      numbers: of its words, and of its states' tokens, which have a space before them.
      taught: tokens that a target had, and that nothing at hand could give.
    """

    numbers: Mapping[str, int] = _NONE
    taught: tuple[str, ...] = ()


def sizes_of(vocabulary: Vocabulary) -> EditorSizes:
    words, tokens = UNKNOWN + 1 + len(vocabulary.words), FINISH + 1 + len(vocabulary.tokens)
    return EditorSizes(FEATURE_SIZES, words, tokens, 1 + len(vocabulary.entries))


class EncodedRequest:
    """A request with its tokens numbered: the vocabulary's, the taught ones, and then its own.

    Args:
      room: for taught tokens. Only the ensemble has any.
      offered: tokens that earlier turns wrote, which the meta-learner may write again.
      kind: of token, if the vocabulary leaves that open.
      said: the utterance's mentions, if they are more than the vocabulary reads in it.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        request: Request,
        taught: Sequence[str] = (),
        room: int = 0,
        *,
        offered: Sequence[str] = (),
        kind: str | None = None,
        said: mentions.Mentions | None = None,
    ) -> None:
        self._vocabulary, self._taught = vocabulary, tuple(taught)
        self.kind = kind or vocabulary.kind
        self.cells = texts.split(request.state, self.kind)
        self.said = said or vocabulary.read(request, self.kind)
        self.pieces = [*self.said.pieces, *(mentions.Spelled(text, (0,) * 5) for text in offered)]
        self._entries = _entry_numbers(vocabulary.entries)
        self._first_taught = pointer.OTHER + 1 + len(vocabulary.entries)
        at_hand = dict.fromkeys([*self.cells, *(piece.text for piece in self.said.pieces)])
        self._at_hand = at_hand.keys() - self._entries.keys()
        own = (token for token in at_hand | dict.fromkeys(offered) if token not in self._entries)
        self._own = dict(zip(own, itertools.count(self._first_taught + room)))
        self._numbers = self._own | dict(zip(self._taught, itertools.count(self._first_taught)))

    def number(self, token: str) -> int:
        return self._numbers.get(token) or self._entries.get(token, pointer.OTHER)

    def inputs(
        self, numbers: Mapping[str, int] = _NONE, alias: Mapping[str, str] = _NONE
    ) -> Arrays:
        """A word or token with an `alias` is embedded as that, and is still copied as it is."""
        vocabulary, pieces = self._vocabulary, self.pieces
        words = [
            (*spellings.spell(shown), vocabulary.word_rows.get(shown, UNKNOWN), numbers.get(w, 0))
            for w in self.said.words
            for shown in [alias.get(w, w)]
        ]
        tokens = [
            (
                UNKNOWN if f" {cell}" in alias else vocabulary.token_rows.get(cell, UNKNOWN),
                *(numbers.get(f" {cell}", 0), mentions.key(cell), self.number(cell)),
            )
            for cell in self.cells
        ]
        tokens = [(START, 0, 0, 0), *tokens, (FINISH, 0, 0, pointer.END)]
        keys = {piece.columns[-1] for piece in self.said.pieces}
        forms = _forms(self.cells, vocabulary.version)
        left, right = _counts(self.cells, forms), _counts(self.cells[::-1], forms[::-1])[::-1]
        cells = [
            (row, form, key in keys, *before, *after)
            for (row, _, key, _), form, before, after in zip(
                tokens, [0, *forms, 0], left, right, strict=True
            )
        ]
        spelled = [(*piece.columns, self.number(piece.text)) for piece in pieces]
        return {
            "words": np.array(words, np.int32),
            "cells": np.array(cells, np.int32),
            "cell_tokens": np.array(tokens, np.int32),
            "pieces": np.array(spelled, np.int32).reshape(-1, len(editor.Piece._fields)),
            "taught": np.array(len(self._taught), np.int32),
        }

    def untaught(self, target: str) -> list[str]:
        """The target's tokens that nothing at hand gives."""
        tokens = dict.fromkeys(texts.split(target, self.kind))
        return [token for token in tokens if self.number(token) == pointer.OTHER]

    def answer(self, target: str, teaches: Sequence[str] = ()) -> Arrays:
        new = dict(zip(teaches, itertools.count(self._first_taught + len(self._taught))))
        tokens = [new.get(t) or self.number(t) for t in texts.split(target, self.kind)]
        return {"target": np.array([*tokens, pointer.END], np.int32)}

    def labels(self, target: str) -> np.ndarray:
        """What happened to each cell, as the meta-learner remembers it."""
        new = texts.split(target, self.kind)
        labels = np.ones(len(self.cells) + 2, np.int32)
        for start, end, written in _changes(self.cells, new, self._vocabulary.version):
            labels[start + 1 : end + 1] += _INSERTIONS
            if written and (labels[end] - 1) % _INSERTIONS == 0:
                labels[end] += self._insertion(written)
        return labels

    def text(self, output: Sequence[int]) -> str | None:
        """None if the output never ended."""
        if pointer.END not in output:
            return None
        entries = enumerate((*self._vocabulary.entries, *self._taught), start=pointer.OTHER + 1)
        tokens = {**dict(entries), **{number: token for token, number in self._own.items()}}
        written = map(tokens.__getitem__, output[: output.index(pointer.END)])
        return texts.normalized(texts.join(written, self.kind))

    def _insertion(self, tokens: Sequence[str]) -> int:
        is_word = texts.join(tokens, self.kind).lower() in self.said.words
        entry = self._entries.get(tokens[0], 0)
        if is_word or tokens[0] in self._at_hand:
            return 1
        return entry if pointer.OTHER < entry < _INSERTIONS else 2


@functools.lru_cache(maxsize=8)
def _entry_numbers(entries: tuple[str, ...]) -> Mapping[str, int]:
    return dict(zip(map(texts.normalized, entries), itertools.count(pointer.OTHER + 1)))


def _changes(old: list[str], new: list[str], version: int) -> list[tuple[int, int, Sequence[str]]]:
    """Each span of `old` that changed, with what took its place."""
    if version == 1:
        opcodes = differences(old, new)
        return [(a, b, new[first:last]) for kind, a, b, first, last in opcodes if kind != "equal"]
    state, changes = alignment.align(alignment.parse(tuple(old)), alignment.parse(tuple(new)))
    return [(state.starts[n] + a, state.starts[n] + b, written) for n, a, b, written in changes]


def _forms(cells: Sequence[str], version: int) -> list[int]:
    """Since version 2, a token such as "_" or "C++" is no separator."""
    forms = list(map(_form, cells))
    if version == 1:
        return forms
    signs = set(alignment.parse(tuple(cells)).separators)
    return [
        form if form > 2 or cell in signs or cell[-1] in ",;" else 5
        for cell, form in zip(cells, forms, strict=True)
    ]


@functools.lru_cache(maxsize=2**16)
def _form(token: str) -> int:
    """1 and 2 are separators."""
    if not texts.is_letter(token[-1]):
        return 2 if any(map(texts.is_letter, token)) else 1
    return 3 if token.isdigit() else 4 if token == token.lower() else 5


def _counts(cells: Sequence[str], forms: Sequence[int]) -> list[tuple[int, int, int, int]]:
    """For each cell and both marks, from the left: place, segment, place in it, and equal cells."""
    found, segment, inside = [(0, 0, 0, 0)], 0, 0
    seen: dict[str, int] = collections.defaultdict(int)
    for place, (cell, form) in enumerate([*zip(cells, forms, strict=True), (" ", 1)], start=1):
        found.append((place, segment, inside, seen[cell]))
        seen[cell] += 1
        segment, inside = (segment + 1, 0) if form <= 2 else (segment, inside + 1)
    return found


def untaught(vocabulary: Vocabulary, session: Session) -> Iterator[list[str]]:
    """For each turn, the target's tokens that neither the turn nor the vocabulary gives."""
    return (
        EncodedRequest(vocabulary, turn.request).untaught(turn.target) for turn in session.turns
    )
