"""Records with named fields, from CSV, TSV and JSON files as people save them.

A table is read by three rules, and by those of `rows.py` for quotation marks.

1. A header is a row that has the schema's names. It shows the separator, and all above it is title.
2. With no header, the extension names the separator: `.csv` allows commas or semicolons. Rows are
   read in the schema's order, unless they could as well be read in another way.
3. Spaces around cells are dropped if they cannot matter, or if the header has them too.
"""

import collections
import contextlib
import csv
import functools
import io
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from fastflex_jax.errors import InputError
from fastflex_jax.storage import files, json_tables
from fastflex_jax.storage.rows import QUOTED, Splitter
from fastflex_jax.storage.schemas import MAX_TITLE_LINES, Record, Schema
from fastflex_jax.system import phases

JSON_SUFFIXES = (".jsonl", ".json", ".ndjson")
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "vertical bars"}
_SAMPLE = 3 * MAX_TITLE_LINES


def read_records(path: Path, schema: Schema, text: str | None = None) -> Iterator[Record]:
    """Each has all the fields of one of the schema's layouts. `text` is the file's, if known."""
    text = text or files.read_text(path, mixed_endings=True)
    lines = io.StringIO(text, newline="").readlines()
    if path.suffix.lower() in JSON_SUFFIXES or _starts_with_json(text):
        records = json_tables.read(path, text, lines, schema)
    else:
        records = _read_table(path, lines, schema)
    return iter(phases.track(records, f"reading {path.name}", len(lines)))


def has_header(path: Path, text: str, schema: Schema) -> bool:
    return _header(_top(io.StringIO(text, newline="")), _separators(path), schema) is not None


def _starts_with_json(text: str) -> bool:
    """Whether a whole object or list comes first, with nothing after it on its line."""
    try:
        value, end = json.JSONDecoder().raw_decode(text := text.lstrip())
    except (ValueError, RecursionError):
        return False
    return isinstance(value, dict | list) and bool(re.match(r" *([\r\n]|$)", text[end:]))


def _read_table(path: Path, lines: Sequence[str], schema: Schema) -> Iterator[Record]:
    longest = max(range(len(lines)), key=lambda index: len(lines[index]))
    schema.require_short(f"{path}:{longest + 1}", len(lines[longest]))
    top, separators = _top(lines), _separators(path)
    if header := _header(top, separators, schema):
        place, separator = header
        titles, (start, written) = top[:place], top[place]
        columns, shown = list(map(schema.name, _cells(written, separator))), [written]
    else:
        separator = _likeliest_separator(path, top, separators, schema)
        is_title = functools.partial(_is_title, path, separator, schema)
        titles = list(itertools.takewhile(is_title, top[:MAX_TITLE_LINES]))
        start, shown = titles[-1][0] if titles else 0, [line for _, line in top[len(titles) :]]
        columns = _unnamed_columns(_sample(shown, separator), schema)
    yield from (Record(number, None) for number, _ in titles)
    strips = not schema.keeps_spaces or all(_is_spaced(line, separator) for line in shown)
    rows = Splitter(separator, columns, schema, strips).rows(path, lines, start)
    first = [cells for _, cells in rows[:_SAMPLE]]
    if header:
        index = [""] * _lacks_a_name_for_the_index(first, columns, schema)
        rows.insert(0, (start, index + columns))
    elif first and (doubt := schema.doubt(first)):
        raise InputError(f"{path}:{rows[0][0]}: {doubt}; {_add_a_header(schema)}")
    # Some programs end every row with a separator. In only some rows, it may be part of a cell.
    widths = [len(cells) for _, cells in rows if not any(map(str.strip, cells[-1:]))]
    fewest = max(len(rows) - bool(header), 1 if schema.count_data else 2)
    all_end_empty = len(set(widths)) == 1 and len(widths) >= fewest
    for number, cells in rows:
        is_too_wide = len(cells) > len(columns) and not all_end_empty
        if not schema.missing(names := list(map(schema.name, cells))):
            if repeated := [name for name in schema.known if names.count(name) > 1]:
                raise InputError(f"{path}:{number}: two columns are named {min(repeated)}")
            if number > start and not schema.count_data:
                raise InputError(f"{path}:{number}: this row may be a second header; remove it")
            columns = names  # Files that were joined have a header in the middle too.
        elif (
            schema.fits(cells, columns)
            and not is_too_wide
            and (header or columns[0] or cells[0].isdigit())
        ):
            named = enumerate(zip(columns, cells, strict=False))
            fields = {name or f"column {n + 1}": c for n, (name, c) in named if name or (n and c)}
            yield Record(number, fields)
        else:
            advice = "" if header else f"; for other columns, {_add_a_header(schema)}"
            raise InputError(
                f"{path}:{number}: expected {len(columns)} fields "
                f"({', '.join(name or 'an index' for name in columns):.200}) separated by "
                f"{_SEPARATORS[separator]}, found {len(cells)}{advice}"
            )


def _is_spaced(line: str, separator: str) -> bool:
    edge = f"(^|{re.escape(separator)}|[\r\n]|$)"
    return bool(re.search(f"{edge} | {edge}", re.sub(QUOTED, "x", line)))


