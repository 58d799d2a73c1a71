"""Every way to read the numbers in an instruction. A session learns which readings its user means.

>>> [(str(each.value), each.reading) for each in numbers_in(["2.500", "twenty", "five"])][:3]
[('2.500', 'decimal point'), ('2500', 'decimal comma'), ('25', 'en')]
"""

import functools
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

import regex

from fastflex_jax.learners.edits.numerals import MOST_DIGITS

_SEPARATOR = "[.,'\u2019\u00a0\u202f\u066b\u066c]"
_NUMERAL = regex.compile(rf"(?:(?<![\w-])[-\u2212\u2013])?(?:(?<!\w)\.)?\d+(?:{_SEPARATOR}\d+)*")
_USUAL_SIGNS = str.maketrans("\u2212\u2013\u2019\u00a0\u066b\u066c", "--'\u202f.,")
_FRACTION = regex.compile(r"(\d{1,4})[/\u2044]([1-9]\d{0,3})")
# Between them, these locales have the world's ways to group digits and to mark decimals.
_LOCALES = {"decimal point": ("en", "en_IN", "de_CH"), "decimal comma": ("de", "fr")}
_LANGUAGES = ("en", "de", "es", "fr", "it", "nl", "pt")
_PARTS = {"half": Decimal("0.5"), "quarter": Decimal("0.25")}
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}
_UNITS = {
    spelling: unit
    for unit, short in zip(_SECONDS, ("sec", "min", "hr", "d", "wk"), strict=True)
    for spelling in (unit, unit[:-1], short, f"{short}s", unit[0])
}
_UNIT = regex.compile(r"(?<=\d)\p{L}+$")
# Any other reading is listed only once a session has needed it.
USUAL = frozenset({"", *_LOCALES, "fraction", "spaced", "negative", "thousands", "en"})
PERCENTAGE, IN_MINUTES = "percentage", "in minutes"


class Number(NamedTuple):
    """Its `words` say it. Plain digits have no `reading`."""

    words: tuple[int, ...]
    value: Decimal
    reading: str = ""


class _Word(NamedTuple):
    """As `text_to_num` takes it."""

    word: str

    def text(self) -> str:
        return self.word

    def nt_separated(self, previous: object) -> bool:
        return False

    def not_a_number_part(self) -> bool:
        return False


def numbers_in(words: Sequence[str]) -> list[Number]:
    """The usual readings come first. `words` are in lower case."""
    found = [Number((n,), *each) for n, word in enumerate(words) for each in _readings_of(word)]
    scaled = [each for number in found for each in _scaled(number, words)]
    # Neither word of "2 million" is a number by itself.
    taken = {n for each in scaled if len(each.words) > 1 for n in each.words}
    found = [each for each in found + _in_words(words) if not taken.issuperset(each.words)] + scaled
    found += [each for number in found for each in _joined(number, found, words)]
    articles = [Number((n,), Decimal(1)) for n, word in enumerate(words) if word in ("a", "an")]
    found += [each for number in found + articles for each in _converted(number, words)]
    return sorted(found, key=lambda each: (each.reading not in USUAL, each.words[0]))


def units_in(words: Iterable[str]) -> set[str]:
    """The readings that give a duration in a unit that these words of a key name."""
    return {f"in {word}" for word in words if word in _SECONDS}


@functools.lru_cache(maxsize=2**14)
def _readings_of(word: str) -> Sequence[tuple[Decimal, str]]:
    if word in _PARTS:
        return [(_PARTS[word], "fraction")]
    if fraction := _FRACTION.fullmatch(unicodedata.normalize("NFKC", word)):
        return [(_rounded(Decimal(fraction[1]) / Decimal(fraction[2])), "fraction")]
    if len(found := _NUMERAL.findall(word)) != 1 or len(found[0]) > MOST_DIGITS:
        return []
    if (numeral := found[0].translate(_USUAL_SIGNS)).lstrip("-").isdecimal():
        return [(Decimal(numeral), "")]
    readings = {_parsed(numeral, each): name for name in _LOCALES for each in _LOCALES[name]}
    return [(value, name) for value, name in readings.items() if value is not None]


