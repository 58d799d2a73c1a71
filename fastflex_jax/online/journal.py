"""Progress on disk: the predictions of finished sessions, and the learners of interrupted ones."""

import contextlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy
from absl import logging

from fastflex_jax import files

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
        files.write_whole(self._folder / f"{key}.json", _entry(predictions))
        (self._folder / f"{key}.safetensors").unlink(missing_ok=True)

    def paused(self, key: str) -> Paused | None:
        path = self._folder / f"{key}.safetensors"
        if not path.exists():
            return None
        try:
            with safetensors.safe_open(path, framework="numpy") as file:
                entry = json.loads(file.metadata()["entry"])
            return Paused(entry["predictions"], safetensors.numpy.load_file(path))
        except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
            logging.warning("%s is damaged (%s); its session starts again.", path, error)
            return None

    def pause(self, key: str, paused: Paused) -> None:
        arrays = {name: np.ascontiguousarray(value) for name, value in paused.snapshot.items()}
        content = safetensors.numpy.save(arrays, metadata={"entry": _entry(paused.predictions)})
        files.write_whole(self._folder / f"{key}.safetensors", content)


def _entry(predictions: list[Any]) -> str:
    return json.dumps({"format_version": FORMAT_VERSION, "predictions": predictions})
