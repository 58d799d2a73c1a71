"""The rule for `save`, which is that of the commands' `--out`.

A save replaces its own earlier save. It replaces other work that fastflex stored only with
`overwrite`. It never replaces a run's files, or a file that fastflex did not write.
"""

import contextlib
import fcntl
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from fastflex_jax.errors import FastflexError, InputError
from fastflex_jax.storage import files, ownership, paths, runs

_LOCK = ".saving.lock"
# Nothing releases a lock in a bucket when its process dies, so it expires.
_LEASE_SECONDS = 600


@contextlib.contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """One save at a time may check a folder and write it. This clears what killed saves left."""
    with paths.reaching(folder), contextlib.ExitStack() as stack:
        try:
            stack.enter_context((_leased if paths.in_bucket(folder) else _locked)(folder / _LOCK))
        except OSError as error:
            raise FastflexError(f"{folder}: cannot write: {error.strerror or error}") from None
        if not (folder / ownership.STARTED).exists():  # A run may be writing its own.
            files.remove_partial_files(folder)
        yield


@contextlib.contextmanager
def _locked(lock: Path) -> Iterator[None]:
    """The holder removes the file, so whoever waited for it must try again with a new one."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    while True:
        with lock.open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                is_current = os.path.samestat(os.fstat(file.fileno()), lock.stat())
            except FileNotFoundError:
                continue
            if is_current:
                try:
                    yield
                finally:
                    lock.unlink(missing_ok=True)
                return


@contextlib.contextmanager
def _leased(lock: Any) -> Iterator[None]:
    with contextlib.suppress(FileNotFoundError):
        if time.time() - lock.stat().st_mtime > _LEASE_SECONDS:
            lock.unlink()
    try:
        lock.fs.pipe_file(lock.path, b"", mode="create")
    except FileExistsError:
        raise InputError(f"another save to {lock.parent} is under way") from None
    try:
        yield
    finally:
        lock.unlink(missing_ok=True)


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
            f"{path.parent} holds another {stored}, or a later save of this one; load that, "
            "choose another folder, or pass overwrite=True"
        )


def _run_that_wrote(path: Path) -> Path | None:
    for folder, name in ((path.parent, path.name), (path.parent.parent, "/".join(path.parts[-2:]))):
        # A user's own file may be named as a run's record is.
        with contextlib.suppress(InputError):
            if (record := runs.read_record(folder)) and name in ownership.recorded_outputs(record):
                return folder
    return None
