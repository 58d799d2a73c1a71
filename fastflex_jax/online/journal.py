"""Progress on disk: the predictions of finished sessions, and the learners of interrupted ones."""

import contextlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from absl import logging

from fastflex_jax import files
from fastflex_jax.errors import InputError
from fastflex_jax.online import snapshots

FORMAT_VERSION = 1


class Paused(NamedTuple):
    predictions: list[Any]
    snapshot: Mapping[str, np.ndarray]


class Journal:
    """One file for each session, so that hosts can share a folder without locks.

    An entry that is damaged counts as absent: its session is run again. Sessions that are finished
    in one of `others` count as finished.
    """

    def __init__(self, folder: Path, others: Sequence[Path] = ()) -> None:
        self._folder = folder
        self._others = others

    def finished(self, key: str) -> list[Any] | None:
        for folder in (self._folder, *self._others):
            with contextlib.suppress(FileNotFoundError, ValueError, KeyError, TypeError):
                entry = json.loads((folder / f"{key}.json").read_bytes())
                if entry["format_version"] <= FORMAT_VERSION:
                    return entry["predictions"]
        return None

    def finish(self, key: str, predictions: list[Any]) -> None:
        files.write_whole(self._folder / f"{key}.json", json.dumps(_entry(predictions)))
        (self._folder / f"{key}.safetensors").unlink(missing_ok=True)

    def paused(self, key: str) -> Paused | None:
        path = self._folder / f"{key}.safetensors"
        if not path.exists():
            return None
        try:
            snapshot, entry = snapshots.read(path, FORMAT_VERSION)
            return Paused(entry["predictions"], snapshot)
        except (InputError, KeyError) as error:
            logging.warning("%s is damaged (%s); its session starts again.", path, error)
            return None

    def pause(self, key: str, paused: Paused) -> None:
        path = self._folder / f"{key}.safetensors"
        snapshots.write(path, paused.snapshot, _entry(paused.predictions))


def _entry(predictions: list[Any]) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, "predictions": predictions}
