"""RegSet files, and files of other models' predictions."""

import collections
import json
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fastflex_jax.errors import DataWarning, InputError
from fastflex_jax.storage import files, tables
from fastflex_jax.tasks.regset import attributes
from fastflex_jax.tasks.regset.examples import Example, parse_label

SUFFIXES = (".jsonl", ".csv", ".tsv")
_MAX_LISTED = 5


class Row(NamedTuple):
    """An example, its line, and all the fields that the file gave it."""

    line: int
    example: Example
    fields: Mapping[str, Any]


def read_rows(path: Path) -> list[Row]:
    """JSON Lines, CSV or TSV. A label that contradicts its regex is kept, with a `DataWarning`."""
    rows = []
    for line, fields in _records(path, "answer"):
        try:
            regex, string = _regex_and_string(fields)
            attributes.of_regex(regex)
            if (answer := parse_label(label := _field(fields, "answer"))) is None:
                raise InputError(f"the answer must be True, False, 1 or 0, not {label!r:.40}")
        except InputError as error:
            raise InputError(f"{path}:{line}: {error}") from None
        rows.append(Row(line, Example(regex, string, answer), fields))
    if not rows:
        raise InputError(f"{path}: no examples")
    wrong = [row for row in rows if contradicts(row.example)]
    for line, (regex, string, answer), _ in wrong[:_MAX_LISTED]:
        verb = "does not match" if answer else "matches"
        _warn(f"{path}:{line}: the label {answer} contradicts {regex}, which {verb} {string!r:.60}")
    if len(wrong) > _MAX_LISTED:
        _warn(f"{path}: {len(wrong):,} labels in all contradict their regexes")
    return rows


def read_examples(path: Path) -> list[Example]:
    return [row.example for row in read_rows(path)]


def split_file(folder: Path, split: str) -> Path:
    """The file of a split, such as `dev.jsonl` or `dev.csv`."""
    found = [path for suffix in SUFFIXES if (path := folder / f"{split}{suffix}").is_file()]
    if not found:
        raise InputError(f"{folder}: no {split}.jsonl, {split}.csv or {split}.tsv")
    if len(found) > 1:
        raise InputError(f"{folder} has both {found[0].name} and {found[1].name}; remove one")
    return found[0]


def contradicts(example: Example) -> bool:
    return attributes.of_regex(example.regex).language.accepts(example.string) != example.answer


def read_predictions(path: Path, examples: Sequence[Example]) -> list[str]:
    """A model's output for each of `examples`.

    The file has one output a line, or records with a `prediction`. Records that name their regex
    and string may come in any order.
    """
    text = files.read_text(path)
    if not re.search(r"""(^|[",;\t])\s*prediction\s*($|[",;\t])""", text[:4096], re.I | re.M):
        if text.lstrip().startswith("{"):
            raise InputError(f"{path}: the objects have no prediction")
        lines = text.removesuffix("\n").split("\n")
        while len(lines) > len(examples) and not lines[-1].strip():
            lines.pop()
        return _one_each(path, lines, examples)
    found = list(_records(path, "prediction"))
    values = [_field(fields, "prediction") for _, fields in found]
    outputs = [value if isinstance(value, str) else json.dumps(value) for value in values]
    _one_each(path, outputs, examples)
    if all(_field(fields, "context") is _field(fields, "regex") is None for _, fields in found):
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


def _one_each(path: Path, outputs: list[str], examples: Sequence[Example]) -> list[str]:
    if len(outputs) != len(examples):
        raise InputError(f"{path}: {len(outputs):,} predictions for {len(examples):,} rows of data")
    return outputs


def _records(path: Path, label: str) -> Iterator[tuple[int, Mapping[str, Any]]]:
    start = files.read_text(path)[:4096].lower()
    if path.suffix.lower() in (".jsonl", ".json", ".ndjson") or start.lstrip().startswith("{"):
        found = tables.read_json_lines(path, [label])
    elif re.search(r"""(^|[",;\t])\s*context\s*($|[",;\t])""", start, re.M):
        found = tables.read_table(path, ["context", label], _is_data)
    elif label == "answer" or "regex" in start:
        found = tables.read_table(path, ["regex", "string", label], _is_data)
    else:
        found = tables.read_table(path, [label], _is_data)
    for line, values, fields in found:
        if values is None:
            _warn(f"{path}:{line}: skipped as a title")
        else:
            yield line, fields


def _is_data(cell: str) -> bool:
    looks_like_regex = re.fullmatch(r"[ab]+|\S*[*|(]\S*", cell)
    return parse_label(cell) is not None or bool(looks_like_regex)


def _field(fields: Mapping[str, Any], name: str) -> Any:
    return next((value for key, value in fields.items() if key.strip().lower() == name), None)


def _regex_and_string(fields: Mapping[str, Any]) -> tuple[str, str]:
    context, regex, string = (_field(fields, name) for name in ("context", "regex", "string"))
    if isinstance(context, str):
        regex, string, *_ = *context.split(maxsplit=1), "", ""
    if not (isinstance(regex, str) and isinstance(string, str)):
        raise InputError('expected a context such as "a*b aab", or a regex and a string, as text')
    regex, string = regex.strip(), string.strip()
    if not string.isprintable() or " " in string:
        raise InputError(f"the string {string!r:.60} holds a space or an invisible character")
    return regex, string


def _warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=3)
