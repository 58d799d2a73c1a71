"""What a reader asks of a file of records, and what it gets back, whatever the format."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from fastflex_jax.errors import InputError

MAX_NESTING = 32
MAX_RECORD_CHARACTERS = 100_000
MAX_TITLE_LINES = 10


class Record(NamedTuple):
    """
    Attributes:
      line: where it starts. In a JSON document, which record it is.
      fields: by name, or None for a title line. The schema's names are in lower case.
    """

    line: int | str
    fields: Mapping[str, Any] | None


def _no_doubt(rows: Sequence[Sequence[str]]) -> str:
    return ""


@dataclasses.dataclass(frozen=True)
class Schema:
    """
    Attributes:
      layouts: the sets of fields that make a record, best first. Where a file names no fields, a
        layout is also their order.
      count_data: how many of a row's cells look like data, or None if any text may be data. Only
        a row with none can be a title, so a broken first row is reported and is not dropped.
      doubt: why these first rows of a table with no header might not all be data, or "".
      keeps_spaces: whether spaces at the ends of a cell may be part of it.
    """

    layouts: tuple[tuple[str, ...], ...]
    count_data: Callable[[Sequence[str]], int] | None = len
    optional: tuple[str, ...] = ()
    doubt: Callable[[Sequence[Sequence[str]]], str] = _no_doubt
    keeps_spaces: bool = False
    max_nesting: int = MAX_NESTING
    max_characters: int = MAX_RECORD_CHARACTERS

    def require_short(self, place: str, characters: int) -> None:
        if characters > self.max_characters:
            raise InputError(
                f"{place}: the record is over the limit of {self.max_characters:,} characters"
            )

    @functools.cached_property
    def required(self) -> frozenset[str]:
        return frozenset(name for layout in self.layouts for name in layout)

    @functools.cached_property
    def known(self) -> frozenset[str]:
        return self.required | set(self.optional)

    def name(self, spelled: object) -> str:
        """NumPy starts a header with `#`. "Worker ID" and "WorkerId" are both `worker_id`."""
        plain = str(spelled).lstrip("#").strip().lower()
        if plain.endswith("id") and plain not in self.known:
            plain = f"{plain[:-2].rstrip(' _-')}_id"
        return plain if plain in self.known else str(spelled).strip()

    def fits(self, cells: Sequence[str], columns: Sequence[str]) -> bool:
        """Whether a row has every required column, and nothing past the last column."""
        has_all = len(cells) >= len(columns) or self.required.isdisjoint(columns[len(cells) :])
        return has_all and not "".join(cells[len(columns) :]).strip()

    def missing(self, names: Collection[str]) -> list[str]:
        """The fields that the nearest layout lacks."""
        return min(([n for n in layout if n not in names] for layout in self.layouts), key=len)

    def of_width(self, width: int) -> tuple[str, ...] | None:
        return next((layout for layout in self.layouts if len(layout) == width), None)
