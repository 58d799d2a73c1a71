"""Records from JSON Lines, and from JSON documents in each form that pandas writes."""

import functools
import itertools
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from fastflex_jax.errors import InputError
from fastflex_jax.storage.schemas import (
    MAX_TITLE_LINES,
    Record,
    Schema,
)

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*"?|[\[\]{}]')
_OVER_MANY_LINES = re.compile(r"\s*[\[{]\s*\n")


def read(path: Path, text: str, lines: Iterable[str], schema: Schema) -> Iterator[Record]:
    try:
        document = loads(text)
    except json.JSONDecodeError as error:
        if _OVER_MANY_LINES.match(text):
            raise InputError(f"{path}:{error.lineno}: not valid JSON: {error.msg}") from None
        return _read_lines(path, lines, schema)
    except (ValueError, RecursionError) as error:
        if isinstance(error, InputError) and _OVER_MANY_LINES.match(text):
            raise InputError(f"{path}: {error}") from None
        return _read_lines(path, lines, schema)
    try:
        rows = list(_rows(_columns_as_rows(document, schema), schema))
    except (InputError, RecursionError) as error:
        raise InputError(f"{path}:1: {error}") from None
    places = (f" record {n}" if len(rows) > 1 else 1 for n in itertools.count(1))
    return (
        _record(path, place, row, text, schema) for place, row in zip(places, rows, strict=False)
    )


def _record(
    path: Path, place: int | str, row: Mapping[str, Any], source: str, schema: Schema
) -> Record:
    """One line may hold a whole table, so the limit is on each of its records."""
    if len(source) > schema.max_characters:
        schema.require_short(f"{path}:{place}", len(json.dumps(row, ensure_ascii=False)))
    return Record(place, row)


def _read_lines(path: Path, lines: Iterable[str], schema: Schema) -> Iterator[Record]:
    titles_left = MAX_TITLE_LINES
    for number, line in enumerate(lines, start=1):
        if not (line := line.strip()):
            continue
        if titles_left and not re.search(r'^\[|[{}]|"\s*:', line):
            titles_left -= 1
            yield Record(number, None)
            continue
        titles_left = 0
        try:
            rows = list(_rows(_parse(line, schema.max_nesting), schema))
        except InputError as error:
            raise InputError(f"{path}:{number}: {error}") from None
        yield from (_record(path, number, row, line, schema) for row in rows)


def _parse(line: str, deepest: int) -> Any:
    if line.count("[") + line.count("{") > deepest:
        steps = ((token in "[{") - (token in "]}") for token in _STRING_OR_BRACKET.findall(line))
        if max(itertools.accumulate(steps), default=0) > deepest:
            raise InputError(f"the line is nested past the limit of {deepest} levels")
    try:
        return loads(line)
    except InputError:
        raise
    except json.JSONDecodeError as error:
        raise InputError(f"not valid JSON: {error.msg} (column {error.colno})") from None
    except ValueError:
        raise InputError("not valid JSON: a number is too long") from None


def loads(text: str) -> Any:
    """`json.loads`, but it refuses what that would lose: a repeated key, or a tiny number."""
    return json.loads(text, object_pairs_hook=without_repeats, parse_float=_number)


def _number(text: str) -> float:
    number, digits = float(text), text.lower().partition("e")[0]
    if math.isinf(number) or (not number and digits.strip("-0.")):
        raise InputError(f"the number {text:.60} is out of range")
    return number


def without_repeats(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        keys = [key for key, _ in pairs]
        raise InputError(f"an object has the key {max(keys, key=keys.count)!r:.60} twice")
    return found


def _rows(value: Any, schema: Schema) -> Iterable[Mapping[str, Any]]:
    """One record, or all that a table holds."""
    if isinstance(value, dict):
        names, missing = _names(tuple(value), schema)
        if missing:
            return _rows_inside(value, schema, missing)
        return [without_repeats(list(zip(names, value.values(), strict=True)))]
    single = schema.of_width(1)
    if not isinstance(value, list):
        if single:
            return [{single[0]: value}]
    elif single or all(isinstance(item, list | dict) for item in value):
        return (row for item in value for row in _item(item, schema))
    return _item(value, schema) if isinstance(value, list) else _refuse(schema)


def _item(value: Any, schema: Schema) -> Iterable[Mapping[str, Any]]:
    if not isinstance(value, list):
        return _rows(value, schema)
    layout = schema.of_width(len(value))
    if len(value) > 1 and not schema.missing([schema.name(cell) for cell in value]):
        raise InputError("this list may be a header; write each record as an object")
    return [dict(zip(layout, value, strict=True))] if layout else _refuse(schema)


def _rows_inside(value: dict, schema: Schema, missing: list[str]) -> Iterable[Mapping[str, Any]]:
    match value:
        case {"name": name, "turns": list(turns)}:  # A `Session`, as a dict.
            return ({"session": name, **row} for row in _rows(turns, schema))
        case {"columns": list(columns), "data": list(rows)} if all(
            isinstance(row, list) and len(row) == len(columns) for row in rows
        ):
            return _rows(
                [without_repeats(list(zip(map(str, columns), row, strict=True))) for row in rows],
                schema,
            )
        case {"data": list(rows)}:
            return _rows(rows, schema)
    if value and all(map(str.isdigit, value)):  # Rows by their index.
        return _rows(list(value.values()), schema)
    raise InputError(f"the object has no {', '.join(missing)}")


def _columns_as_rows(document: Any, schema: Schema) -> Any:
    """Any other document stays as it is."""
    if not isinstance(document, dict) or _names(tuple(document), schema)[1]:
        return document
    if not all(isinstance(column, list | dict) for column in document.values()):
        return document
    columns = [dict(enumerate(c)) if isinstance(c, list) else c for c in document.values()]
    if any(column.keys() != columns[0].keys() for column in columns):
        raise InputError("its fields are all lists, but they differ in length")
    return [dict(zip(document, (c[key] for c in columns), strict=True)) for key in columns[0]]


@functools.lru_cache(maxsize=64)
def _names(keys: tuple[str, ...], schema: Schema) -> tuple[list[str], list[str]]:
    names = list(map(schema.name, keys))
    return names, schema.missing(names)


def _refuse(schema: Schema) -> Any:
    raise InputError(f"expected a JSON object with {', '.join(schema.layouts[0])}")
