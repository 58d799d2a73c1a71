"""An instruction: its words, the numbers in it, and how well it names a key or a value.

>>> tokens = Tokens("Dim the Kitchn lamps to 21.5.")
>>> tokens.words[-2:], [str(number.value) for number in tokens.numbers]
(('21.5', '.'), ['21.5'])
>>> [round(tokens.match(name).share, 1) for name in ("kitchen_lamp", "dim", "hall")]
[0.6, 1.0, 0.0]
"""

import functools
import unicodedata
import zlib
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import regex

from fastflex_jax.learners.edits import readings
from fastflex_jax.sessions.utterances import UNSPACED

_LETTER = rf"[\w--[{UNSPACED}]]"
# Decimals, dates, times, addresses and the like are single tokens.
_TOKEN = regex.compile(
    rf"(?:(?<!\S)(?:[-\u2212\u2013]?\.(?=\d)|[\u2212\u2013](?=\d)|[-+#@~/\p{{Sc}}]))?{_LETTER}+"
    rf"(?:(?:[-.:/@'+&=?]+|(?<=\d)[,\u2019\u00a0\u202f\u2044\u066b\u066c](?=\d)){_LETTER}+)*[%+°#]*"
    r"|(?=\S)\X",
    regex.VERSION1,
)
_NAME_PART = regex.compile(rf"[{UNSPACED}]|[[\w--_]--[{UNSPACED}]]+|\p{{So}}", regex.VERSION1)
_CAMEL_CASE = regex.compile(r"(?<=\p{Ll})(?=\p{Lu})")
_ACCENTS = regex.compile("[\u0300-\u036f\u064b-\u0655]")
_SPACING = regex.compile(r"[\s_-]+")
is_unspaced = regex.compile(f"[{UNSPACED}]").match
# In words.
_LONGEST_NAME = 16
# Words that share less than this of their letter pairs and triples are unrelated.
_CHANCE_LIKENESS = 0.3


class Match(NamedTuple):
    """How much of a name is said, as a `share` and a count of `letters`, and by which words."""

    share: float = 0.0
    letters: float = 0.0
    words: tuple[int, ...] = ()


UNSAID = Match()


class Tokens:
    """`words` are folded, so that case and accents make no difference."""

    def __init__(self, utterance: str) -> None:
        self.utterance = utterance
        self._tokens = list(_TOKEN.finditer(utterance))
        self.typed = [token[0] for token in self._tokens]
        self.words = tuple(map(folded, self.typed))
        self._places: dict[str, list[int]] = {}
        for index, word in enumerate(self.typed):
            for part in {*parts_of(word), *parts_of(self.words[index])}:
                self._places.setdefault(part, []).append(index)
        self._grams = frozenset().union(*map(_grams_of, self._places))
        self._matches: dict[str, Match] = {}
        self._likeness: dict[str, tuple[float, Sequence[int]]] = {}

    @functools.cached_property
    def numbers(self) -> list[readings.Number]:
        return readings.numbers_in([word.lower() for word in self.typed])

    @property
    def offsets(self) -> list[tuple[int, int]]:
        return [token.span() for token in self._tokens]

    def text(self, start: int, end: int) -> str:
        return self.utterance[self._tokens[start].start() : self._tokens[end - 1].end()]

    def follows_a_space(self, index: int) -> bool:
        return not index or self._tokens[index - 1].end() < self._tokens[index].start()

    def word_at(self, index: int) -> str:
        """It is empty beyond either end, and all numbers are alike."""
        word = self.words[index] if 0 <= index < len(self.words) else ""
        return "0" if word[:1].isdigit() else word

    def spans_in(self, text: str) -> Iterator[tuple[int, int]]:
        """The start and end of each run of words that `text` holds, whatever divides them."""
        squeezed = _SPACING.sub("", folded(text))
        words = [_SPACING.sub("", word) for word in self.words]
        for start in range(len(words)):
            run = ""
            for end in range(start, len(words)):
                if (run := run + words[end]) not in squeezed:
                    break
                yield start, end + 1

    def has(self, text: str) -> bool:
        """Whether some run of words is this text."""
        wanted = folded(text)
        if wanted not in folded(self.utterance):
            return False
        return any(folded(self.text(*span)) == wanted for span in self.spans_in(text))

    def match(self, name: str) -> Match:
        grams, by_chance = _outline_of(name)
        if len(grams & self._grams) <= by_chance:
            return UNSAID
        if name not in self._matches:
            self._matches[name] = self._matched(parts_of(name))
        return self._matches[name]

    def _matched(self, parts: Sequence[str]) -> Match:
        best = list(map(self._best, parts))
        if not (said := [places for _, places in best if places]):
            return UNSAID
        sizes = [3 if is_unspaced(part) else min(len(part), 6) for part in parts]
        letters = sum(size * each[0] for size, each in zip(sizes, best, strict=True))
        # Of a word that is said twice, take the use nearest to the name's other words.
        anchor = min(said, key=len)[0]
        words = {min(places, key=lambda n: abs(n - anchor)) for places in said}
        return Match(letters / sum(sizes), letters, (*sorted(words),))

    def _best(self, part: str) -> tuple[float, Sequence[int]]:
        """How like this part of a name the likest word is, and where that word is said."""
        if part in self._places:
            return 1.0, self._places[part]
        if part not in self._likeness:
            grams, best = _grams_of(part), (0.0, list[int]())
            if len(grams & self._grams) > _CHANCE_LIKENESS * len(grams):
                best = max((_likeness(grams, _grams_of(w)), n) for w, n in self._places.items())
            self._likeness[part] = best if best[0] else (0.0, ())
        return self._likeness[part]


