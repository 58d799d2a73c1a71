"""A training run's metrics as they come, in `metrics.jsonl` and as TensorBoard events."""

import contextlib
import importlib.util
import json
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from fastflex_jax.storage import files, ownership, paths
from fastflex_jax.system import hosts
from fastflex_jax.training.loop import Hooks

METRICS = "metrics.jsonl"
FILES = (METRICS, ownership.EVENTS)
# An object in a bucket can only be replaced whole, and at most once a second.
_SECONDS_BETWEEN_WRITES = {False: 1, True: 30}

Row = Mapping[str, float]


@contextlib.contextmanager
def logging_to(folder: Path, hooks: Hooks) -> Iterator[Hooks]:
    """Hooks that also write the metrics. A resumed run replaces the steps that it repeats."""

    def on_progress(metrics: dict[str, float]) -> None:
        if hosts.is_first():
            log.add(metrics)
        if hooks.on_progress:
            hooks.on_progress(metrics)

    with tempfile.TemporaryDirectory() as scratch, contextlib.closing(_Log(folder, scratch)) as log:
        yield hooks._replace(on_progress=on_progress)


class _Log:
    """Events for a bucket are written in `scratch`, and copied from there."""

    def __init__(self, folder: Path, scratch: str) -> None:
        self._folder, self._in_bucket, self._scratch = folder, paths.in_bucket(folder), scratch
        self._rows: list[Row] = []
        self._written, self._written_at = 0, 0.0
        self._events: Any = None

    def add(self, row: Row) -> None:
        if not self._rows:
            self._start(int(row["step"]))
        self._rows.append({**row, "time": round(time.time(), 2)})
        self._add_event(self._rows[-1])
        is_due = time.monotonic() - self._written_at > _SECONDS_BETWEEN_WRITES[self._in_bucket]
        if is_due or "validation_loss" in row:  # A checkpoint follows a validation.
            self._write()

    def close(self) -> None:
        if self._events:
            self._events.close()
        if self._rows:
            self._write()

    def _start(self, step: int) -> None:
        """TensorBoard reads on from its place in a file, so each start needs a new one."""
        with contextlib.suppress(FileNotFoundError, ValueError):  # A kill can cut the last line.
            for line in (self._folder / METRICS).read_bytes().splitlines():
                self._rows += [row] if (row := json.loads(line))["step"] < step else []
        if not importlib.util.find_spec("tensorboardX"):  # Accelerator images may lack it.
            return
        from tensorboardX import SummaryWriter

        self._events = SummaryWriter(
            self._scratch if self._in_bucket else str(self._folder),
            purge_step=step,
            flush_secs=1,
            filename_suffix=f".{time.time_ns()}.fastflex",
        )
        # Release 0.2.0 gave its one file a name that TensorBoard would take for the newest.
        if (single := self._folder / ownership.EVENTS).exists():
            for row in self._rows:
                self._add_event(row)
            single.unlink()

    def _add_event(self, row: Row) -> None:
        for name in sorted(row.keys() - {"step", "time"}) if self._events else ():
            self._events.add_scalar(name, row[name], int(row["step"]), row["time"])

    def _write(self) -> None:
        if self._written and not self._in_bucket:  # `tail -f` follows a file that is appended to.
            with (self._folder / METRICS).open("ab") as file:
                file.write(files.json_lines(self._rows[self._written :]).encode())
        else:
            files.write_json_lines(self._folder / METRICS, self._rows)
        for events in Path(self._scratch).iterdir():
            files.write_whole(self._folder / events.name, events.read_bytes())
        self._written, self._written_at = len(self._rows), time.monotonic()
