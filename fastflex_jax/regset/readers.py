"""RegSet files, and files of other models' predictions."""

import collections
import dataclasses
import difflib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fastflex_jax.errors import InputError
from fastflex_jax.regset import attributes, empty_string
from fastflex_jax.regset.examples import Example, parse_label
from fastflex_jax.storage import files, tables
from fastflex_jax.storage.schemas import Schema

SUFFIXES = (".csv", ".tsv", *tables.JSON_SUFFIXES)
_MAX_LISTED = 5


class Row(NamedTuple):
    """An example, and all the fields that the file gave it."""

    example: Example
    fields: Mapping[str, Any]


def read_rows(path: Path) -> Iterator[Row]:
    """A row that contradicts its regex, or that no regex could match, is kept with a warning."""
    doubts, count = [], 0
    for line, fields in _records(path, _DATA):
        try:
            regex, string = _regex_and_string(fields)
            language = attributes.language_of(regex)
            if (answer := parse_label(label := fields["answer"])) is None:
                raise InputError(f"the answer must be True, False, 1 or 0, not {label!r:.40}")
        except InputError as error:
            raise InputError(f"{path}:{line}: {error}") from None
        if string and not string.isalnum():
            doubts.append(
                f"{line}: the string {string!r:.60} has characters that no regex can match; if a "
                "spreadsheet made it a number, format the column as text"
            )
        elif language.accepts(string) != answer:
            verb = "does not match" if answer else "matches"
            doubts.append(
                f"{line}: the label {answer} contradicts {regex}, which {verb} {string!r:.60}"
            )
        count += 1
        yield Row(Example(regex, string, answer), fields)
    if not count:
        raise InputError(f"{path}: no examples")
    for doubt in doubts[:_MAX_LISTED]:
        files.warn(f"{path}:{doubt}")
    if len(doubts) > _MAX_LISTED:
        files.warn(f"{path}: {len(doubts):,} rows in all contradict their regexes, or cannot match")


def read_examples(path: Path) -> list[Example]:
    return [row.example for row in read_rows(path)]


def find_split(folder: Path, split: str) -> Path | None:
    """The file of a split, such as `dev.jsonl` or `dev.csv`."""
    for suffixes in ((".jsonl", ".csv", ".tsv"), (".json", ".ndjson")):
        found = [path for suffix in suffixes if (path := folder / f"{split}{suffix}").is_file()]
        if len(found) > 1:
            raise InputError(f"{folder} has both {found[0].name} and {found[1].name}; remove one")
        if found:
            return found[0]
    return None


def split_file(folder: Path, split: str) -> Path:
    if not (file := find_split(folder, split)):
        raise InputError(f"{folder}: no {split}.jsonl, {split}.csv or {split}.tsv")
    return file


def contradicts(example: Example) -> bool:
    return attributes.language_of(example.regex).accepts(example.string) != example.answer


def read_predictions(path: Path, examples: Sequence[Example]) -> list[str]:
    """A model's output for each of `examples`.

    The file has one output a line, or records with a `prediction`. Records that name their regex
    and string may come in any order.
    """
    text = files.read_text(path)
    if not (schema := _schema_of_predictions(text, examples)):
        lines = [re.sub(r'^"([^"]*)"$', r"\1", s) for s in text.removesuffix("\n").split("\n")]
        while len(lines) > len(examples) and not lines[-1].strip():
            lines.pop()
        has_header = len(lines) == len(examples) + 1 and lines[0] == "0"
        if has_header:
            files.warn(f"{path}:1: skipped as the name that pandas gives a column")
        return _one_each(path, lines[has_header:], examples)
    found = list(_records(path, schema, text))
    values = [fields["prediction"] for _, fields in found]
    outputs = [value if isinstance(value, str) else json.dumps(value) for value in values]
    _one_each(path, outputs, examples)
    if all(fields.get("context") is fields.get("regex") is None for _, fields in found):
        return outputs
    waiting = collections.defaultdict[tuple[str, str], collections.deque](collections.deque)
    for index, example in enumerate(examples):
        waiting[example.regex, example.string].append(index)
    ordered = outputs.copy()
    for (line, fields), output in zip(found, outputs, strict=True):
        try:
            if not (places := waiting[key := _regex_and_string(fields)]):
                raise InputError(f"the data has no row, or no further row, for {' '.join(key)!r}")
        except InputError as error:
            raise InputError(f"{path}:{line}: {error}") from None
        ordered[places.popleft()] = output
    return ordered


def _schema_of_predictions(text: str, examples: Sequence[Example]) -> Schema | None:
    """None if each line is one output, which may be any text."""
    start = text[:4096].lstrip()
    is_named = re.search(r"""(^#?|[",;\t])\s*prediction\s*($|[",;\t])""", start, re.I | re.M)
    if is_named or re.match(r'{|\[\s*(["\[{\d]|true|false)', start):
        return _PREDICTIONS
    known = {text for example in examples for text in (example.regex, example.context.strip())}
    rows = [re.split(r'"?\s*[,;\t]\s*"?', line.strip('" ')) for line in start.split("\n")[:3]]
    if any(
        len(row) > 1 and not known.isdisjoint(map(empty_string.standard, row[:-1])) for row in rows
    ):
        return _PREDICTIONS
    if all(len(row) > 1 and (row[0].isdigit() or not row[0]) for row in rows if row != [""]):
        return dataclasses.replace(_PREDICTIONS, layouts=(("prediction",),), count_data=len)
    return None


def _one_each(path: Path, outputs: list[str], examples: Sequence[Example]) -> list[str]:
    if len(outputs) != len(examples):
        raise InputError(f"{path}: {len(outputs):,} predictions for {len(examples):,} rows of data")
    return outputs


def _records(path: Path, schema: Schema, text: str | None = None) -> Iterator[tuple[Any, Any]]:
    for line, fields in tables.read_records(path, schema, text):
        if fields is None:
            files.warn(f"{path}:{line}: skipped as a title")
        else:
            yield line, fields


def _count_data(cells: Sequence[str]) -> int:
    """Labels and regexes count. So does a full row with a misspelled label, or a likely string."""
    count = sum(
        parse_label(cell) is not None or bool(re.fullmatch(r"[ab]+|\S*[*|(]\S*", cell))
        for cell in cells
    )
    if count or len(cells) < 3:
        return count
    regex, string, label = cells[-3:]
    is_label = difflib.get_close_matches(
        label.lower(), ["true", "false", "yes", "no", "t", "f"], 1, 0.7
    )
    return bool(is_label or (regex.isalnum() and string and set(string) <= set(regex)))


def _regex_and_string(fields: Mapping[str, Any]) -> tuple[str, str]:
    context, regex, string = fields.get("context"), fields.get("regex"), fields.get("string")
    if isinstance(context, str) and (regex in (None, "") or string is None):
        regex, string, *_ = *context.split(maxsplit=1), "", ""
    elif string is None and "string" in fields:  # pandas reads an empty cell as a missing value.
        string = ""
    if not (isinstance(regex, str) and isinstance(string, str)):
        raise InputError('expected a context such as "a*b aab", or a regex and a string, as text')
    regex, string = empty_string.standard(regex.strip()), empty_string.standard(string.strip())
    if not string.isprintable() or " " in string:
        raise InputError(f"the string {string!r:.60} holds a space or an invisible character")
    return regex, string.replace(empty_string.SIGN, "")


_DATA = Schema((("regex", "string", "answer"), ("context", "answer")), _count_data)
_PREDICTIONS = Schema(
    (("regex", "string", "prediction"), ("context", "prediction"), ("prediction",)), _count_data
)
