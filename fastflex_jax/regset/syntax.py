"""Regexes of letters, star, union and concatenation, as trees.

The tree is ours because sub-expressions and the columns of errors need one.

>>> regex = parse("((a)|bba)*")
>>> regex.text, regex.operators
('(a|bba)*', 4)
>>> sorted(sub_expressions(regex), key=lambda text: (len(text), text))
['a', 'b', 'ba', 'bb', 'bba', 'a|bba', '(a|bba)*']
"""

import enum
import itertools
from typing import NamedTuple, NoReturn

from fastflex_jax.errors import InputError
from fastflex_jax.regset import empty_string

MAX_CHARACTERS = 200
MAX_DEPTH = 30


class Kind(enum.IntEnum):
    """In the order of how tightly they bind."""

    UNION = 0
    CONCATENATION = 1
    STAR = 2
    LETTER = 3


class Regex(NamedTuple):
    """A node. Its `text` has no needless brackets, and no part of a union is itself a union."""

    kind: Kind
    parts: tuple["Regex", ...]
    text: str

    @property
    def operators(self) -> int:
        return count_operators(self.text)


def count_operators(text: str) -> int:
    """Stars, unions and concatenations. Each of the last two joins one more letter."""
    return text.count("*") + sum(map(str.isalnum, text)) - 1


def letter(character: str) -> Regex:
    return Regex(Kind.LETTER, (), character)


def star(part: Regex) -> Regex:
    # Python's `re` refuses `a**`, so a star under a star keeps its brackets.
    return Regex(Kind.STAR, (part,), _operand(part, Kind.LETTER) + "*")


def join(kind: Kind, *parts: Regex) -> Regex:
    """The union or concatenation of `parts`."""
    if len(parts) == 1:
        return parts[0]
    flat = tuple(each for part in parts for each in (part.parts if part.kind == kind else [part]))
    separator = "|" if kind == Kind.UNION else ""
    return Regex(kind, flat, separator.join(_operand(part, kind) for part in flat))


def sub_expressions(regex: Regex) -> set[str]:
    """The regex, its parts, and every run of neighbouring parts of a union or concatenation."""
    spans = itertools.combinations(range(len(regex.parts) + 1), 2)
    runs = {join(regex.kind, *regex.parts[start:end]).text for start, end in spans}
    return {regex.text}.union(runs, *map(sub_expressions, regex.parts))


def parse(text: str) -> Regex:
    """Letters are any alphanumeric characters but `ε`. An error names its column, from 1."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(
            f"the regex has {len(text):,} characters, over the limit of {MAX_CHARACTERS}"
        )
    parser = _Parser(empty_string.standard(text))
    regex = parser.union(depth=0)
    if parser.next:
        parser.fail("this bracket closes nothing")
    return regex


def _operand(part: Regex, context: Kind) -> str:
    return f"({part.text})" if part.kind < context else part.text


class _Parser:
    def __init__(self, text: str) -> None:
        self._text, self._at = text, 0

    @property
    def next(self) -> str:
        return self._text[self._at : self._at + 1]

    def fail(self, cause: str) -> NoReturn:
        raise InputError(f"regex {self._text!r}, column {self._at + 1}: {cause}")

    def union(self, depth: int) -> Regex:
        parts = [self._concatenation(depth)]
        while self._take("|"):
            parts.append(self._concatenation(depth))
        return join(Kind.UNION, *parts)

    def _concatenation(self, depth: int) -> Regex:
        parts = [self._starred(depth)]
        while self.next not in ("", "|", ")"):
            parts.append(self._starred(depth))
        return join(Kind.CONCATENATION, *parts)

    def _starred(self, depth: int) -> Regex:
        regex = self._atom(depth)
        while self._take("*"):
            regex = star(regex)
        return regex

    def _atom(self, depth: int) -> Regex:
        start, character = self._at, self.next
        if self._text.startswith("()", start):
            self._at += 2
            return letter(empty_string.SIGN)
        if character.isalnum():
            self._at += 1
            return letter(character)
        if character in ("", "*", "|", ")"):
            found = repr(character) if character else "the end"
            self.fail(f"expected a letter or an opening bracket, found {found}")
        if character != "(":
            self.fail(f"{character!r} is not supported; use letters, digits, *, | and brackets")
        if depth == MAX_DEPTH:
            self.fail(f"brackets are nested past the limit of {MAX_DEPTH} levels")
        self._at += 1
        regex = self.union(depth + 1)
        if not self._take(")"):
            self._at = start
            self.fail("this bracket is never closed")
        return regex

    def _take(self, character: str) -> bool:
        found = self.next == character
        self._at += found
        return found
