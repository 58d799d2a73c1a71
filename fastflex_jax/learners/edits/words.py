"""An instruction: its words, the spans and numbers that may be copied, and the names in it.

>>> said = Said("Dim the Kitchn lamps to 21.5.")
>>> said.words[-2:], [str(number.value) for number in said.numbers]
(('21.5', '.'), ['21.5'])
>>> [round(said.match(name).share, 1) for name in ("kitchen_lamp", "dim", "hall")]
[0.6, 1.0, 0.0]
"""

import functools
import itertools
import unicodedata
import zlib
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

import regex

from fastflex_jax.learners.edits import numerals
from fastflex_jax.sessions.utterances import UNSPACED

_LETTER = rf"[\w--[{UNSPACED}]]"
# Decimals, dates, times, addresses and the like are single tokens.
_TOKEN = regex.compile(
    rf"(?:(?<!\S)[-+#@~/\p{{Sc}}])?{_LETTER}+(?:(?:[-.:/@'+&=?]+|(?<=\d),(?=\d)){_LETTER}+)*[%+°#]*"
    r"|(?=\S)\X",
    regex.VERSION1,
)
_NAME_PART = regex.compile(rf"[{UNSPACED}]|[[\w--_]--[{UNSPACED}]]+|\p{{So}}", regex.VERSION1)
_CAMEL_CASE = regex.compile(r"(?<=\p{Ll})(?=\p{Lu})")
_ACCENTS = regex.compile("[\u0300-\u036f\u064b-\u0655]")
_IS_UNSPACED = regex.compile(f"[{UNSPACED}]").match
# In words. A longer span must be quoted, or run to the instruction's start or end.
_LONGEST_SPAN, _LONGEST_NAME = 4, 16
# Words that share less than this of their letter pairs and triples are unrelated.
_CHANCE_LIKENESS = 0.3
# A word that every turn has loses this much of its weight.
_COMMON = 0.9
_QUOTES = frozenset("\"'“”„«»「」")


class Span(NamedTuple):
    start: int
    end: int
    text: str


class Number(NamedTuple):
    word: int
    value: Decimal


class Match(NamedTuple):
    """How much of a name is said: as a `share` of it, and as a count of `letters`."""

    share: float
    letters: float