def _top(lines: Iterator[str] | Sequence[str]) -> list[tuple[int, str]]:
    """The first lines that hold more than separators, with their numbers."""
    filled = (pair for pair in enumerate(lines, 1) if pair[1].strip(",;\t\r\n "))
    return list(itertools.islice(filled, _SAMPLE))


def _separators(path: Path) -> str:
    return ",;\t|" if path.suffix.lower() == ".csv" else "\t,;|"


def _sample(lines: Sequence[str], separator: str) -> list[list[str]]:
    """A first look at some lines, which forgives any quoting."""
    with contextlib.suppress(csv.Error):
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        return [[cell.strip() for cell in row] for row in rows]
    return []


def _cells(line: str, separator: str) -> list[str]:
    return _sample([line], separator)[0]


def _header(
    top: Sequence[tuple[int, str]], separators: str, schema: Schema
) -> tuple[int, str] | None:
    """Its place in `top`, and its separator."""
    for place, (_, line) in enumerate(top[: MAX_TITLE_LINES + 1]):
        readings = {separator: _cells(line, separator) for separator in separators}
        named = [s for s, row in readings.items() if not schema.missing([*map(schema.name, row)])]
        if named and len(readings[named[0]]) == 1 and schema.count_data:
            # One name shows no separator, and the cells below may hold commas.
            below = [_cells(each, named[0]) for _, each in top[place + 1 :]]
            return place, named[0] if all(len(row) == 1 for row in below) else "\t"
        if named:
            return place, named[0]
        if schema.count_data and any(schema.count_data(row) > 1 for row in readings.values()):
            return None
    return None


def _likeliest_separator(
    path: Path, top: Sequence[tuple[int, str]], separators: str, schema: Schema
) -> str:
    def evidence(separator: str) -> tuple[int, int]:
        rows = _sample([line for _, line in top], separator)
        width = len(_unnamed_columns(rows, schema))
        fitting = [row for row in rows if len(row) >= width and not any(row[width:])]
        count = schema.count_data or bool
        return sum(map(count, fitting)), sum(len(row) > 1 for row in rows) * (not fitting)

    if separators[0] == "\t" and any("\t" in line for _, line in top):
        return "\t"
    best, second = sorted(separators[:3], key=evidence, reverse=True)[:2]
    if not schema.count_data and evidence(best)[0] == evidence(second)[0] > 0:
        raise InputError(
            f"{path}:{top[0][0]}: its rows could be split at {_SEPARATORS[best]} or at "
            f"{_SEPARATORS[second]}; {_add_a_header(schema)}"
        )
    return best


def _is_title(path: Path, separator: str, schema: Schema, numbered: tuple[int, str]) -> bool:
    """In a file with no header. A broken first row must be reported, and not dropped."""
    number, line = numbered
    cells = _cells(line, separator)
    is_data = schema.count_data(cells) if schema.count_data else sum(map(bool, cells)) > 1
    names = list(map(schema.name, cells))
    if (
        len(cells) > 1
        and not schema.required.isdisjoint(names)
        and not (is_data and schema.count_data)
    ):
        raise InputError(
            f"{path}:{number}: the header has no column named {', '.join(schema.missing(names))}; "
            f"it has {', '.join(cells):.200}"
        )
    if schema.count_data:
        return not is_data or _numbers_its_columns(cells)
    return not is_data and not line.count('"') % 2


def _unnamed_columns(rows: Sequence[list[str]], schema: Schema) -> list[str]:
    """The layout that rows have. Where data can be recognised, an index may come first."""
    if not schema.count_data:
        return list(schema.layouts[0])
    data = [row for row in rows if schema.count_data(row) and not _numbers_its_columns(row)]
    widths = collections.Counter(
        max(n for n, c in enumerate(row, 1) if c or n == 1) for row in data
    )
    width = max(widths, key=widths.__getitem__, default=0)
    if layout := schema.of_width(width):
        return list(layout)
    layout = schema.of_width(width - 1)
    return ["", *layout] if layout and _start_with_an_index(data) else list(schema.layouts[0])


def _lacks_a_name_for_the_index(
    rows: Sequence[list[str]], columns: list[str], schema: Schema
) -> bool:
    """R writes rows that are one cell wider than their header. One such row may be a mistake."""
    is_wider = all(len(row) == len(columns) + 1 for row in rows) and any(row[-1] for row in rows)
    return is_wider and _start_with_an_index(rows) and bool(schema.count_data or len(rows) > 2)


def _start_with_an_index(rows: Sequence[list[str]]) -> bool:
    return 0 < len({row[0] for row in rows if row[0].isdigit()}) == len(rows)


def _numbers_its_columns(cells: list[str]) -> bool:
    """pandas names columns 0, 1, 2 if it was given no names."""
    named = cells[not cells[0] :]
    return len(cells) > 1 and named == [str(n) for n in range(len(named))] and cells != ["0", "1"]


def _add_a_header(schema: Schema) -> str:
    return f"start the file with a header that names {', '.join(schema.layouts[0])}"
