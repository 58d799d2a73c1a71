"""The s-expression logs that SEMPRE wrote for SHRDLURN.

The parser is our own because errors must name their line, and because Lisp readers give `[`, `'`
and `;` meanings that they do not have here.
"""

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fastflex_jax.errors import InputError
from fastflex_jax.storage import files
from fastflex_jax.storage.schemas import MAX_NESTING, MAX_RECORD_CHARACTERS

_TOKEN = re.compile(r'[()]|"(?:[^"\\]++|\\.)*+"|(?:[^\s()"\\]++|\\.)++|\S', re.DOTALL)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)


class Entry(NamedTuple):
    """One `(example ...)`. Its target is None if the logger recorded an error in its place."""

    line: int
    state: str
    utterance: str
    target: str | None
    live_rank: int | None


@dataclasses.dataclass
class _List:
    line: int
    items: list["_List | str"] = dataclasses.field(default_factory=list)

    def is_named(self, name: str) -> bool:
        return bool(self.items) and str(self.items[0]).lower() == name.lower()

    def find(self, name: str) -> "_List | None":
        """The first list inside this one, at any depth, that starts with `name`."""
        for item in self.items:
            if isinstance(item, _List) and (
                found := item if item.is_named(name) else item.find(name)
            ):
                return found
        return None

    def text(self) -> str:
        return " ".join(item for item in self.items[1:] if isinstance(item, str))


def read_entries(path: Path) -> Iterator[Entry]:
    for example in _top_level_lists(path):
        try:
            yield _entry(example)
        except InputError as error:
            raise InputError(f"{path}:{example.line}: {error}") from None


def _entry(example: _List) -> Entry:
    def field(*names: str) -> _List:
        found: _List | None = example
        for name in names:
            found = found and found.find(name)
        if found is None:
            raise InputError(f"the example has no ({' ('.join(names)} ...{')' * len(names)}")
        return found

    if not example.is_named("example"):
        raise InputError("expected (example ...)")
    if example.find("example"):
        raise InputError("the example is never closed")
    failed = field("targetValue").find("error")
    rank = example.find("NBestInd")
    if rank and not re.fullmatch(r"-?[0-9]{1,9}", rank.text()):
        raise InputError("NBestInd is not a whole number")
    return Entry(
        example.line,
        field("context", "string").text(),
        field("utterance").text(),
        None if failed else field("targetValue", "string").text(),
        int(rank.text()) if rank else None,
    )


def _top_level_lists(path: Path) -> Iterator[_List]:
    text = files.read_text(path)
    # Any lines before the first that opens a list are a title.
    first = re.search(r"^[^\S\n]*\(", text, re.MULTILINE)
    if first is None:
        raise InputError(f"{path}:1: expected (example ...)")
    open_lists: list[_List] = []
    line, counted = 1, 0
    for match in _TOKEN.finditer(text, first.start()):
        line += text.count("\n", counted, match.start())
        counted, token = match.start(), match[0]
        if not open_lists:
            started = counted
        if counted - started > MAX_RECORD_CHARACTERS:
            break
        if token == "(":
            if len(open_lists) == MAX_NESTING:
                raise InputError(f"{path}:{line}: nested past the limit of {MAX_NESTING} levels")
            open_lists.append(_List(line))
        elif token == '"':
            raise InputError(f"{path}:{line}: a quotation mark is never closed")
        elif not open_lists:
            raise InputError(f"{path}:{line}: unexpected {token[:20]!r} outside any example")
        elif token != ")":
            open_lists[-1].items.append(_atom(token))
        elif len(open_lists) > 1:
            open_lists[-2].items.append(open_lists.pop())
        else:
            yield open_lists.pop()
    if open_lists:
        raise InputError(
            f"{path}:{open_lists[0].line}: the example is never closed "
            f"(or is over the limit of {MAX_RECORD_CHARACTERS:,} characters)"
        )


def _atom(token: str) -> str:
    def unescape(match: re.Match[str]) -> str:
        code = match[1]
        return chr(int(code[1:], 16)) if len(code) > 1 else {"n": "\n", "t": "\t"}.get(code, code)

    text = _ESCAPE.sub(unescape, token[1:-1] if token.startswith('"') else token)
    # Java escapes a character outside the basic plane as two halves.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
