"""Files and folders as lists of sessions."""

import collections
import contextlib
import dataclasses
import re
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from fastflex_jax import phases
from fastflex_jax.errors import DataWarning, InputError, require_choice
from fastflex_jax.storage import files, ownership, runs
from fastflex_jax.tasks.blocks.readers.sessions import SUFFIXES, as_text, read_file
from fastflex_jax.tasks.blocks.world import Session

SPLITS = ("all", "test", "validation")
SUBSETS = ("all", "paper")
SPEAKER_LIST = "turkers.txt"
_VALIDATION_LINES = (1, 3, 8)
_JSON_TURNS = re.compile(r'"\s*utterance\s*"|\[\s*\[\s*\[', re.IGNORECASE)


class SessionFile(NamedTuple):
    """`name` is that of its session, if it holds only one."""

    name: str
    path: Path


def read_sessions(paths: Iterable[Path], split: str = "all", subset: str = "all") -> list[Session]:
    """Reads session files, folders of them, or SHRDLURN folders (those with a `turkers.txt`).

    Args:
      split: which of a SHRDLURN folder's speakers to take.
      subset: "paper" keeps the turns that the paper keeps, and drops sessions left with none.
    """
    return read_files(session_files(paths, split), subset)


def session_files(paths: Iterable[Path], split: str = "all") -> list[SessionFile]:
    require_choice("split", split, SPLITS)
    return [SessionFile(*file) for path in paths for file in _session_files(path, split)]


def read_files(found: Sequence[SessionFile], subset: str = "all") -> list[Session]:
    require_choice("subset", subset, SUBSETS)
    read = [(file, read_file(file.path, file.name)) for file in phases.track(found, "reading")]
    uses = collections.Counter(session.name for _, sessions in read for session in sessions)
    named: dict[str, tuple[Session, Path]] = {}
    for file, sessions in read:
        # Two files may each number their speakers from 1.
        is_ambiguous = len(sessions) > 1 and any(uses[session.name] > 1 for session in sessions)
        for session in sessions:
            name = f"{as_text(file.name)}/{session.name}" if is_ambiguous else session.name
            if name in named:
                raise InputError(
                    f"two sessions are named {name!r}: {named[name][1]} and {file.path}"
                )
            named[name] = dataclasses.replace(session, name=name), file.path
    sessions = [session for session, _ in named.values()]
    if subset == "paper":
        sessions = [kept for session in sessions if (kept := session.paper_subset()).turns]
        if dropped := named.keys() - {session.name for session in sessions}:
            files.warn(f"subset=paper leaves no turn of {', '.join(sorted(dropped)):.500}")
    if not sessions:
        raise InputError(f"no turn is left with this split and subset={subset}")
    return sessions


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


def _session_files(path: Path, split: str) -> list[tuple[str, Path]]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if (path / SPEAKER_LIST).is_file():
        # Named by line, since the published files are named after the people who played.
        return [
            (f"speaker{line:02}", log)
            for line, log in enumerate(speaker_logs(path), start=1)
            if split == "all" or (line in _VALIDATION_LINES) == (split == "validation")
        ]
    if split != "all":
        raise InputError(f"{path}: split={split} needs a folder with a {SPEAKER_LIST}")
    if not path.is_dir():
        return [(path.stem, path)]
    outputs = []
    with contextlib.suppress(InputError):  # A user's own file may be named as a run's record is.
        if record := runs.read_record(path):
            outputs = ownership.files_of(path, ownership.recorded_outputs(record))
    listed = sorted(path.iterdir(), key=lambda file: file.name)
    found = [(file.stem, file) for file in listed if _is_session(file, file in outputs)]
    if not found:
        raise InputError(f"{path}: the folder has no session files ({', '.join(SUFFIXES)})")
    return found


def _is_session(file: Path, is_output: bool) -> bool:
    """Whatever is passed over is named in a warning, unless it clearly holds no turns."""
    if file.name.startswith((".", "~$")) or file.stem.lower() in ("readme", "license", "licence"):
        return False
    if is_output or (
        file.name == ownership.PROGRESS and (file.parent / ownership.STARTED).exists()
    ):
        cause = "a run wrote it" * (file.name == ownership.PREDICTIONS)
    elif file.is_dir():
        cause = "subfolders are not read"
    elif file.suffix.lower() not in SUFFIXES:
        cause = f"a session file must end in {', '.join(SUFFIXES)}"
    elif not (lines := _lines(file)):
        cause = "the file is empty"
    elif file.suffix.lower() in (".json", ".ndjson") and not _JSON_TURNS.search("".join(lines)):
        cause = "it has no field named utterance"
    elif "\t" in lines[-1] or not all(line.strip().lower().endswith(SUFFIXES) for line in lines):
        return True
    else:  # The published folders list their files in this way.
        return file.suffix.lower() != ".txt"
    if cause:
        files.warn(f"{file}: skipped, since {cause}")
    return False


def _lines(file: Path) -> list[str]:
    with warnings.catch_warnings(action="ignore", category=DataWarning):  # Reading it will warn.
        try:
            return files.read_text(file).strip().split("\n")
        except files.EmptyFileError:
            return []
