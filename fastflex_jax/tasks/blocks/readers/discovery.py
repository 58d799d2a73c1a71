"""Files and folders as lists of sessions."""

from collections.abc import Iterable
from pathlib import Path

from fastflex_jax.errors import InputError, require_choice
from fastflex_jax.storage import files
from fastflex_jax.tasks.blocks.readers.sessions import SUFFIXES, read_session
from fastflex_jax.tasks.blocks.world import Session

SPLITS = ("all", "test", "validation")
SUBSETS = ("all", "paper")
SPEAKER_LIST = "turkers.txt"
_VALIDATION_LINES = (1, 3, 8)


def read_sessions(paths: Iterable[Path], split: str = "all", subset: str = "all") -> list[Session]:
    """Reads session files, folders of them, or SHRDLURN folders (those with a `turkers.txt`).

    Args:
      split: which of a SHRDLURN folder's speakers to take.
      subset: "paper" keeps the turns that the paper keeps, and drops sessions left with none.
    """
    require_choice("split", split, SPLITS)
    require_choice("subset", subset, SUBSETS)
    sources: dict[str, Path] = {}
    for path in paths:
        for name, file in _session_files(path, split):
            if name in sources:
                raise InputError(f"two sessions are named {name!r}: {sources[name]} and {file}")
            sources[name] = file
    sessions = [read_session(file, name) for name, file in sources.items()]
    if subset == "paper":
        sessions = [kept for session in sessions if (kept := session.paper_subset()).turns]
    if not sessions:
        raise InputError(f"no turn is left with split={split} and subset={subset}")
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
    found = [(file.stem, file) for file in sorted(path.iterdir()) if _is_session(file)]
    if not found:
        raise InputError(f"{path}: the folder has no session files ({', '.join(SUFFIXES)})")
    return found


def _is_session(file: Path) -> bool:
    """Passes over hidden files, lock files, read-me files and lists of the sessions' names."""
    if file.suffix.lower() not in SUFFIXES or file.is_dir():
        return False
    if file.name.startswith((".", "~$")) or file.stem.lower() in ("readme", "license", "licence"):
        return False
    if file.suffix.lower() != ".txt":
        return True
    lines = files.read_text(file).strip().split("\n")
    return "\t" in lines[-1] or not all(line.strip().lower().endswith(SUFFIXES) for line in lines)
