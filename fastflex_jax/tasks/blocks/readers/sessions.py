"""One file as one session."""

import os
from pathlib import Path
from typing import Any

from fastflex_jax.errors import InputError
from fastflex_jax.storage import tables
from fastflex_jax.tasks.blocks.readers import sempre, turns
from fastflex_jax.tasks.blocks.world import MAX_TURNS, Session, Turn

SUFFIXES = (".lisp", ".txt", ".tsv", ".csv", ".jsonl")


def read_session(path: Path, name: str | None = None) -> Session:
    """Reads and checks a whole file. The session is named after it unless `name` is given."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{path}: a session file must end in {', '.join(SUFFIXES)}")
    # A file's name need not be valid text, but the results that quote it must be.
    name, file = (
        os.fsencode(text).decode(errors="backslashreplace")
        for text in (name or path.stem, path.name)
    )
    read: list[Turn] = []
    ranks: list[int] = []
    skipped: list[str] = []

    def add(line: int, *fields: Any) -> None:
        try:
            if len(read) == MAX_TURNS:
                raise InputError(f"the session is over the limit of {MAX_TURNS:,} turns")
            read.append(turns.parse_turn(*fields))
        except InputError as error:
            raise InputError(f"{path}:{line}: {error}") from None

    if suffix == ".lisp":
        for entry in sempre.read_entries(path):
            if entry.target is None:
                skipped.append(f"{file}:{entry.line}: skipped a logger error")
                continue
            add(entry.line, entry.state, entry.utterance, entry.target)
            if entry.live_rank is not None:
                ranks.append(entry.live_rank)
    else:
        for line, values, _ in (
            tables.read_json_lines(path, Turn._fields)
            if suffix == ".jsonl"
            else tables.read_table(path, Turn._fields, turns.looks_like_state)
        ):
            if values is None:
                skipped.append(f"{file}:{line}: skipped a title line")
            else:
                add(line, *values)
    if not read:
        raise InputError(f"{path}:1: the file holds no turns (state, utterance, target)")
    live_ranks = tuple(ranks) if len(ranks) == len(read) else None
    return Session(name, tuple(read), live_ranks, tuple(skipped))
