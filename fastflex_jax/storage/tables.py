"""Records with named fields, from CSV, TSV, JSON and JSON Lines files as people save them."""

import collections
import csv
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from fastflex_jax import phases
from fastflex_jax.errors import InputError
from fastflex_jax.storage import files, json_tables
from fastflex_jax.storage.schemas import MAX_LINE_CHARACTERS, MAX_TITLE_LINES, Record, Schema

JSON_SUFFIXES = (".jsonl", ".json", ".ndjson")
_SEPARATORS = {"\t": "tabs", ",": "commas", ";": "semicolons"}
_STARTS_AS_JSON = re.compile(r"""\s*({|\[\s*([{"\d]|true|false))""")
_SAMPLE = 3 * MAX_TITLE_LINES

Row = tuple[int, list[str]]


def read_records(path: Path, schema: Schema, text: str | None = None) -> Iterator[Record]:
    """Each has all the fields of one of the schema's layouts. `text` is the file's, if known."""
    text = text or files.read_text(path)
    lines = text.split("\n")  # Only a line feed ends a line: text may hold other separators.
    if path.suffix.lower() in JSON_SUFFIXES or _STARTS_AS_JSON.match(text):
        records = json_tables.read(path, text, _within_limit(path, lines), schema)
    else:
        records = _read_table(path, list(_within_limit(path, lines)), schema)
    return iter(phases.track(records, f"reading {path.name}", len(lines)))