@functools.lru_cache(maxsize=2**17)
def code_of(name: Hashable) -> int:
    """A hash that is the same in every process, and is never 0."""
    return zlib.crc32(repr(name).encode()) % (2**31 - 1) + 1


@functools.lru_cache(maxsize=2**16)
def stem_of(word: str) -> str:
    """Its first letters, which most inflections leave alone. All numbers have one stem."""
    letters = unicodedata.normalize("NFD", word)  # A Korean syllable is several letters.
    return "0" if word[:1].isdigit() else letters[:4]


@functools.lru_cache(maxsize=2**16)
def shape_of(word: str) -> str:
    """
    >>> shape_of("McDonald's"), shape_of("10:45pm")
    ("AaAa'a", '0:0a')
    """
    for letters, sign in ((r"[\p{Ll}\p{Lo}\p{M}]+", "a"), (r"\p{Lu}+", "A"), (r"\d+", "0")):
        word = regex.sub(letters, sign, word)
    return word


@functools.lru_cache(maxsize=2**16)
def folded(text: str) -> str:
    """Turkish has a dotless i, whose capital is I."""
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold()))
    return unicodedata.normalize("NFC", plain.replace("\u0131", "i"))


@functools.lru_cache(maxsize=2**16)
def parts_of(name: str) -> tuple[str, ...]:
    parts = _NAME_PART.findall(folded(_CAMEL_CASE.sub(" ", name[: 20 * _LONGEST_NAME])))
    return tuple(parts[:_LONGEST_NAME])


@functools.lru_cache(maxsize=2**16)
def _grams_of(part: str) -> frozenset[str]:
    """A number or a single letter is its own only one, so it matches only exactly."""

    def grams(text: str) -> Iterator[str]:
        return (text[n : n + size] for size in (2, 3) for n in range(len(text) - size + 1))

    letters = unicodedata.normalize("NFD", part)  # A Korean syllable is several letters.
    return frozenset([f"={part}"] if len(letters) < 2 or part.isdigit() else grams(f" {letters} "))


@functools.lru_cache(maxsize=2**16)
def _outline_of(name: str) -> tuple[frozenset[str], float]:
    """The grams of all its parts, and how many can be said although no part of it is."""
    grams = [_grams_of(part) for part in parts_of(name)]
    return frozenset().union(*grams), _CHANCE_LIKENESS * min(map(len, grams), default=0)


def _likeness(name: frozenset[str], word: frozenset[str]) -> float:
    """Letters that the word adds count for less, since many languages inflect and compound."""
    if not (shared := len(name & word)):
        return 0.0
    raw = (shared / len(name)) ** 0.75 * (shared / len(word)) ** 0.25
    return max(raw - _CHANCE_LIKENESS, 0.0) ** 0.5 * (raw > 0.42)