class Said:
    """`words` are folded, so that case and accents make no difference."""

    def __init__(self, utterance: str) -> None:
        self.utterance = utterance = unicodedata.normalize("NFC", utterance)
        self._tokens = list(_TOKEN.finditer(utterance))
        self.words = tuple(folded(token[0]) for token in self._tokens)
        self.numbers = [
            Number(index, number)
            for index, token in enumerate(self._tokens)
            if len(found := numerals.NUMBER.findall(token[0])) == 1
            if (number := numerals.parse(found[0])) is not None
        ]
        self._parts = {part: n for n, word in enumerate(self.words) for part in _parts_of(word)}
        self._grams = frozenset().union(*map(_grams_of, self._parts))
        self._matches: dict[str, Match] = {}
        self._likeness: dict[str, tuple[float, int]] = {}

    def typed(self, index: int) -> str:
        return self._tokens[index][0]

    def word_at(self, index: int) -> str:
        """It is empty beyond either end, and all numbers are alike."""
        word = self.words[index] if 0 <= index < len(self.words) else ""
        return "0" if word[:1].isdigit() else word

    @functools.cached_property
    def spans(self) -> list[Span]:
        is_word = [bool(_parts_of(word)) for word in self.words]
        inner = [n for n, each in enumerate(is_word) if each] or list(range(len(is_word)))
        sizes = [0, *itertools.accumulate(0.5 if _IS_UNSPACED(w) else 1 for w in self.words)]
        quotes = [n for n, word in enumerate(self.words) if word in _QUOTES]
        ends = {(n, n + 1) for n in range(len(self.words)) if self.words[n] not in _QUOTES}
        ends |= {(a + 1, b) for a, b in zip(quotes[::2], quotes[1::2], strict=False) if a + 1 < b}
        for place, start in enumerate(inner):
            near = inner[place : place + 2 * _LONGEST_SPAN]
            ends |= {(start, n + 1) for n in near if sizes[n + 1] - sizes[start] <= _LONGEST_SPAN}
            ends |= {(start, inner[-1] + 1), (inner[0], start + 1)}
        return [Span(start, end, self._text(start, end)) for start, end in sorted(ends)]

    @functools.cached_property
    def span_of(self) -> dict[str, Span]:
        """By folded text."""
        return {folded(span.text): span for span in self.spans}

    def match(self, name: str) -> Match:
        if (found := self._matches.get(name)) is None:
            parts = _parts_of(name)
            sizes = [3 if _IS_UNSPACED(part) else min(len(part), 6) for part in parts]
            letters = sum(n * self._best(part)[0] for n, part in zip(sizes, parts, strict=True))
            found = self._matches[name] = Match(letters and letters / sum(sizes), letters)
        return found

    def words_naming(self, name: str) -> set[int]:
        return {index for part, index in map(self._best, _parts_of(name)) if part > 0.3}

    def features(self, arguments: Collection[int], shares: Sequence[float]) -> dict[int, float]:
        """Hashes of its words, their stems and their pairs, with weights, the main ones first.

        The `arguments` are numbers and names. They count for less, and in a pair they are alike.
        A word also counts for less the greater its share of the earlier turns.
        """
        weights = [
            (0.4 if n in arguments else 1) * (1 - _COMMON * share) for n, share in enumerate(shares)
        ]
        general = [
            "0" if self.word_at(n) == "0" else "*" if n in arguments else word
            for n, word in enumerate(self.words)
        ]
        words = list(zip(self.words, weights, strict=True))
        pairs = itertools.pairwise([("", 1), *zip(general, shares, strict=True), ("", 1)])
        named = [
            *((word, 0.8 * weight) for word, weight in words),
            *((f"{word[:4]}-", 0.6 * weight) for word, weight in words),
            *((f"{a} {b}", 0.45 * (1 - _COMMON * min(x, y))) for (a, x), (b, y) in pairs),
        ]
        return {feature_of(name): weight for name, weight in named}

    def _text(self, start: int, end: int) -> str:
        return self.utterance[self._tokens[start].start() : self._tokens[end - 1].end()]

    def _best(self, part: str) -> tuple[float, int]:
        """How like this part of a name the likest word is, and that word's index."""
        if part in self._parts:
            return 1.0, self._parts[part]
        if part not in self._likeness:
            grams, best = _grams_of(part), (0.0, 0)
            if len(grams & self._grams) > _CHANCE_LIKENESS * len(grams):
                best = max((_likeness(grams, _grams_of(w)), n) for w, n in self._parts.items())
            self._likeness[part] = best
        return self._likeness[part]


def feature_of(name: str) -> int:
    return zlib.crc32(name.encode()) % (2**31 - 1) + 1


@functools.lru_cache(maxsize=2**16)
def folded(text: str) -> str:
    """Turkish has a dotless i, whose capital is I."""
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold()))
    return unicodedata.normalize("NFC", plain.replace("\u0131", "i"))


@functools.lru_cache(maxsize=2**16)
def _parts_of(name: str) -> tuple[str, ...]:
    parts = _NAME_PART.findall(folded(_CAMEL_CASE.sub(" ", name[: 20 * _LONGEST_NAME])))
    return tuple(parts[:_LONGEST_NAME])


@functools.lru_cache(maxsize=2**16)
def _grams_of(part: str) -> frozenset[str]:
    """Numbers and single letters have none, so they match only exactly."""

    def grams(text: str) -> Iterator[str]:
        return (text[n : n + size] for size in (2, 3) for n in range(len(text) - size + 1))

    letters = unicodedata.normalize("NFD", part)  # A Korean syllable is several letters.
    return frozenset(() if len(letters) < 2 or part.isdigit() else grams(f" {letters} "))


def _likeness(name: frozenset[str], word: frozenset[str]) -> float:
    """Letters that the word adds count for less, since many languages inflect and compound."""
    if not (shared := len(name & word)):
        return 0.0
    raw = (shared / len(name)) ** 0.75 * (shared / len(word)) ** 0.25
    return max(raw - _CHANCE_LIKENESS, 0.0) ** 0.5 * (raw > 0.42)
