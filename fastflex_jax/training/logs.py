"""A training run's metrics as they come, in `metrics.jsonl` and as TensorBoard events."""

import contextlib
import importlib.util
import json
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from fastflex_jax import hosts
from fastflex_jax.storage import files, paths
from fastflex_jax.training.loop import Hooks

METRICS, EVENTS = FILES = ("metrics.jsonl", "events.out.tfevents.fastflex")
# An object in a bucket can only be replaced whole, and at most once a second.
_SECONDS_BETWEEN_WRITES = {False: 1, True: 30}

Row = Mapping[str, float]


@contextlib.contextmanager
def logging_to(folder: Path, hooks: Hooks) -> Iterator[Hooks]:
    """Hooks that also write the metrics. A resumed run replaces the steps that it repeats."""
    log = _Log(folder)

    def on_progress(metrics: dict[str, float]) -> None:
        if hosts.is_first():
            log.add(metrics)
        if hooks.on_progress:
            hooks.on_progress(metrics)

    try:
        yield hooks._replace(on_progress=on_progress)
    finally:
        log.write()


class _Log:
    def __init__(self, folder: Path) -> None:
        self._folder, self._in_bucket = folder, paths.in_bucket(folder)
        self._rows: list[Row] = []
        self._written = 0
        self._written_at = 0.0

    def add(self, row: Row) -> None:
        if not self._rows:
            self._rows = [old for old in self._earlier_rows() if old["step"] < row["step"]]
        self._rows.append({**row, "time": round(time.time(), 2)})
        is_due = time.monotonic() - self._written_at > _SECONDS_BETWEEN_WRITES[self._in_bucket]
        if is_due or "validation_loss" in row:  # A checkpoint follows a validation.
            self.write()

    def write(self) -> None:
        start = 0 if self._in_bucket else self._written
        if len(self._rows) == self._written:
            return
        contents = {METRICS: files.json_lines(self._rows[start:]).encode()}
        if importlib.util.find_spec("tensorboardX"):  # Accelerator images may lack it.
            contents[EVENTS] = _events(self._rows[start:])
        for name, data in contents.items():
            if start:  # TensorBoard and `tail -f` follow a file only while it is appended to.
                with (self._folder / name).open("ab") as file:
                    file.write(data)
            else:
                files.write_whole(self._folder / name, data)
        self._written, self._written_at = len(self._rows), time.monotonic()

    def _earlier_rows(self) -> list[Row]:
        rows = []
        with contextlib.suppress(FileNotFoundError, ValueError):  # A kill can cut the last line.
            for line in (self._folder / METRICS).read_bytes().splitlines():
                rows.append(json.loads(line))
        return rows


def _events(rows: Sequence[Row]) -> bytes:
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import RecordWriter

    with tempfile.TemporaryDirectory() as folder:
        with contextlib.closing(RecordWriter(str(path := Path(folder, EVENTS)))) as writer:
            for row in rows:
                event = Event(step=int(row["step"]), wall_time=row["time"])
                for name in sorted(row.keys() - {"step", "time"}):
                    event.summary.value.add(tag=name, simple_value=row[name])
                writer.write(event.SerializeToString())
        return path.read_bytes()
