"""Files and folders as lists of sessions."""

import collections
import contextlib
import dataclasses
import re
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

from fastflex_jax.errors import DataWarning, InputError, require_choice
from fastflex_jax.sessions.domains import SPLITS, Domain, SessionFile
from fastflex_jax.sessions.session_files import as_text, read_file, suffixes
from fastflex_jax.sessions.turns import MAX_TURNS, Session
from fastflex_jax.storage import files, ownership, runs
from fastflex_jax.system import phases

SUBSETS = ("all", "paper")
_JSON_TURNS = re.compile(r'"\s*utterance\s*"|\[\s*\[\s*\[', re.IGNORECASE)


def read_sessions(
    domain: Domain, paths: Iterable[Path], split: str = "all", subset: str = "all"
) -> list[Session]:
    """Reads session files, folders of them, or the folders of public data sets.

    Args:
      split: which of a public data set's speakers to take.
      subset: "paper" keeps the turns that the paper keeps, and drops sessions left with none.
    """
    return read_files(domain, session_files(domain, paths, split), subset)


def session_files(domain: Domain, paths: Iterable[Path], split: str = "all") -> list[SessionFile]:
    require_choice("split", split, SPLITS)
    return [file for path in paths for file in _session_files(domain, path, split)]


def read_files(
    domain: Domain, found: Sequence[SessionFile], subset: str = "all", max_turns: int = MAX_TURNS
) -> list[Session]:
    require_choice("subset", subset, SUBSETS)
    if subset == "paper" and domain.record:
        raise InputError("subset=paper is only for the blocks world")
    read = [
        (file, file.read() if file.read else read_file(file.path, file.name, domain, max_turns))
        for file in phases.track(found, "reading")
    ]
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
    for note in (note for session in sessions for note in session.skipped):
        files.warn(note)
    if subset == "paper":
        sessions = [kept for session in sessions if (kept := session.paper_subset()).turns]
        if dropped := named.keys() - {session.name for session in sessions}:
            files.warn(f"subset=paper leaves no turn of {', '.join(sorted(dropped)):.500}")
    if not sessions:
        raise InputError(f"no turn is left with this split and subset={subset}")
    return sessions


def _session_files(domain: Domain, path: Path, split: str) -> list[SessionFile]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if split == "train" and domain.task != "json":
        raise InputError("split=train is only for the public data of the json task")
    if (published := domain.published(path, split)) is not None:
        return published
    if split != "all":
        raise InputError(
            f"{path}: split={split} needs a folder with a turkers.txt, or other public data"
        )
    if not path.is_dir():
        return [SessionFile(path.stem, path)]
    endings = suffixes(domain)
    outputs = []
    with contextlib.suppress(InputError):  # A user's own file may be named as a run's record is.
        if record := runs.read_record(path):
            outputs = ownership.files_of(path, ownership.recorded_outputs(record))
    listed = sorted(path.iterdir(), key=lambda file: file.name)
    found = [SessionFile(f.stem, f) for f in listed if _is_session(f, f in outputs, endings)]
    if not found:
        raise InputError(f"{path}: the folder has no session files ({', '.join(endings)})")
    return found


def _is_session(file: Path, is_output: bool, endings: tuple[str, ...]) -> bool:
    """Whatever is passed over is named in a warning, unless it clearly holds no turns."""
    if file.name.startswith((".", "~$")) or file.stem.lower() in ("readme", "license", "licence"):
        return False
    if is_output or (
        file.name in (ownership.PROGRESS, ownership.FIGURES)
        and (file.parent / ownership.STARTED).exists()
    ):
        cause = "a run wrote it" * (file.name == ownership.PREDICTIONS)
    elif file.is_dir():
        cause = "subfolders are not read"
    elif file.suffix.lower() not in endings:
        cause = f"a session file must end in {', '.join(endings)}"
    elif not (lines := _lines(file)):
        cause = "the file is empty"
    elif file.suffix.lower() in (".json", ".ndjson") and not _JSON_TURNS.search("".join(lines)):
        cause = "it has no field named utterance"
    elif "\t" in lines[-1] or not all(line.strip().lower().endswith(endings) for line in lines):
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
