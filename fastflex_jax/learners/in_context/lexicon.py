"""Which token a word names, as guessed from the turns that had it. Nothing is trained.

A name keeps its meaning in a new role: a word first heard when its token was removed can later ask
for that token to be written.

>>> from fastflex_jax.domains.text.alignment import parse
>>> lexicon = Lexicon()
>>> for words, target in [("drop rot", "|b|c"), ("drop blau", "a||c"), ("drop rot", "|b|c")]:
...     names = lexicon.names(words := words.split())
...     lexicon = lexicon.learned(words, names, parse(tuple("a|b|c")), parse(tuple(target)))
>>> [(name.word, name.token) for name in lexicon.names(["add", "rot"])]
[('rot', 'a')]
"""

import collections
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fastflex_jax.domains.text.alignment import Segmented, align

# The turns that are kept, and the last uses of a word that count.
_TURNS, _USES = 128, 16
# The chance that a turn involves a token, if one of its words names that token.
_IF_NAMED = 0.92
# In nats: the evidence for a guess, and for a word to explain its token away from other words.
_LEAST_EVIDENCE, _SURE = 0.7, 2.0


class Name(NamedTuple):
    """`evidence` is the log of a likelihood ratio, against the word naming nothing."""

    evidence: float
    word: str
    token: str


class _Turn(NamedTuple):
    """`involved` has each token of the change, with the word that surely named it, if one did."""

    words: frozenset[str]
    involved: Mapping[str, str | None]


class Lexicon(NamedTuple):
    """A session's last turns. It never changes, and its size is bounded."""

    turns: tuple[_Turn, ...] = ()

    def learned(
        self, words: Sequence[str], names: Sequence[Name], state: Segmented, target: Segmented
    ) -> "Lexicon":
        """`names` is what `self.names` gave for these words."""
        if not (tokens := _involved(state, target)):
            return self
        sure = {name.token: name.word for name in names if name.evidence > _SURE}
        sure |= {token: word for token in tokens if (word := token.casefold()) in words}
        turn = _Turn(frozenset(words), {token: sure.get(token) for token in tokens})
        return Lexicon((*self.turns[1 - _TURNS :], turn))

    def names(self, words: Sequence[str]) -> list[Name]:
        """The surest first. No two share a word or a token."""
        counts = collections.Counter(token for turn in self.turns for token in turn.involved)
        guesses = []
        for word in dict.fromkeys(words):
            uses = [turn.involved for turn in self.turns if word in turn.words][-_USES:]
            for token in {token for involved in uses[-2:] for token in involved}:
                # The smoothed share of all turns that involve this token.
                base_rate = min((counts[token] + 1) / (len(self.turns) + 5), 0.8)
                named_by = [involved[token] for involved in uses if token in involved]
                # A turn in which another word named the token counts neither way.
                hits = sum(each in (None, word) for each in named_by)
                misses = len(uses) - len(named_by)
                evidence = hits * math.log(_IF_NAMED / base_rate)
                evidence += misses * math.log((1 - _IF_NAMED) / (1 - base_rate))
                if evidence > _LEAST_EVIDENCE:
                    guesses.append(Name(evidence, word, token))
        chosen: list[Name] = []
        for guess in sorted(guesses, reverse=True):
            if not any(guess.word == each.word or guess.token == each.token for each in chosen):
                chosen.append(guess)
        return chosen


def _involved(before: Segmented, after: Segmented) -> list[str]:
    """Tokens that were removed, written or written after, and the headings of their segments."""
    state, changes = align(before, after)
    headings = [segment[:1] for segment in state.segments]
    has_headings = 1 < len(set(headings)) == len(headings) and all(each.start for each in changes)
    tokens: list[str] = []
    for index, start, end, new in changes:
        segment = state.segments[index]
        tokens += (*segment[max(start - (start == end), 0) : end], *new)
        tokens += headings[index] * has_headings
    return [token for token in dict.fromkeys(tokens) if token not in before.separators]
