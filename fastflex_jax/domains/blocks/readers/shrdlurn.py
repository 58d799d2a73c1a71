"""The published folder of the game's logs."""

from collections.abc import Iterator
from pathlib import Path

from fastflex_jax.domains.blocks.readers import sempre
from fastflex_jax.errors import InputError
from fastflex_jax.sessions.domains import LIVE_RANK, SessionFile
from fastflex_jax.sessions.turns import Turn
from fastflex_jax.storage import files
from fastflex_jax.storage.schemas import Record

SPEAKER_LIST = "turkers.txt"
_VALIDATION_LINES = (1, 3, 8)


def published(path: Path, split: str) -> list[SessionFile] | None:
    if not (path / SPEAKER_LIST).is_file():
        return None
    # Named by line, since the published files are named after the people who played.
    return [
        SessionFile(f"speaker{line:02}", log)
        for line, log in enumerate(speaker_logs(path), start=1)
        if split == "all" or (line in _VALIDATION_LINES) == (split == "validation")
    ]


def listed_names(path: Path) -> list[str]:
    """The file names in a list such as `turkers.txt`. None may lead out of the folder."""
    names = []
    for number, line in enumerate(files.read_text(path).split("\n"), start=1):
        if "/" in line or "\\" in line or line.strip().startswith("."):
            raise InputError(f"{path}:{number}: {line.strip()[:60]!r} is not a plain file name")
        if line.strip():
            names.append(line.strip())
    return names


def speaker_logs(folder: Path) -> list[Path]:
    names = listed_names(folder / SPEAKER_LIST)
    return [folder / "turk_logs" / f"{name.removesuffix('.lisp')}.lisp" for name in names]


def log_records(path: Path) -> Iterator[Record]:
    for entry in sempre.read_entries(path):
        fields = {name: getattr(entry, name) for name in Turn._fields}
        is_turn = entry.target is not None
        yield Record(entry.line, {**fields, LIVE_RANK: entry.live_rank} if is_turn else None)
