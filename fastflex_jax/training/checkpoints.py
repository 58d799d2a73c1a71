"""Orbax checkpoints of the training state."""

import contextlib
import errno
import time
import uuid
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp
from jaxtyping import PyTree

from fastflex_jax.errors import FastflexError, InputError
from fastflex_jax.models import layer_names
from fastflex_jax.storage import files, ownership, paths
from fastflex_jax.system import hosts

FORMAT_VERSION = 1
_TRIES, _SECONDS_BETWEEN_TRIES = 3, 0.5


class Checkpoints:
    """Keeps the two newest checkpoints, so that one which is damaged costs only its own steps."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # Orbax takes any folder with a number for its name for a step, and deletes old steps.
        for step in (p for p in (folder.iterdir() if folder.is_dir() else ()) if p.name.isdigit()):
            inside = list(step.iterdir()) if step.is_dir() else []
            if foreign := [p for p in inside if not ownership.CHECKPOINT_PARTS.fullmatch(p.name)]:
                raise InputError(f"{foreign[0]} lies where checkpoints are kept; move it")
        self._manager = self._open()

    def save(self, step: int, state: PyTree, notes: dict[str, Any]) -> None:
        """Stores arrays and a JSON object. A failure leaves earlier checkpoints as they were."""
        items = ocp.args.Composite(
            state=ocp.args.StandardSave(layer_names.as_stored(state)),
            notes=ocp.args.JsonSave({"format_version": FORMAT_VERSION, **notes}),
        )
        try:
            self._write(step, items)
        except (OSError, ValueError) as error:  # TensorStore reports I/O errors as ValueError.
            raise FastflexError(
                f"{self._folder}: cannot save step {step}; earlier checkpoints are kept: "
                f"{_first_line(error)}"
            ) from None

    def restore(self, target: PyTree) -> tuple[PyTree, dict[str, Any]] | None:
        """The newest readable checkpoint, with the shapes and shardings of `target`, if any."""
        items = ocp.args.Composite(
            state=ocp.args.StandardRestore(layer_names.as_stored(target)),
            notes=ocp.args.JsonRestore(),
        )
        damaged: dict[int, str] = {}
        for step in sorted(self._manager.all_steps(), reverse=True):
            try:
                restored = self._read(step, items)
            except Exception as error:  # Orbax has no one type for a damaged checkpoint.
                damaged[step] = _first_line(error)
                continue
            notes = dict(restored["notes"])
            if notes.pop("format_version") > FORMAT_VERSION:
                raise InputError(
                    f"{self._folder}: a newer release wrote this; upgrade fastflex-jax"
                )
            for newer, cause in damaged.items():
                self._set_aside(newer, f"cannot be read ({cause}), so training goes on from {step}")
            return layer_names.from_stored(restored["state"], target), notes
        if damaged:
            raise InputError(f"{self._folder}: no checkpoint can be read: {damaged[max(damaged)]}")
        return None

    def close(self) -> None:
        self._manager.close()

    def _open(self) -> ocp.CheckpointManager:
        # A background save could fail unseen, so saves block.
        options = ocp.CheckpointManagerOptions(
            max_to_keep=2, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        return ocp.CheckpointManager(str(self._folder.resolve()), options=options)

    def _write(self, step: int, items: Any) -> bool:
        """Saves a step, and tries again if Orbax cannot clear the step's temporary folder.

        After a failed save, Orbax's threads go on writing to that folder for a moment. A job on
        several hosts does not try again, since one host alone would miss the others' barriers.
        """
        for _ in range(_TRIES - 1 if jax.process_count() == 1 else 0):
            try:
                return self._manager.save(step, args=items, force=True)
            except OSError as error:
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOENT):
                    raise
            time.sleep(_SECONDS_BETWEEN_TRIES)
            self._manager = self._open()  # The old one would raise the same error for ever.
        return self._manager.save(step, args=items, force=True)

    def _read(self, step: int, items: Any) -> Any:
        """Restores a step. Any error is retried, since a passing fault looks like real damage."""
        for _ in range(_TRIES - 1):
            with contextlib.suppress(Exception):
                return self._manager.restore(step, args=items)
            time.sleep(_SECONDS_BETWEEN_TRIES)
        return self._manager.restore(step, args=items)

    def _set_aside(self, step: int, why: str) -> None:
        """Renames an unread step, which may be sound, so that Orbax and `--overwrite` skip it."""
        if hosts.is_first():
            aside = self._folder / f"unread-{step}-{uuid.uuid4().hex[:8]}-kept"
            whole: Any = {"recursive": True} if paths.in_bucket(aside) else {}
            (self._folder / str(step)).rename(aside, **whole)
            files.warn(f"checkpoint {step} {why}; it is kept as {aside}")
        hosts.wait_for_all()
        self._manager.reload()


def _first_line(error: Exception) -> str:
    return (str(error) or type(error).__name__).splitlines()[0][:300]
