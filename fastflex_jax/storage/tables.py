"""Records with named fields, from CSV, TSV and JSON Lines files as people save them."""

import csv
import functools
import io
import itertools
import json
import re
import types
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fastflex_jax.errors import InputError
from fastflex_jax.storage import files

MAX_NESTING = 32
MAX_LINE_CHARACTERS = 100_000
_MAX_TITLE_LINES = 10
_JSON_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*"?|[\[\]{}]')


class Record(NamedTuple):
    """
    Attributes:
      values: those of the fields asked for, or, for a title line, None.
      named: every field that has a name, as the file spells it.
    """

    line: int
    values: tuple[Any, ...] | None
    named: Mapping[str, Any] = types.MappingProxyType({})


def read_json_lines(path: Path, fields: Sequence[str]) -> Iterator[Record]:
    """One JSON object a line. Keys match in any letter case, and other keys are ignored."""
    started = False
    for count, (number, line) in enumerate(_lines(path, files.read_text(path))):
        is_title = not re.search(r'^\s*\[|[{}]|"\s*:', line)
        if is_title and not started and count < _MAX_TITLE_LINES:
            yield Record(number, None)
            continue
        started = True
        try:
            yield Record(number, *_json_values(line, fields))
        except InputError as error:
            raise InputError(f"{path}:{number}: {error}") from None


def read_table(
    path: Path, fields: Sequence[str], is_data: Callable[[str], bool]
) -> Iterator[Record]:
    """Rows split by tabs, commas or semicolons, in the order of `fields` unless a header differs.

    Args:
      is_data: whether a cell looks like data. Leading rows with no such cell are titles, so a
        broken first row is reported and is not taken for one.
    """
    text = files.read_text(path)
    delimiter = _delimiter(path, text, fields, is_data)
    columns, header, started = list(range(len(fields))), list(fields), False
    for count, (number, cells) in enumerate(_rows(path, text, delimiter)):
        names = [cell.lower() for cell in cells]
        has_data = any(map(is_data, cells))
        if set(fields) <= set(names):
            if repeated := [field for field in fields if names.count(field) > 1]:
                raise InputError(f"{path}:{number}: two columns are named {repeated[0]}")
            columns, header, started = [names.index(field) for field in fields], cells, True
        elif started or has_data or count >= _MAX_TITLE_LINES:
            started = True
            if len(cells) <= max(columns) or any(cells[len(header) :]):
                separator = {"\t": "tabs", ",": "commas", ";": "semicolons"}[delimiter]
                raise InputError(
                    f"{path}:{number}: expected {len(header)} fields ({', '.join(fields)}) "
                    f"separated by {separator}, found {len(cells)}"
                )
            named = {name: cell for name, cell in zip(header, cells, strict=False) if name}
            yield Record(number, tuple(cells[column] for column in columns), named)
        elif len(cells) > 1 and set(fields) & set(names):
            missing = ", ".join(field for field in fields if field not in names)
            raise InputError(f"{path}:{number}: the header has no column named {missing}")
        else:
            yield Record(number, None)


def _lines(path: Path, text: str) -> Iterator[tuple[int, str]]:
    """Lines that are not blank. Only a line feed ends one: text may hold other separators."""
    for number, line in enumerate(io.StringIO(text), start=1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise InputError(
                f"{path}:{number}: the line is over the limit of {MAX_LINE_CHARACTERS:,} characters"
            )
        if line.strip():
            yield number, line.rstrip("\n")


def _json_values(line: str, fields: Sequence[str]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    steps = ((token in "[{") - (token in "]}") for token in _JSON_STRING_OR_BRACKET.findall(line))
    if max(itertools.accumulate(steps), default=0) > MAX_NESTING:
        raise InputError(f"the line is nested past the limit of {MAX_NESTING} levels")
    try:
        record = json.loads(line.strip())
    except json.JSONDecodeError as error:
        raise InputError(f"not valid JSON: {error.msg} (column {error.colno})") from None
    except ValueError:
        raise InputError("not valid JSON: a number is too long") from None
    if not isinstance(record, dict):
        raise InputError(f"expected a JSON object with {', '.join(fields)}")
    named = {key.strip().lower(): value for key, value in record.items()}
    if missing := [field for field in fields if field not in named]:
        raise InputError(f"the object has no {', '.join(missing)}")
    return tuple(named[field] for field in fields), record


def _delimiter(path: Path, text: str, fields: Sequence[str], is_data: Callable[[str], bool]) -> str:
    """The delimiter that finds the most field names, or else data cells, in the first rows."""

    def evidence(delimiter: str) -> tuple[int, int]:
        names = cells = 0
        try:
            for _, row in itertools.islice(_rows(path, text, delimiter), 2 * _MAX_TITLE_LINES):
                names = max(names, len({cell.lower() for cell in row} & set(fields)))
                if len(row) >= len(fields) and not any(row[len(fields) :]):
                    cells += sum(map(is_data, row))
        except InputError:
            pass  # If this delimiter wins, reading with it reports the line.
        return names if names > 1 else 0, cells

    return max(",;\t" if path.suffix.lower() == ".csv" else "\t,;", key=evidence)


def _rows(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Rows that are not blank, with their first line's number, and their cells stripped."""
    if delimiter == "\t":
        # The paper's files quote nothing, so a lone quotation mark is part of the text.
        rows = ((n, map(_unquoted, line.split("\t"))) for n, line in _lines(path, text))
    else:
        rows = _quoted_rows(path, text, delimiter)  # type: ignore[assignment]
    for number, row in rows:
        if any(cells := [cell.strip() for cell in row]):
            yield number, cells


def _quoted_rows(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    parse = functools.partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
    lines = io.StringIO(text).readlines()
    reader = parse(lines)
    number = 1
    try:
        for row in reader:
            if reader.line_num > number:
                # An unclosed quotation mark would swallow the next row without a word.
                list(
                    parse(
                        [f"{s.rstrip()}\n" for s in lines[number - 1 : reader.line_num]],
                        strict=True,
                    )
                )
            yield number, row
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}:{number}: a quotation mark is unclosed, or a cell too long ({error})"
        ) from None


def _unquoted(cell: str) -> str:
    quoted = re.fullmatch(r'"((?:[^"]|"")*)"', cell.strip())
    return quoted[1].replace('""', '"') if quoted else cell
