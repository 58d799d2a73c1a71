"""Balanced strings for a language, spread evenly over their lengths."""

import dataclasses
import itertools
import random
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from fastflex_jax.regset.languages import Language

if TYPE_CHECKING:
    from automata.fa.dfa import DFA

# A length with up to this many strings is listed whole. One with more is sampled, and counts as
# used up after this many misses in a row.
_TRIES = 32


@dataclasses.dataclass(frozen=True)
class Sampler:
    alphabet: str
    lengths: range
    near_misses: bool
    admits: Callable[[Language, str], bool]

    def pairs(self, rng: random.Random, language: Language, count: int) -> list[tuple[str, str]]:
        """Up to `count` pairs of a string that matches and one that does not. None repeats."""
        inside = language.dfa(self.alphabet)
        matching = self._spread(rng, language, lambda length: _words(rng, inside, length))
        if self.near_misses:
            others = self._spread(rng, language, lambda n: self._edits(rng, language, inside, n))
        else:
            outside = language.dfa(self.alphabet, complement=True)
            others = self._spread(rng, language, lambda length: _words(rng, outside, length))
        return list(itertools.islice(zip(matching, others, strict=False), count))

    def _spread(
        self, rng: random.Random, language: Language, draw: Callable[[int], Iterator[str]]
    ) -> Iterator[str]:
        """Lengths take turns, in random order, for as long as they have new strings."""
        seen: set[str] = set()
        streams = [draw(length) for length in rng.sample(self.lengths, len(self.lengths))]
        while streams:
            stream = streams.pop(0)
            for string in itertools.islice(stream, _TRIES):
                if string not in seen and self.admits(language, string):
                    seen.add(string)
                    streams.append(stream)
                    yield string
                    break

    def _edits(
        self, rng: random.Random, language: Language, inside: "DFA", length: int
    ) -> Iterator[str]:
        """Strings of `length` outside the language, each one edit from a string inside it."""
        sources = [
            n for n in range(max(length - 1, 0), length + 2) if inside.count_words_of_length(n)
        ]
        misses = 0
        while sources and misses < _TRIES:
            word = inside.random_word(rng.choice(sources), seed=rng.getrandbits(64))
            added, removed = int(len(word) <= length), int(len(word) >= length)
            at = rng.randrange(max(len(word) - removed, 0) + 1)
            edited = word[:at] + rng.choice(self.alphabet) * added + word[at + removed :]
            if len(edited) != length or language.accepts(edited):
                misses += 1
            else:
                misses = 0
                yield edited


def _words(rng: random.Random, dfa: "DFA", length: int) -> Iterator[str]:
    count = dfa.count_words_of_length(length)
    if 0 < count <= _TRIES:
        yield from rng.sample(_all_words(dfa, length), count)
    while count > _TRIES:
        yield dfa.random_word(length, seed=rng.getrandbits(64))


def _all_words(dfa: "DFA", length: int) -> list[str]:
    """automata-lib's own listing would also list the words of every other state, without bound."""
    live = [dfa.final_states]
    for _ in range(length - 1):
        live.append(
            {s for s, row in dfa.transitions.items() if not live[-1].isdisjoint(row.values())}
        )
    paths = [("", dfa.initial_state)]
    for targets in reversed(live[:length]):
        paths = [
            (word + letter, target)
            for word, state in paths
            for letter, target in dfa.transitions[state].items()
            if target in targets
        ]
    return [word for word, _ in paths]
