"""The `--out` folder of a run: who holds it, what it was started with, and what it produced."""

import contextlib
import importlib.metadata
import json
import platform
import shutil
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import jax

from fastflex_jax import __version__, hosts, runtime
from fastflex_jax.errors import FastflexError, InputError
from fastflex_jax.storage import files

FORMAT_VERSION = 1
RESULTS, PREDICTIONS, REPORT = "results.json", "predictions.jsonl", "report.html"
STARTED, PROGRESS = "run.json", "progress"
_RELEASE_BEFORE_THIS_FIELD = "0.1.0"
_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")


class Run:
    """A folder that this process holds.

    Attributes:
      progress: the folder for checkpoints and journals.
      results: the content of `results.json`, once the run has finished.
    """

    def __init__(self, folder: Path, command: str, config: Mapping[str, Any]) -> None:
        self.folder = folder
        self.progress = folder / PROGRESS
        self.results: dict[str, Any] | None = None
        self._identity = json.loads(json.dumps({"command": command, "config": config}))
        self._began = time.monotonic()
        self._releases = [__version__]

    def finish(
        self,
        figures: Mapping[str, Any],
        report: str,
        predictions: Iterable[Mapping[str, Any]] | None = None,
    ) -> dict[str, Any]:
        """Writes the outputs. `results.json` comes last, and marks the run as finished."""
        self.results = {
            **self._record(),
            "seed": self._identity["config"].get("seed"),
            "versions": versions(),
            "device": describe_device(),
            **figures,
        }
        if hosts.is_first():
            if predictions is not None:
                files.write_json_lines(self.folder / PREDICTIONS, predictions)
            files.write_whole(self.folder / REPORT, report)
            files.write_json(self.folder / RESULTS, self.results)
        return self.results

    def withdraw(self) -> None:
        """Frees the folder of a run that wrote nothing, so that other settings can use it."""
        (self.folder / STARTED).unlink(missing_ok=True)

    def _record(self) -> dict[str, Any]:
        seconds = round(time.monotonic() - self._began, 1)
        made = {"seconds": seconds, "releases": self._releases}
        return {"format_version": FORMAT_VERSION, **self._identity, **made}

    def _claim(self, overwrite: bool, outputs: Sequence[str]) -> None:
        paths = [self.folder / name for name in (RESULTS, PREDICTIONS, REPORT, PROGRESS, *outputs)]
        started = self.folder / STARTED
        advice = "choose another --out, or pass --overwrite to replace it"
        if overwrite:
            for path in (*paths, started):
                shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        if started.exists():
            earlier = files.read_stored(started, FORMAT_VERSION)
            was = {name: earlier.get(name) for name in self._identity}
            if changes := list(_differences(was, self._identity)):
                more = f"; and {len(changes) - 5} more" if len(changes) > 5 else ""
                listed = "; ".join(changes[:5]) + more
                raise InputError(f"{self.folder} holds a different run ({listed}); {advice}")
            self._began -= earlier.get("seconds", 0)
            # Rounding can differ between releases, so results name each one that worked on them.
            releases = earlier.get("releases", [_RELEASE_BEFORE_THIS_FIELD])
            self._releases = list(dict.fromkeys([*releases, __version__]))
        elif taken := [path for path in paths if path.exists()]:
            raise InputError(f"{taken[0]} already exists; {advice}")
        if not (self.folder / RESULTS).exists():
            files.write_json(started, self._record())
        for leftover in self.folder.glob(".*.partial"):
            leftover.unlink()

    def _note_time_spent(self) -> None:
        with contextlib.suppress(FastflexError):  # A full disk must not hide the first error.
            if (self.folder / STARTED).exists():
                files.write_json(self.folder / STARTED, self._record())


@contextlib.contextmanager
def open_run(
    folder: Path,
    command: str,
    config: Mapping[str, Any],
    *,
    overwrite: bool = False,
    outputs: Sequence[str] = (),
) -> Iterator[Run]:
    """Starts a run, or resumes the one in `folder` if its command and configuration are the same.

    Args:
      overwrite: deletes an earlier run's files first. Other files stay.
      outputs: the names of any further files that this command writes.
    """
    run = Run(folder, command, config)
    with contextlib.ExitStack() as stack:
        refused = True
        try:
            if hosts.is_first():
                stack.enter_context(locked(folder))
                run._claim(overwrite, outputs)
            refused = False
        finally:
            refused = hosts.any_host(refused)
        if refused:
            raise InputError(f"{folder}: process 0 refused this run, and its log says why")
        if (folder / RESULTS).exists():
            run.results = read_results(folder)
        elif hosts.is_first():
            stack.callback(run._note_time_spent)
        hosts.wait_for_all()  # So that no host finishes before another has looked for results.
        yield run


def read_results(folder: Path) -> dict[str, Any]:
    return files.read_stored(folder / RESULTS, FORMAT_VERSION)


def recorded_config(folder: Path) -> dict[str, Any]:
    """What the run in this folder was started with. Empty if there is none."""
    started = folder / STARTED
    return files.read_stored(started, FORMAT_VERSION).get("config", {}) if started.exists() else {}


def versions() -> dict[str, str]:
    found = {name: importlib.metadata.version(name) for name in _LIBRARIES}
    return {"fastflex-jax": __version__, "python": platform.python_version(), **found}


def describe_device() -> dict[str, Any]:
    device = jax.devices()[0]
    return {
        "platform": device.platform,
        "kind": _processor() if device.platform == "cpu" else device.device_kind,
        "count": jax.device_count(),
        "hosts": jax.process_count(),
        "cpu_cores": runtime.usable_cores(),
    }


def _processor() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system releases this lock when its process dies, so a killed run leaves none behind."""
    lock = filelock.FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"{folder} is in use by another run that is still going") from None
    except OSError as error:
        raise InputError(f"{folder}: cannot use this as a folder: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()


def _differences(was: Any, now: Any, name: str = "") -> Iterator[str]:
    if isinstance(was, dict) and isinstance(now, dict):
        for key in {**was, **now}:
            path = key if name in ("", "config") else f"{name}.{key}"
            yield from _differences(was.get(key), now.get(key), path)
    elif was != now:
        before, after = ("absent" if value is None else value for value in (was, now))
        yield f"{name} was {before} and is now {after}"
