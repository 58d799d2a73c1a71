"""One file as sessions: one for each speaker that it names, or else one for the whole file."""

import collections
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from fastflex_jax.errors import InputError
from fastflex_jax.sessions.domains import LIVE_RANK, Domain
from fastflex_jax.sessions.turns import Session, Turn
from fastflex_jax.storage import files, tables
from fastflex_jax.storage.schemas import Schema

_TABLE_SUFFIXES = (".txt", ".tsv", ".csv", *tables.JSON_SUFFIXES)
_SPEAKER_FIELDS = ("speaker", "session")
# What fastflex and pandas write beside the turns.
_EXPECTED = {"turn", "predicted", "correct", "candidates", "puzzle", "goal", "index", LIVE_RANK}
_EXPECTED |= {"confidence", "copy_weights", "copy_diverged", "copy_losses", "copy_correct"}


def suffixes(domain: Domain) -> tuple[str, ...]:
    return (*domain.log_readers, *_TABLE_SUFFIXES)


def read_file(path: Path, name: str, domain: Domain, max_turns: int) -> list[Session]:
    """Reads and checks a whole file. A lone session gets `name`."""
    if path.suffix.lower() not in suffixes(domain):
        raise InputError(f"{path}: a session file must end in {', '.join(suffixes(domain))}")
    read_log = domain.log_readers.get(path.suffix.lower())
    schema = Schema((Turn._fields,), domain.count_states, _SPEAKER_FIELDS)
    read: dict[str, list[Turn]] = collections.defaultdict(list)
    ignored: dict[str, int | str] = {}
    ranks, skipped, nameless = [], [], None
    for line, fields in read_log(path) if read_log else tables.read_records(path, schema):
        if fields is None:
            what = "a logger error" if read_log else "a title line"
            skipped.append(f"{as_text(path.name)}:{line}: skipped {what}")
            continue
        try:
            if len(session := read[speaker := _speaker(fields)]) == max_turns:
                raise InputError(f"the session is over the limit of {max_turns:,} turns")
            session.append(domain.parse_turn(*(fields[field] for field in Turn._fields)))
        except InputError as error:
            raise InputError(f"{path}:{line}: {error}") from None
        nameless = nameless or (not speaker and line)
        ranks.append(fields.get(LIVE_RANK))
        ignored |= {field: line for field in _ignored(fields) if field not in ignored}
    if not read:
        raise InputError(f"{path}:1: the file holds no turns (state, utterance, target)")
    if nameless and len(read) > 1:
        raise InputError(f"{path}:{nameless}: this row names no speaker, and other rows do")
    if ignored:
        listed = ", ".join(map(repr, ignored))
        files.warn(f"{path}:{next(iter(ignored.values()))}: ignored the column {listed:.200}")
    names = list(read) if len(read) > 1 else [name]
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


def _speaker(fields: Mapping[str, Any]) -> str:
    values = (fields.get(name) for name in _SPEAKER_FIELDS)
    return "/".join(text for v in values if v is not None and (text := str(v).strip()))


def _ignored(fields: Mapping[str, Any]) -> Iterator[str]:
    for name, value in fields.items():
        is_known = name in _EXPECTED or name in Turn._fields or name in _SPEAKER_FIELDS
        if not (is_known or value in ("", None) or name.startswith("Unnamed: ")):
            yield name
