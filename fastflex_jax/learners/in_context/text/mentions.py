"""An utterance's words, and the tokens that they spell, which a model may copy.

>>> [piece.text for piece in read("Add GD", "characters", 2).pieces]
['G', 'D', 'g', 'd']
>>> [piece.text for piece in read("add ice-cream!", "words", 0).pieces]
['add', 'ice', '-', 'cream', '!', 'ice-cream!', 'ice-cream']
>>> [piece.text for piece in read("-71.", "words", 0, keeps_signs=True).pieces]
['-71', '-', '71', '.', '-71.', '71.']
"""

import bisect
import functools
import itertools
import unicodedata
import zlib
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import regex

from fastflex_jax.learners.in_context.lexicon import Name
from fastflex_jax.sessions.utterances import WORD

_AS_TYPED, _LOWERED, _WHOLE_CHUNK, _BARE_CHUNK = range(4)
# The key of a piece that can be copied, and that mentions no cell.
ABSENT = -1
_MOST_SIGNS = 4
_PROSE_SIGNS = ".,;:!?\"'()[]“”„«»¿¡。、"
# In nats. They divide the evidence for a name into grades.
_GRADES = (1.5, 3, 6)
_OUTER_PUNCTUATION = regex.compile(r"^\W+|\W+$")


class Spelled(NamedTuple):
    """`columns` are the first five of an `editor.Piece`."""

    text: str
    columns: tuple[int, ...]


class Mentions(NamedTuple):
    words: list[str]
    pieces: list[Spelled]


@functools.lru_cache(maxsize=2**12)
def read(
    utterance: str,
    tokens: str,
    longest_spelling: int,
    keeps_signs: bool = False,
    units: frozenset[str] = frozenset(),
) -> Mentions:
    """With "characters", only words of up to `longest_spelling` letters are spelled out.

    With `keeps_signs`, a token may also keep just some of the signs around it, as "$20" does.
    That is the likelier reading, unless those signs are among the `units` of `with_units`.
    """
    words: list[str] = []
    pieces: list[Spelled] = []

    def add(text: str, word: int, variant: int) -> None:
        parts = [text] if tokens == "words" else text * (len(text) <= longest_spelling)
        for place, part in enumerate(parts):
            pieces.append(Spelled(part, (word, place, len(parts) - 1 - place, variant, key(part))))

    for chunk in unicodedata.normalize("NFC", utterance).split():
        first, start = len(words) + 1, len(pieces)
        for word in (typed := _words_of(chunk)):
            words.append(_folded(word))
            add(word, len(words), _AS_TYPED)
            if word != word.lower():
                add(word.lower(), len(words), _LOWERED)
        if tokens == "words" and len(typed) > 1:  # A state's token may hold punctuation.
            add(chunk, first, _WHOLE_CHUNK)
            if (bare := _OUTER_PUNCTUATION.sub("", chunk)) not in ("", chunk, *typed):
                add(bare, first, _BARE_CHUNK)
            if keeps_signs and bare:
                pieces += _with_some_signs(chunk, bare, len(words))
                value = chunk.strip(_PROSE_SIGNS)
                if value != bare and chunk.startswith(value) and _signs_of(value) not in units:
                    pieces[start:] = _with_value(pieces[start:], value, first)
    return Mentions(words, pieces)


def with_names(said: Mentions, names: Sequence[Name], most: int) -> Mentions:
    """A word that names a token mentions it, as if it spelled it.

    Such a piece has no place within its word, so `from_start` holds how sure the name is, from 1.
    """
    spelled = set(map(key, said.words))
    named = [
        Spelled(token, (number, 1 + bisect.bisect(_GRADES, evidence), 0, _WHOLE_CHUNK, key(token)))
        for evidence, name, token in names
        for number, word in enumerate(said.words, start=1)
        if word == name and key(token) not in spelled
    ]
    return Mentions(said.words, sorted(said.pieces + named[:most], key=lambda p: p.columns[0]))


def with_units(units: frozenset[str], said: Mentions, written: Collection[str]) -> frozenset[str]:
    """The signs that a speaker says with a value, and that were last left out of the state.

    >>> with_units(frozenset(), read("dim to 40%.", "words", 0, keeps_signs=True), ["40"])
    frozenset({'{}%'})
    """
    for text, _ in said.pieces:
        bare = _OUTER_PUNCTUATION.sub("", text)
        if bare and bare != text == text.strip(_PROSE_SIGNS):
            if text in written:
                units -= {_signs_of(text)}
            elif bare in written:
                units |= {_signs_of(text)}
    return units


def in_state(said: Mentions, state: str) -> Mentions:
    """A word's characters mention cells only if the state holds the whole word.

    Otherwise the letters of a few long words would mention nearly every cell.

    >>> said = in_state(read("cut an", "characters", 3), "cane")
    >>> [piece.text for piece in said.pieces if piece.columns[-1] != ABSENT]
    ['a', 'n']
    """
    folded = _folded(state)
    holds = [word in folded for word in said.words]
    pieces = [
        piece if holds[piece.columns[0] - 1] else Spelled(piece.text, (*piece.columns[:-1], ABSENT))
        for piece in said.pieces
    ]
    return Mentions(said.words, pieces)


def is_whole(piece: Spelled) -> bool:
    """Whether its word stands for this token alone, and not for several characters."""
    _, from_start, from_end, variant, _ = piece.columns
    return variant >= _WHOLE_CHUNK or from_start == from_end == 0


def _signs_of(value: str) -> str:
    return value.replace(_OUTER_PUNCTUATION.sub("", value), "{}", 1)


def _with_value(pieces: Sequence[Spelled], value: str, word: int) -> Iterator[Spelled]:
    """A chunk's pieces, with its signed value in the place of its first word.

    In "$20." the value "$20" is likelier to be meant than the first word, "$", so it gets the
    features of a plain word. The first word can still be copied as typed, with a `from_end` of 1.
    """
    yield Spelled(value, (word, 0, 0, _AS_TYPED, key(value)))
    for piece in pieces:
        own_word, _, _, variant, own_key = piece.columns
        if (own_word, variant) == (word, _AS_TYPED):
            yield Spelled(piece.text, (word, 0, 1, variant, own_key))
        elif (own_word, variant) != (word, _LOWERED) and piece.text != value:
            yield piece


def _with_some_signs(chunk: str, bare: str, last_word: int) -> Iterator[Spelled]:
    """Each belongs to its own last word, and its places are its counts of signs on each side."""
    start = chunk.index(bare)
    end = start + len(bare)
    kept = (range(min(count, _MOST_SIGNS) + 1) for count in (start, len(chunk) - end))
    for after, before in itertools.product(*reversed(list(kept))):
        if (text := chunk[start - before : end + after]) not in (chunk, bare):
            word = last_word - len(_words_of(chunk[end + after :]))
            yield Spelled(text, (max(word, 1), before, after, _BARE_CHUNK, key(text)))


@functools.lru_cache(maxsize=2**16)
def key(token: str) -> int:
    """A positive hash, which "Cat," shares with "cat"."""
    return zlib.crc32(_folded(_OUTER_PUNCTUATION.sub("", token) or token).encode()) % 2**30 + 1


_words_of = functools.lru_cache(maxsize=2**16)(WORD.findall)


@functools.lru_cache(maxsize=2**16)
def _folded(word: str) -> str:
    return unicodedata.normalize("NFKC", word).casefold()
