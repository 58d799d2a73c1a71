"""What `pretrain` takes as data: paths, sessions, or an endless iterator of sessions."""

import dataclasses
import itertools
import os
import reprlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from fastflex_jax.errors import InputError
from fastflex_jax.sessions import discovery
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.turns import Session
from fastflex_jax.storage import paths

MAX_ROWS = 5_000_000
# An iterator that gives more sessions than this is taken to be endless.
_PEEKED = 256


class Data(NamedTuple):
    """`rest` goes on after `sessions`, if they came from an endless iterator."""

    sessions: list[Session]
    files: list[Path]
    rest: Iterator[Session] | None = None

    def parsed(self, domain: Domain) -> "Data":
        rest = self.rest and (parsed(domain, session) for session in self.rest)
        try:
            return Data([parsed(domain, session) for session in self.sessions], self.files, rest)
        except InputError:
            read(self.files, domain)  # If the fault is in a file, this names its line.
            raise


def read(given: Any, domain: Domain) -> Data:
    if given is None:
        return Data([], [])
    if isinstance(given, Data):
        return given.parsed(domain)
    if isinstance(given, str | os.PathLike | Session) or paths.in_bucket(given):
        given = [given]
    if not isinstance(given, Iterable):
        raise InputError(f"data must be paths or Sessions, not {reprlib.repr(given)}")
    items = list(itertools.islice(given, _PEEKED + 1) if isinstance(given, Iterator) else given)
    if isinstance(given, Iterator) and len(items) > _PEEKED and isinstance(items[0], Session):
        return Data(items, [], given).parsed(domain)
    items += given if isinstance(given, Iterator) else []
    named = [item for item in items if isinstance(item, str | os.PathLike) or paths.in_bucket(item)]
    found = discovery.session_files(domain, map(paths.locate, named))
    if domain.task == "json" and {"train", "test"} <= {file.name for file in found if file.read}:
        raise InputError("this folder holds a benchmark's test data too; name its training file")
    sessions = discovery.read_files(domain, found, max_turns=MAX_ROWS) if found else []
    sessions += [parsed(domain, item) for item in items if not any(item is n for n in named)]
    if (rows := sum(len(session.turns) for session in sessions)) > MAX_ROWS:
        raise InputError(f"the data has {rows:,} rows, over the limit of {MAX_ROWS:,}")
    return Data(sessions, [file.path for file in found])


def parsed(domain: Domain, session: Any) -> Session:
    if not isinstance(session, Session):
        raise InputError(f"each session must be a Session, not {reprlib.repr(session)}")
    if not session.turns:
        raise InputError(f"session {session.name!r} has no turns")
    turns, studied = (
        part and tuple(domain.parse_turn(*t) for t in part)
        for part in (session.turns, session.studied)
    )
    rejected = tuple(
        (index, domain.parse_turn(*turn), opens) for index, turn, opens in session.rejected
    )
    return dataclasses.replace(session, turns=turns, studied=studied, rejected=rejected)  # type: ignore[arg-type]
