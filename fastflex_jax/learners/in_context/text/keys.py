"""The keys of cells and of offered tokens, by which `meta.associations` finds others like them."""

from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from fastflex_jax.domains.text import alignment
from fastflex_jax.learners.in_context.associations import VALUES, wrapped
from fastflex_jax.learners.in_context.text import mentions
from fastflex_jax.learners.in_context.text.encoding import EncodedRequest

CELL_KEYS, OFFER_KEYS = 14, 6
# A model with a lexicon has these further keys.
CELL_ROLES, OFFER_ROLES = 2, 1
# And one that finds classes of tokens has these.
CELL_CLASSES = 4
# The token of every separator and of the marks at both ends, and the word beyond either end.
_EDGE = ""
_ONLY_THE_EDGE: Mapping[str, int] = MappingProxyType({_EDGE: 1})


class Numbers(NamedTuple):
    """A session's tokens and words, in the order of their first use, as values of keys."""

    tokens: Mapping[str, int] = _ONLY_THE_EDGE
    words: Mapping[str, int] = _ONLY_THE_EDGE

    def extended(self, tokens: Sequence[str], words: Sequence[str] = ()) -> "Numbers":
        return Numbers(_extended(self.tokens, tokens), _extended(self.words, words))


def cell_keys(request: EncodedRequest, numbers: Numbers) -> Int[np.ndarray, "cells 14"]:
    """The first mark and each separator stand at place 0 of the segment that they open."""
    segments = alignment.parse(tuple(request.cells)).segments
    number, count = numbers.tokens, len(segments)
    before = [1, 1, *(numbers.words[word] for word in request.said.words)]
    # For each token that the utterance spells, the word before its first mention.
    mentioned = {p.columns[-1]: before[p.columns[0]] for p in reversed(request.said.pieces)}
    tops, rows = [segment[-1:] for segment in segments], list[tuple[int, ...]]()
    for index, segment in enumerate(segments):
        own = [1, *(number[token] for token in segment), 1]
        cues = [0, *(mentioned.get(mentions.key(token), 0) for token in segment)]
        shared = index + 1, count - index, own[1], own[-2], max(cues) or VALUES - 1
        for place, cue in enumerate(cues):
            # In a state of one segment, parity and being the first or last of a kind are a token's.
            at, alike = (index, tops) if count > 1 else (place, own[:-1])
            ends = 1 + (alike[at] in alike[:at]) + 2 * (alike[at] in alike[at + 1 :])
            places = place + 1, len(segment) - place + 1, len(rows) + 1
            neighbours = own[place], own[place - 1], own[place + 1]
            rows.append((*neighbours, *places, *shared, cue or VALUES - 1, 1 + at % 2, ends))
    return np.array([*rows, (0,) * CELL_KEYS], np.int32).clip(max=VALUES - 1)


def offer_keys(request: EncodedRequest, numbers: Numbers) -> Int[np.ndarray, "pieces 6"]:
    """Its token, its word, the words on both sides, that word's place, and its form."""
    said = [1, *(numbers.words[word] for word in request.said.words), 1]
    rows: list[tuple[int, ...]] = []
    for text, (word, from_start, from_end, variant, key) in request.pieces:
        token = numbers.tokens.get(text, 0)
        if word:
            # Its variant and its word's length take the values under 40.
            form = 2 + variant + 4 * min(from_start + from_end, 8) + 40 * (key == mentions.ABSENT)
            rows.append((token, *said[word - 1 : word + 2], len(said) - 1 - word, form))
        else:
            rows.append((token, 0, 0, 0, 0, 1))
    return np.array(rows, np.int32).reshape(-1, OFFER_KEYS).clip(max=VALUES - 1)


def roles(
    request: EncodedRequest, numbers: Numbers
) -> tuple[Int[np.ndarray, "cells 2"], Int[np.ndarray, "pieces 1"]]:
    """Whether a token is mentioned, and whether first or last among the session's tokens.

    That tells the two names of "put X on Y" apart. A cell has its own, and its segment's last one.
    """
    pieces = filter(mentions.is_whole, request.said.pieces)
    said = [mentions.key(piece.text) for piece in pieces if piece.text in numbers.tokens]

    def role(token: str) -> int:
        if (key := mentions.key(token)) not in said:
            return 1
        return 2 if len(said) == 1 else 3 + (key == said[0]) + 2 * (key == said[-1])

    cells: list[tuple[int, int]] = []
    for segment in alignment.parse(tuple(request.cells)).segments:
        own = [1, *map(role, segment)]
        cells += [(each, own[-1]) for each in own]
    offers = [role(piece.text) for piece in request.pieces]
    return np.array([*cells, (0, 0)], np.int32), np.array(offers, np.int32).reshape(-1, 1)


def class_keys(
    segments: Sequence[Sequence[int]], hubs: Collection[int]
) -> Int[np.ndarray, "cells 4"]:
    """A cell's class: alone, with that of each neighbour, and with that of a nearby end."""
    rows: list[tuple[int, ...]] = []
    for segment in segments:
        # A class is 1 or 2, and 0 stands for either edge, so a pair of them is a number in base 3.
        own = [0, *(1 + (token in hubs) for token in segment), 0]
        for place, each in enumerate(own[:-1]):
            left, right, back = own[place - 1], own[place + 1], len(segment) - place
            if place < 3:  # Near the start: its place, with the first token's class.
                end = 3 * place + own[1]
            elif back < 2:  # Near the end: its place from there, with the last token's class.
                end = 9 + 3 * back + own[-2]
            else:
                end = 15
            rows.append((1 + each, 1 + 3 * each + left, 1 + 3 * each + right, 1 + end))
    return np.array([*rows, (0,) * CELL_CLASSES], np.int32)


def _extended(numbers: Mapping[str, int], names: Sequence[str]) -> Mapping[str, int]:
    if not (new := [name for name in dict.fromkeys(names) if name not in numbers]):
        return numbers
    return {**numbers, **{name: wrapped(n) for n, name in enumerate(new, start=len(numbers))}}
