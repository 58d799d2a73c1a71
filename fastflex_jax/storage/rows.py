"""A table's lines as rows of cells.

Quotation marks mean one thing throughout a file. In CSV they always quote. Between tabs they quote
if a CSV writer could have written the whole file, and otherwise they are text.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from fastflex_jax.errors import InputError
from fastflex_jax.storage.schemas import Schema

QUOTED = r'"(?:[^"]|"")*"'
# The number of a row's first line, and its cells.
Row = tuple[int, list[str]]
csv.field_size_limit(2**30)  # A schema limits the whole record.


class Splitter(NamedTuple):
    """If it `strips`, spaces around cells are dropped. Those inside quotation marks never are."""

    separator: str
    columns: list[str]
    schema: Schema
    strips: bool

    def rows(self, path: Path, lines: Sequence[str], start: int) -> list[Row]:
        """The rows after line `start` that are not blank."""
        lines, has_tabs = lines[start:], self.separator == "\t"
        try:
            quoted = self._filled(self._quoted(lines), start)
        except _BadQuotesError as error:
            if has_tabs and (self.schema.count_data or not error.is_ambiguous):
                return self._filled(self._literal(lines), start)
            raise InputError(
                f"{path}:{start + error.line}: a quotation mark is unclosed, or text follows it "
                f"({error}); put the whole cell in quotation marks, and double those inside it"
            ) from None
        if has_tabs and any('"' in line for line in lines):
            literal = self._filled(self._literal(lines), start)
            are_alike = [len(row) for _, row in literal] == [len(row) for _, row in quoted]
            is_quoted = _could_be_written(literal) if are_alike else self._fit(quoted)
            return quoted if is_quoted or not self._fit(literal) else literal
        return quoted

    def _quoted(self, lines: Sequence[str]) -> Iterator[Row]:
        text, separator = "".join(lines), self.separator
        if self.strips:
            space, edge = rf"[^\S{separator}\r\n]", rf"{re.escape(separator)}\r\n"
            cell = rf"(?<![^{edge}]){space}*({QUOTED}(?={space}*(?![^{edge}]))|[^{edge}]*){space}*"
            text = re.sub(cell, lambda found: found[1].rstrip(), text)
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True)
        done = 0
        try:
            for row in reader:
                spanned = [line for line in lines[done : reader.line_num] if line.strip()]
                if len(spanned) > 1 < len(row) and {*map(self._width, spanned)} == {len(row)}:
                    raise _BadQuotesError("the cell would swallow whole rows", done + 1, True)
                yield done + 1, row
                done = reader.line_num
        except csv.Error as error:
            raise _BadQuotesError(str(error), done + 1, False) from None

    def _width(self, line: str) -> int:
        """Its cells, if a quotation mark that it does not close is text."""
        edge = re.escape(self.separator)
        return 1 + re.sub(rf"(?<![^{edge}]){QUOTED}(?![^{edge}\r\n])", "", line).count(
            self.separator
        )

    def _literal(self, lines: Sequence[str]) -> Iterator[Row]:
        for number, line in enumerate(lines, start=1):
            cells = line.rstrip("\r\n").split(self.separator) if line.strip() else []
            yield number, [cell.strip() for cell in cells] if self.strips else cells

    def _filled(self, rows: Iterable[Row], start: int) -> list[Row]:
        """In a table of one column, `""` is a row with an empty cell."""
        empty = [""] if len(self.columns) == 1 else None
        return [(start + n, row) for n, row in rows if "".join(row).strip() or row == empty]

    def _fit(self, rows: Sequence[Row]) -> bool:
        return all(self.schema.fits(row, self.columns) for _, row in rows)


class _BadQuotesError(Exception):
    def __init__(self, cause: str, line: int, is_ambiguous: bool) -> None:
        super().__init__(cause)
        self.line, self.is_ambiguous = line, is_ambiguous


def _could_be_written(rows: Sequence[Row]) -> bool:
    """A CSV writer quotes cells with quotation marks, and all other text or only what needs it."""
    cells = [cell for _, row in rows for cell in row if cell]
    quoted = [cell[1:-1] for cell in cells if re.fullmatch(QUOTED, cell)]
    bare = [cell for cell in cells if not re.fullmatch(QUOTED, cell)]
    quotes_all_text = all(re.fullmatch(r"[-\d.e]+|True|False", cell) for cell in bare)
    quotes_awkward_text = all(re.search(r'[",;]|^\s|\s$|^$', cell) for cell in quoted)
    return not any('"' in cell for cell in bare) and (quotes_all_text or quotes_awkward_text)
