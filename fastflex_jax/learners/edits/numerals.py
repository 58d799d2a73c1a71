"""The numbers that a state holds, and new numbers in the form of old ones.

>>> [written_like(Leaf(old, old), Decimal(new)).text for old, new in (("009", 10), ("21,5°", 22))]
['010', '22,0°']
>>> number_in(Leaf("2031-06-05", "2031-06-05")) is None
True
"""

import functools
from collections.abc import Iterator
from decimal import Decimal

import regex

from fastflex_jax.learners.edits import trees
from fastflex_jax.learners.edits.trees import Leaf, Node

_THOUSANDS = regex.compile(r"-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
NUMBER = regex.compile(rf"(?:(?<![\w-])-)?(?:{_THOUSANDS.pattern[2:]}(?!\d)|\d+(?:[.,]\d+)?)")
# Decimal arithmetic is exact up to 28 digits.
MOST_DIGITS = 24


def number_in(node: Node | None) -> Decimal | None:
    """That of a JSON number, or of a string that holds just one."""
    if not isinstance(node, Leaf) or node.value is None or isinstance(node.value, bool):
        return None
    if isinstance(node.value, str):
        return _only_number(node.value)
    if not node.value:  # Zero may be written with any exponent.
        return Decimal(0)
    return Decimal(node.text) if abs(node.value) < 10**MOST_DIGITS else None


def written_like(old: Leaf, number: Decimal, is_terse: bool = False) -> Leaf:
    """With the old one's type, padding, decimal places, decimal sign and surrounding text.

    With `is_terse`, a whole JSON number has no decimal point, as JavaScript writes it.
    """
    is_whole = number == number.to_integral_value()
    if not isinstance(old.value, str):
        is_integer = is_whole and (is_terse or isinstance(old.value, int))
        return _json(int(number) if is_integer else float(number))
    found = NUMBER.search(old.value)
    assert found
    has_thousands = bool(_THOUSANDS.fullmatch(found[0]))
    whole, sign, places = regex.match(r"-?([\d,]+?)(?:([.,])(\d+))?$", found[0]).groups("")  # type: ignore[union-attr]
    if has_thousands and sign == ",":
        places = ""
    needed = 0 if is_whole else -int(number.as_tuple().exponent)
    text = f"{abs(number):{',' * has_thousands}.{max(len(places), needed)}f}"
    if whole[0] == "0":
        text = "0" * (len(whole) - len(text.partition(".")[0])) + text
    text = "-" * (number < 0) + (text if has_thousands else text.replace(".", sign or "."))
    return trees.string(old.value[: found.start()] + text + old.value[found.end() :], old.is_json)


def forms(old: Leaf, number: Decimal, is_terse: bool) -> Iterator[Leaf]:
    """First in the old form, and then as plainly as it can be written, if that differs."""
    yield (usual := written_like(old, number, is_terse))
    if isinstance(old.value, str):
        comma = "," in old.value and not _THOUSANDS.search(old.value)
        text = f"{number:f}".replace(".", "," if comma else ".")
        plain = trees.string(NUMBER.sub(text, old.value), old.is_json)
    else:
        plain = _json(int(number) if number == number.to_integral_value() else float(number))
    if plain.text != usual.text:
        yield plain


@functools.lru_cache(maxsize=2**14)
def _only_number(text: str) -> Decimal | None:
    found = NUMBER.findall(text) if len(text) < 100 else []
    if len(found) != 1 or len(found[0]) > MOST_DIGITS:
        return None
    return Decimal(found[0].replace(",", "" if _THOUSANDS.fullmatch(found[0]) else "."))


def _json(number: float) -> Leaf:
    return Leaf(number, repr(number))
