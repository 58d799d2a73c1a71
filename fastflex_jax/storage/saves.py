"""The rule for `save`, which is that of the commands' `--out`.

A save replaces its own earlier save. It replaces other work that fastflex stored only with
`overwrite`. It never replaces a run's files, or a file that fastflex did not write.
"""

import contextlib
from collections.abc import Mapping
from pathlib import Path

from fastflex_jax.errors import InputError
from fastflex_jax.storage import files, ownership, runs


def changed(folder: Path, contents: Mapping[str, bytes]) -> list[Path]:
    """The files in `folder` that writing `contents` would alter."""
    return [
        path
        for name, data in contents.items()
        if (path := folder / name).exists() and files.read_bytes(path, len(data) + 1) != data
    ]


def require_replaceable(path: Path, *, stored: str | None, is_own: bool, overwrite: bool) -> None:
    """
    Args:
      stored: what fastflex stored at `path`, such as "model", or None if it did not write it.
    """
    if run := _run_that_wrote(path):
        raise InputError(f"{path} belongs to the run in {run}; choose another folder")
    if stored is None:
        raise InputError(
            f"{path} already exists, and fastflex did not write it; move it, or save elsewhere"
        )
    if not (is_own or overwrite):
        raise InputError(
            f"{path.parent} holds another {stored}; choose another folder, or pass overwrite=True"
        )


def _run_that_wrote(path: Path) -> Path | None:
    for folder, name in ((path.parent, path.name), (path.parent.parent, "/".join(path.parts[-2:]))):
        # A user's own file may be named as a run's record is.
        with contextlib.suppress(InputError):
            if (record := runs.read_record(folder)) and name in ownership.recorded_outputs(record):
                return folder
    return None
