"""The published file in which 38 people describe edits to words (Andreas, Klein and Levine, 2018).

Only five of its columns are read. The others hold the hidden rule and its examples.
"""

import collections
import datetime
import functools
from collections.abc import Callable
from pathlib import Path

from fastflex_jax.errors import InputError
from fastflex_jax.sessions.domains import SessionFile
from fastflex_jax.sessions.turns import Session, Turn
from fastflex_jax.storage import tables
from fastflex_jax.storage.schemas import Schema

FILE = "Batch_2843440_batch_results.csv"
_COLUMNS = ("workerid", "submittime", "input.test_before", "answer.hint_text", "input.test_after")
_FEWEST_TEST_TURNS = 20

_Parser = Callable[[str, str, str], Turn]


def published(path: Path, split: str, parse_turn: _Parser) -> list[SessionFile] | None:
    file = path if path.name == FILE else path / FILE
    read = functools.partial(_read, file, split, parse_turn)
    return [SessionFile(file.stem, file, read)] if file.is_file() else None


def _read(path: Path, split: str, parse_turn: _Parser) -> list[Session]:
    """Speakers are numbered in the order of their first rows, since the file holds their ids."""
    speakers = collections.defaultdict(list)
    for line, fields in tables.read_records(path, Schema((_COLUMNS,))):
        worker, time, *turn = ((fields or {}).get(name, "") for name in _COLUMNS)
        try:
            submitted = datetime.datetime.strptime(time, "%a %b %d %H:%M:%S PDT %Y")
            speakers[worker].append((submitted, parse_turn(*turn)))
        except (InputError, ValueError) as error:
            raise InputError(f"{path}:{line}: {error}") from None
    return [
        Session(f"speaker{number:02}", tuple(turn for _, turn in sorted(rows, key=lambda r: r[0])))
        for number, rows in enumerate(speakers.values(), start=1)
        if split == "all" or (len(rows) < _FEWEST_TEST_TURNS) == (split == "validation")
    ]
