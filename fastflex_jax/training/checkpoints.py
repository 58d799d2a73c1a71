"""Orbax checkpoints of the training state."""

import threading
from pathlib import Path
from typing import Any

import orbax.checkpoint as ocp
from absl import logging
from jaxtyping import PyTree

from fastflex_jax.errors import FastflexError, InputError
from fastflex_jax.storage import ownership

FORMAT_VERSION = 1
_WRITER_TIMEOUT_SECONDS = 60


class Checkpoints:
    """Keeps the two newest checkpoints, so that one which is damaged costs only its own steps."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # Orbax takes any folder with a number for its name for a step, and deletes old steps.
        for step in (p for p in (folder.iterdir() if folder.is_dir() else ()) if p.name.isdigit()):
            inside = list(step.iterdir()) if step.is_dir() else []
            if foreign := [p for p in inside if not ownership.CHECKPOINT_PARTS.fullmatch(p.name)]:
                raise InputError(f"{foreign[0]} lies where checkpoints are kept; move it")
        # A background save could fail unseen, so saves block.
        options = ocp.CheckpointManagerOptions(
            max_to_keep=2, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        self._manager = ocp.CheckpointManager(str(folder.resolve()), options=options)

    def save(self, step: int, state: PyTree, notes: dict[str, Any]) -> None:
        """Stores arrays and a JSON object. A failure leaves earlier checkpoints as they were."""
        items = ocp.args.Composite(
            state=ocp.args.StandardSave(state),
            notes=ocp.args.JsonSave({"format_version": FORMAT_VERSION, **notes}),
        )
        try:
            self._manager.save(step, args=items, force=True)
        except (OSError, ValueError) as error:  # TensorStore reports I/O errors as ValueError.
            _wait_for_writers()
            raise FastflexError(
                f"{self._folder}: cannot save step {step}; earlier checkpoints are kept: "
                f"{_first_line(error)}"
            ) from None

    def restore(self, target: PyTree) -> tuple[PyTree, dict[str, Any]] | None:
        """The newest readable checkpoint, with the shapes and shardings of `target`, if any."""
        items = ocp.args.Composite(
            state=ocp.args.StandardRestore(target), notes=ocp.args.JsonRestore()
        )
        damaged: dict[int, str] = {}
        for step in sorted(self._manager.all_steps(), reverse=True):
            try:
                restored = self._manager.restore(step, args=items)
            except Exception as error:  # Orbax has no one type for a damaged checkpoint.
                damaged[step] = _first_line(error)
                continue
            notes = dict(restored["notes"])
            if notes.pop("format_version") > FORMAT_VERSION:
                raise InputError(
                    f"{self._folder}: a newer release wrote this; upgrade fastflex-jax"
                )
            for newer, cause in damaged.items():
                logging.warning("Checkpoint %d is damaged (%s); using %d.", newer, cause, step)
                self._manager.delete(newer)
            return restored["state"], notes
        if damaged:
            raise InputError(f"{self._folder}: no checkpoint can be read: {damaged[max(damaged)]}")
        return None

    def close(self) -> None:
        self._manager.close()


def _wait_for_writers() -> None:
    """Orbax raises a save's first error while its other threads still write to the step's folder.

    It gives no handle on them, and another try at that step would clear the folder under them.
    """
    for thread in threading.enumerate():
        if type(thread).__module__.startswith("orbax."):
            # Their own `join` would raise their errors, which follow from the first.
            threading.Thread.join(thread, _WRITER_TIMEOUT_SECONDS)


def _first_line(error: Exception) -> str:
    return (str(error) or type(error).__name__).splitlines()[0][:300]
