"""Checks that the hosts of a job see one folder, since they would otherwise wait for ever."""

import time
import uuid
from pathlib import Path

import jax

from fastflex_jax.errors import FastflexError, InputError
from fastflex_jax.storage import files
from fastflex_jax.system import hosts

# An NFS client remembers that a path was missing, by default for up to 60 seconds.
PATIENCE_SECONDS = 75


def require_shared(folder: Path) -> None:
    """Every host must call this. The first writes a file, and the others look for it."""
    if jax.process_count() == 1:
        return
    name = hosts.from_each(uuid.uuid4().hex)[0]
    first = folder / f".hosts.{name}.partial"
    problem = ""
    try:
        if hosts.is_first():
            files.write_whole(first, "")
    except FastflexError as error:
        problem = str(error)
    # If the first host could not write, there is nothing to wait for.
    if refusal := hosts.from_each(problem)[0]:
        raise InputError(refusal)
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (seen := first.exists()) and time.monotonic() < deadline:
        time.sleep(0.2)
    if not seen:
        problem = (
            f"process {jax.process_index()} cannot see what process 0 writes in {folder}; the "
            "hosts must share this folder, on a network file system or under gs://"
        )
    problems = hosts.from_each(problem)
    if hosts.is_first() and seen:
        first.unlink()
    if any(problems):
        raise InputError(next(filter(None, problems)))