def _within_limit(path: Path, lines: Sequence[str]) -> Iterator[str]:
    for number, line in enumerate(lines, start=1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise InputError(
                f"{path}:{number}: the line is over the limit of {MAX_LINE_CHARACTERS:,} characters"
            )
        yield line + "\n"


def _read_table(path: Path, lines: Sequence[str], schema: Schema) -> Iterator[Record]:
    def sample(delimiter: str) -> list[list[str]]:
        rows = _rows(path, lines, delimiter, schema, lenient=True)
        return [cells for _, cells in itertools.islice(rows, _SAMPLE)]

    samples = {d: sample(d) for d in (",;\t" if path.suffix.lower() == ".csv" else "\t,;")}
    delimiter = max(samples, key=lambda each: _evidence(samples[each], schema))
    columns = _unnamed_columns(samples[delimiter], schema)
    width, started, has_header = len(columns), False, False
    for count, (number, cells) in enumerate(_rows(path, lines, delimiter, schema)):
        # Files that were joined have a header in the middle too.
        could_be_header = not started or not schema.required.isdisjoint(map(schema.name, cells))
        names = list(map(schema.name, cells)) if could_be_header else []
        if names and not schema.missing(names):
            if repeated := [name for name in schema.required if names.count(name) > 1]:
                raise InputError(f"{path}:{number}: two columns are named {min(repeated)}")
            columns = [*[""] * _lacks_a_name_for_the_index(samples[delimiter][count:]), *names]
            width = 1 + max(n for n, name in enumerate(columns) if name in schema.required)
            started = has_header = True
        elif not started and _numbers_its_columns(cells):
            yield Record(number, None)
        elif started or count >= MAX_TITLE_LINES or schema.count_data(cells):
            started = True
            has_no_index = not (has_header or columns[0] or cells[0].isdigit())
            if len(cells) < width or any(cells[len(columns) :]) or has_no_index:
                raise InputError(
                    f"{path}:{number}: expected {len(columns)} fields "
                    f"({', '.join(name or 'an index' for name in columns):.200}) separated by "
                    f"{_SEPARATORS[delimiter]}, found {len(cells)}"
                )
            named = enumerate(zip(columns, cells, strict=False))
            fields = {name or f"column {n + 1}": c for n, (name, c) in named if name or (n and c)}
            yield Record(number, fields)
        elif len(cells) > 1 and not schema.required.isdisjoint(names):
            missing = ", ".join(schema.missing(names))
            raise InputError(f"{path}:{number}: the header has no column named {missing}")
        else:
            yield Record(number, None)


def _evidence(rows: Sequence[list[str]], schema: Schema) -> tuple[int, int]:
    """How well a delimiter does: the field names that it finds, and then the cells of data."""
    names = max((len({*map(schema.name, row)} & schema.required) for row in rows), default=0)
    has_header = any(not schema.missing([*map(schema.name, row)]) for row in rows)
    width = len(_unnamed_columns(rows, schema))
    fitting = (row for row in rows if len(row) >= width and not any(row[width:]))
    return names * (names > 1 or has_header), sum(map(schema.count_data, fitting))


def _unnamed_columns(rows: Sequence[list[str]], schema: Schema) -> list[str]:
    """The layout that rows have, after any index. An index has an empty name."""
    data = [row for row in rows if schema.count_data(row) and not _numbers_its_columns(row)]
    widths = collections.Counter(map(_width, data))
    width = max(widths, key=widths.__getitem__, default=0)
    if layout := schema.of_width(width):
        return list(layout)
    layout = schema.of_width(width - 1)
    return ["", *layout] if layout and _start_with_an_index(data) else list(schema.layouts[0])


def _lacks_a_name_for_the_index(rows: Sequence[list[str]]) -> bool:
    """Whether rows are one cell wider than their header, as R writes them."""
    header, *data = rows or [[]]
    return _start_with_an_index(data) and all(_width(row) == len(header) + 1 for row in data)


def _start_with_an_index(rows: Sequence[list[str]]) -> bool:
    return 0 < len({row[0] for row in rows if row[0].isdigit()}) == len(rows)


def _numbers_its_columns(cells: list[str]) -> bool:
    """pandas names columns 0, 1, 2 if it was given no names."""
    named = cells[not cells[0] :]
    return len(cells) > 1 and named == [str(n) for n in range(len(named))] and cells != ["0", "1"]


def _width(cells: list[str]) -> int:
    return max((n for n, cell in enumerate(cells, start=1) if cell), default=0)


def _rows(
    path: Path, lines: Sequence[str], delimiter: str, schema: Schema, lenient: bool = False
) -> Iterator[Row]:
    """Rows that are not blank, with their first line's number, and their cells stripped.

    The paper's tab-separated files quote nothing, so there a stray quotation mark is text.
    """
    parse = functools.partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
    spaces_after_quote = re.compile(rf'"[^\S{delimiter}\n]+(?=[{delimiter}\n])')
    start, offset, reader = 0, 0, parse(lines)
    while start < len(lines):
        try:
            row = next(reader)
            end = offset + reader.line_num
            if '"' in lines[start]:
                list(parse((spaces_after_quote.sub('"', s) for s in lines[start:end]), strict=True))
            if end > start + 1 and any(_holds_rows(cell, delimiter, schema) for cell in row):
                raise csv.Error("the cell would swallow the rows after it")
        except csv.Error as error:
            if delimiter != "\t" and not lenient:
                raise InputError(
                    f"{path}:{start + 1}: a quotation mark is unclosed, or text follows it "
                    f"({error}); put the whole cell in quotation marks, and double those inside it"
                ) from None
            row = list(map(_unquoted, next(parse([lines[start]], quoting=csv.QUOTE_NONE))))
            offset = end = start + 1
            reader = parse(map(lines.__getitem__, range(end, len(lines))))
        cells = [cell.strip() for cell in row]
        if any(cells) or (schema.of_width(1) and lines[start].strip() == '""'):
            yield start + 1, cells
        start = end


def _holds_rows(cell: str, delimiter: str, schema: Schema) -> bool:
    """Whether a cell of several lines looks like rows that two stray quotation marks joined."""
    if cell.startswith("["):  # A list, printed over several lines.
        return False
    pieces = [piece.strip() for piece in re.split(f"[{delimiter}\n]", cell)]
    narrowest = min(map(len, schema.layouts))
    return (
        "\n" in cell
        and cell.count(delimiter) >= max(narrowest - 1, 1)
        and schema.count_data(pieces) > 1
    )


def _unquoted(cell: str) -> str:
    try:
        return next(csv.reader([cell.strip()], delimiter="\t", strict=True))[0]
    except (csv.Error, IndexError):
        return cell
