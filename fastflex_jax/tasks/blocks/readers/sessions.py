"""One file as sessions: one for each speaker that it names, or else one for the whole file."""

import collections
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from fastflex_jax.errors import InputError
from fastflex_jax.storage import files, tables
from fastflex_jax.storage.schemas import Record, Schema
from fastflex_jax.tasks.blocks.readers import sempre, turns
from fastflex_jax.tasks.blocks.world import MAX_TURNS, Session, Turn

SUFFIXES = (".lisp", ".txt", ".tsv", ".csv", *tables.JSON_SUFFIXES)
_SPEAKER_FIELDS = ("speaker", "session")
_SCHEMA = Schema((Turn._fields,), turns.count_states, _SPEAKER_FIELDS)
_LIVE_RANK = "_live_rank"
# What fastflex and pandas write beside the turns.
_EXPECTED = {"turn", "predicted", "correct", "candidates", "puzzle", "goal", "index", _LIVE_RANK}
_EXPECTED |= {"confidence", "copy_weights", "copy_diverged", "copy_losses", "copy_correct"}


def read_file(path: Path, name: str | None = None) -> list[Session]:
    """Reads and checks a whole file. A lone session is named after it, unless `name` is given."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: a session file must end in {', '.join(SUFFIXES)}")
    is_log = path.suffix.lower() == ".lisp"
    read: dict[str, list[Turn]] = collections.defaultdict(list)
    ignored: dict[str, int | str] = {}
    ranks, skipped, nameless = [], [], None
    for line, fields in _log_records(path) if is_log else tables.read_records(path, _SCHEMA):
        if fields is None:
            what = "a logger error" if is_log else "a title line"
            skipped.append(f"{as_text(path.name)}:{line}: skipped {what}")
            continue
        try:
            if len(session := read[speaker := _speaker(fields)]) == MAX_TURNS:
                raise InputError(f"the session is over the limit of {MAX_TURNS:,} turns")
            session.append(turns.parse_turn(*(fields[field] for field in Turn._fields)))
        except InputError as error:
            raise InputError(f"{path}:{line}: {error}") from None
        nameless = nameless or (not speaker and line)
        ranks.append(fields.get(_LIVE_RANK))
        ignored |= {field: line for field in _ignored(fields) if field not in ignored}
    if not read:
        raise InputError(f"{path}:1: the file holds no turns (state, utterance, target)")
    if nameless and len(read) > 1:
        raise InputError(f"{path}:{nameless}: this row names no speaker, and other rows do")
    if ignored:
        listed = ", ".join(map(repr, ignored))
        files.warn(f"{path}:{next(iter(ignored.values()))}: ignored the column {listed:.200}")
    names = list(read) if len(read) > 1 else [name or path.stem]
    live_ranks: Any = None if None in ranks else tuple(ranks)
    return [
        Session(as_text(name), tuple(session), live_ranks, tuple(skipped) * (number == 0))
        for number, (name, session) in enumerate(zip(names, read.values(), strict=True))
    ]


def as_text(name: str) -> str:
    """A file's name need not be valid text, but the results that quote it must be."""
    try:
        return os.fsencode(name).decode(errors="backslashreplace")
    except UnicodeEncodeError:
        return name.encode(errors="backslashreplace").decode()


def _log_records(path: Path) -> Iterator[Record]:
    for entry in sempre.read_entries(path):
        fields = {name: getattr(entry, name) for name in Turn._fields}
        is_turn = entry.target is not None
        yield Record(entry.line, {**fields, _LIVE_RANK: entry.live_rank} if is_turn else None)


def _speaker(fields: Mapping[str, Any]) -> str:
    values = (fields.get(name) for name in _SPEAKER_FIELDS)
    return "/".join(text for v in values if v is not None and (text := str(v).strip()))


def _ignored(fields: Mapping[str, Any]) -> Iterator[str]:
    for name, value in fields.items():
        is_known = name in _EXPECTED or name in Turn._fields or name in _SPEAKER_FIELDS
        if not (is_known or value in ("", None) or name.startswith("Unnamed: ")):
            yield name
