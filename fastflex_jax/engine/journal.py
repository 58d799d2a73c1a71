"""Progress on disk: the predictions of finished sessions, and the learners of interrupted ones."""

import contextlib
import json
import statistics
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from absl import logging

from fastflex_jax import __version__
from fastflex_jax.engine.codecs import Template
from fastflex_jax.engine.learners import Prediction, Snapshot
from fastflex_jax.errors import InputError
from fastflex_jax.storage import files, records, snapshots

FORMAT_VERSION = 1
_BATCHES, _SIZES = "batches", "sizes"


class Paused(NamedTuple):
    predictions: list[Prediction]
    snapshot: Snapshot


class Journal:
    """One file for each session, so that hosts can share a folder without locks.

    An entry that is damaged counts as absent: its session is run again. Sessions that are finished
    in one of `others` count as finished.
    """

    def __init__(self, folder: Path, others: Sequence[Path] = ()) -> None:
        self._folder = folder
        self._others = others

    def finished(self, key: str) -> list[Prediction] | None:
        for folder in (self._folder, *self._others):
            with contextlib.suppress(FileNotFoundError, ValueError, KeyError, TypeError):
                entry = json.loads((folder / f"{key}.json").read_bytes())
                if entry["format_version"] <= FORMAT_VERSION:
                    return _predictions(entry)
        return None

    def cpu_seconds(self, key: str) -> float | None:
        """Those of a finished session's median turn, if it was played alone."""
        with contextlib.suppress(FileNotFoundError, ValueError):
            return json.loads((self._folder / f"{key}.json").read_bytes()).get("cpu_seconds")
        return None

    def finish(self, key: str, predictions: list[Prediction], times: Sequence[float] = ()) -> None:
        entry = _entry(predictions) | ({"cpu_seconds": statistics.median(times)} if times else {})
        files.write_whole(self._folder / f"{key}.json", json.dumps(entry))
        (self._folder / f"{key}.safetensors").unlink(missing_ok=True)

    def paused(self, key: str) -> Paused | None:
        path = self._folder / f"{key}.safetensors"
        if not path.exists():
            return None
        try:
            snapshot, entry = snapshots.read(path, FORMAT_VERSION)
            return Paused(_predictions(entry), snapshot)
        except (InputError, KeyError) as error:
            logging.warning("%s is damaged (%s); its session starts again.", path, error)
            return None

    def pause(self, key: str, paused: Paused) -> None:
        path = self._folder / f"{key}.safetensors"
        snapshots.write(path, paused.snapshot, _entry(paused.predictions))

    def size(self, key: str) -> Template | None:
        """The padding that holds all of a session's turns, if some host has encoded it."""
        with contextlib.suppress(FileNotFoundError, ValueError, TypeError):
            return Template.from_json(json.loads(self._size_file(key).read_bytes()))
        return None

    def note_size(self, key: str, size: Template) -> None:
        files.write_whole(self._size_file(key), json.dumps(size.to_json()))

    def _size_file(self, key: str) -> Path:
        # Another release may encode a session differently.
        return self._folder / _SIZES / f"{records.digest([key, __version__])}.json"

    def note_batch(self, layout: Mapping[str, Any]) -> None:
        files.write_json(self._folder / _BATCHES / f"{records.digest(layout)}.json", layout)

    def figures(self) -> dict[str, Any]:
        """For `results.json`. Wide batches repeat exactly only with the same widths and shapes."""
        found = sorted(self._folder.glob(f"{_BATCHES}/{'[0-9a-f]' * 16}.json"), key=str)
        return {"batches": list(map(files.read_json, found))} if found else {}


class Progress:
    """One session's predictions so far. They are kept in a journal if it has one, and a key."""

    def __init__(
        self,
        turns: int,
        journal: Journal | None = None,
        key: str | None = None,
        on_turns: Callable[[int], object] = lambda _: None,
    ) -> None:
        self._journal, self._key = journal if key else None, key or ""
        self._turns, self._on_turns = turns, on_turns
        self.predictions: list[Prediction] = []
        self.snapshot: Snapshot = {}
        self.cpu_seconds: list[float] = []

    @property
    def turns_left(self) -> int:
        return self._turns - len(self.predictions)

    def look_for_result(self) -> None:
        if self._journal and self.turns_left and (found := self._journal.finished(self._key)):
            self._on_turns(self.turns_left)
            self.predictions = found

    def resume(self) -> None:
        if self._journal and (paused := self._journal.paused(self._key)):
            self.predictions, self.snapshot = paused
            self._on_turns(len(self.predictions))

    def add(self, prediction: Prediction) -> None:
        self.predictions.append(prediction)
        if not self.turns_left:
            self.snapshot = {}
            if self._journal:
                self._journal.finish(self._key, self.predictions, self.cpu_seconds)
        self._on_turns(1)

    def pause(self, snapshot: Snapshot) -> None:
        if self._journal:
            self._journal.pause(self._key, Paused(self.predictions, snapshot))


def _entry(predictions: list[Prediction]) -> dict[str, Any]:
    return {"format_version": FORMAT_VERSION, "predictions": [p.to_json() for p in predictions]}


def _predictions(entry: Mapping[str, Any]) -> list[Prediction]:
    return [Prediction(**_migrated(stored)) for stored in entry["predictions"]]


def _migrated(stored: Any) -> dict[str, Any]:
    """Release 0.1.0 stored a prediction's bare output, or else only its guesses."""
    if not isinstance(stored, dict):
        return {"output": stored}
    return stored if "output" in stored else {"output": stored["guesses"][0][0], **stored}