def _parsed(numeral: str, locale: str) -> Decimal | None:
    from babel import numbers

    # Babel reads a point as a decimal point in any locale that has no other use for it.
    if "." in numeral and locale == "fr":
        return None
    try:
        return numbers.parse_decimal(numeral, locale, strict=True)
    except numbers.NumberFormatError:
        return None


def _in_words(words: Sequence[str]) -> list[Number]:
    import text_to_num

    found, given = dict[tuple[int, int, str], Number](), list(map(_Word, words))
    spoken = frozenset().union(*map(_languages_of, words))
    for language in filter(spoken.__contains__, _LANGUAGES):
        for each in text_to_num.find_numbers(given, language, 0):
            if not each.is_ordinal and len(each.text) <= MOST_DIGITS:
                said, value = (*range(each.start, each.end),), each.text.replace(",", ".")
                found.setdefault(
                    (each.start, each.end, value), Number(said, Decimal(value), language)
                )
    return list(found.values())


@functools.lru_cache(maxsize=2**16)
def _languages_of(word: str) -> frozenset[str]:
    """Those in which it is a number."""
    import text_to_num

    return frozenset(
        each for each in _LANGUAGES if text_to_num.find_numbers([_Word(word)], each, 0)
    )


def _scaled(number: Number, words: Sequence[str]) -> Iterator[Number]:
    """Digits with a scale: "2 million", or "1.5k", whose letter may also be a unit."""
    (index,) = number.words
    if scale := _SCALES.get("".join(words[index + 1 : index + 2])):
        yield Number((index, index + 1), _rounded(number.value * scale), number.reading)
    elif _UNIT.findall(words[index]) == ["k"]:
        yield Number(number.words, _rounded(number.value * 1000), "thousands")


def _joined(number: Number, found: Sequence[Number], words: Sequence[str]) -> Iterator[Number]:
    """With the words around it: "minus five", "1 1/2", "two and a half", "12 500"."""
    start, end = number.words[0], number.words[-1] + 1
    if start and words[start - 1] in ("minus", "negative"):
        yield Number((start - 1, *number.words), -number.value, "negative")
    for part in (each for each in found if each.reading == "fraction" and each.words[0] >= end):
        if [*words[end : part.words[0]]] in ([], ["and", "a"]) and number.value % 1 == 0:
            value = number.value + part.value.copy_sign(number.value)
            yield Number((*range(start, part.words[0] + 1),), value, "fraction")
    groups = regex.match(r"-?\d{1,3}(?: \d{3}\b){1,5}(?:,\d{1,3}\b)?", " ".join(words[start:][:6]))
    for value, _ in _readings_of(groups[0].replace(" ", "\u202f")) if groups else ():
        yield Number((*range(start, start + len(groups[0].split())),), value, "spaced")  # type: ignore[index]


def _converted(number: Number, words: Sequence[str]) -> Iterator[Number]:
    """A percentage as a share, and a duration in each other unit."""
    last, after = words[end := number.words[-1]], [*words[end + 1 : end + 3], ""]
    if last.endswith("%") or after[0] in ("%", "percent"):
        yield Number(number.words, number.value / 100, PERCENTAGE)
    attached, next_word = _UNIT.findall(last), after[after[0] in ("a", "an")]
    if unit := _UNITS.get(attached[0] if attached else next_word):
        for other, seconds in _SECONDS.items():
            value = number.value * _SECONDS[unit] / seconds
            if value == _rounded(value):
                yield Number(number.words, _rounded(value), f"in {other}")


def _rounded(value: Decimal) -> Decimal:
    return Decimal(f"{value:.4f}".rstrip("0").rstrip("."))
