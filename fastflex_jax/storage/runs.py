"""The `--out` folder of a run: who holds it, what it was started with, and what it produced."""

import contextlib
import importlib.metadata
import itertools
import json
import platform
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import jax

from fastflex_jax import __version__
from fastflex_jax.errors import FastflexError, InputError
from fastflex_jax.storage import files, ownership, paths, records, sharing
from fastflex_jax.storage.ownership import FIGURES, PREDICTIONS, PROGRESS, REPORT, RESULTS, STARTED
from fastflex_jax.system import hosts, runtime

FORMAT_VERSION = 1
_RELEASE_BEFORE_THIS_FIELD = "0.1.0"
_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")


class Report(NamedTuple):
    """A page, and the title and SVG of each of its plots."""

    html: str
    plots: Sequence[tuple[str, str]] = ()


class Run:
    """A folder that this process holds. Nothing in it changes before `begin` or `finish`.

    Attributes:
      results: the content of `results.json`, once the run has finished.
    """

    def __init__(
        self, folder: Path, command: str, config: Mapping[str, Any], outputs: Sequence[str]
    ) -> None:
        self.folder, self.command, self.config = folder, command, config
        self.results: dict[str, Any] | None = None
        self._identity = json.loads(json.dumps({"command": command, "config": config}))
        self._outputs = list(outputs)
        self._began, self._has_begun = time.monotonic(), False
        self._releases = [__version__]
        self._replaced: list[Path] = []

    def begin(self) -> Path:
        """Removes any run that this one replaces, and gives the folder for progress.

        Call it on every host, once the run is known to be valid.
        """

        def record() -> None:
            ownership.remove(self.folder, self._replaced + ownership.unfinished_files(self.folder))
            files.write_json(self.folder / STARTED, self._record())

        if not self._has_begun:
            _on_first_host(record)
            self._has_begun = True
        return self.folder / PROGRESS

    def finish(
        self,
        figures: Mapping[str, Any],
        report: Report,
        predictions: Iterable[Mapping[str, Any]] | None = None,
    ) -> dict[str, Any]:
        """Writes the outputs. `results.json` comes last, and marks the run as finished."""
        self.begin()
        plots = self._claim_figures(report.plots) if hosts.is_first() else {}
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
            for name, content in {**plots, REPORT: report.html}.items():
                files.write_whole(self.folder / name, content)
            files.write_json(self.folder / RESULTS, self.results)
        return self.results

    def _claim_figures(self, plots: Sequence[tuple[str, str]]) -> dict[str, str]:
        """Gives each plot a file name that is free or this run's, and records it as an output."""
        claimed: dict[str, str] = {}
        for title, svg in plots:
            stem = f"{FIGURES}/{'_'.join(re.findall('[a-z0-9]+', title.lower()))[:80] or 'figure'}"
            names = (f"{stem}{f'_{n}' * (n > 1)}.svg" for n in itertools.count(1))
            free = (n for n in names if n in self._outputs or not (self.folder / n).exists())
            claimed[next(name for name in free if name not in claimed)] = svg
        if claimed:
            self._outputs = list(dict.fromkeys([*self._outputs, *claimed]))
            files.write_json(self.folder / STARTED, self._record())
        return claimed

    def _record(self) -> dict[str, Any]:
        seconds = round(time.monotonic() - self._began, 1)
        made = {"seconds": seconds, "releases": self._releases, "outputs": self._outputs}
        return {"format_version": FORMAT_VERSION, **self._identity, **made}

    def _claim(self, overwrite: bool, inputs: Iterable[Path]) -> None:
        earlier = read_record(self.folder)
        outputs = ownership.recorded_outputs(earlier) if earlier else []
        theirs = ownership.files_of(self.folder, outputs) if earlier else []
        theirs = [path for path in theirs if not path.is_dir()]
        in_the_way = ownership.files_of(self.folder, self._outputs)
        at_risk = {path.resolve() for path in in_the_way + theirs * overwrite}
        if lost := [path for path in inputs if path.resolve() in at_risk]:
            raise InputError(f"this run would replace its input {lost[0]}; choose another --out")
        if earlier and not overwrite:
            self._resume(earlier)
            if (self.folder / RESULTS).exists():
                return
        if foreign := sorted(set(in_the_way) - set(theirs), key=str):
            raise InputError(
                f"{foreign[0]} already exists, and no run recorded in {self.folder} wrote it; "
                "move it, or choose another --out"
            )
        self._replaced = theirs * overwrite

    def _resume(self, earlier: Mapping[str, Any]) -> None:
        was: Any = {name: earlier.get(name) for name in self._identity}
        if self.command == was["command"] == "regset train" and was["config"].get("pretrained"):
            was["config"] = {**was["config"], "size": None}  # Up to 0.3.0, it was stored as "tiny".
        if frozen := (was["config"] or {}).get("frozen"):  # Up to 0.3.0, this layer was `head`.
            frozen = [path.replace("gate/head/", "gate/proposal_score/") for path in frozen]
            was["config"] = {**was["config"], "frozen": sorted(frozen)}
        if changes := list(_differences(was, self._identity)):
            more = f"; and {len(changes) - 5} more" if len(changes) > 5 else ""
            raise InputError(
                f"{self.folder} holds a different run ({'; '.join(changes[:5])}{more}); choose "
                "another --out, or pass --overwrite to replace it"
            )
        self._outputs += [n for n in ownership.recorded_outputs(earlier) if n.startswith(FIGURES)]
        self._began -= earlier.get("seconds", 0)
        # Rounding can differ between releases, so results name each one that worked on them.
        releases = earlier.get("releases", [_RELEASE_BEFORE_THIS_FIELD])
        self._releases = list(dict.fromkeys([*releases, __version__]))

    def _note_time_spent(self) -> None:
        with contextlib.suppress(FastflexError):  # A full disk must not hide the first error.
            if self._has_begun and hosts.is_first():
                files.write_json(self.folder / STARTED, self._record())


@contextlib.contextmanager
def open_run(
    folder: Path,
    command: str,
    config: Mapping[str, Any],
    *,
    overwrite: bool = False,
    outputs: Sequence[str] = (PREDICTIONS,),
    inputs: Iterable[Path] = (),
) -> Iterator[Run]:
    """Starts a run, or resumes the one in `folder` if its command and configuration are the same.

    Args:
      overwrite: replace the run that is recorded there. Files that it did not write stay.
      outputs: the files that this run writes, besides its results, its report and its progress.
      inputs: files that it reads. It is refused if it would replace one.
    """
    run = Run(folder, command, config, outputs)
    if len(set(hosts.from_each(records.digest(run._identity)))) > 1:
        raise InputError("the hosts differ in their flags or in the content of their input files")
    with paths.reaching(folder), contextlib.ExitStack() as stack:
        _on_first_host(lambda: stack.enter_context(locked(folder)))
        sharing.require_shared(folder)
        _on_first_host(lambda: run._claim(overwrite, inputs))
        if not overwrite and (folder / RESULTS).exists():
            run.results = read_results(folder)
        stack.callback(run._note_time_spent)
        hosts.wait_for_all()  # So that no host finishes before another has looked for results.
        yield run


def _on_first_host(action: Callable[[], object]) -> None:
    """If it fails, every host raises its error."""
    failure = ""
    try:
        if hosts.is_first():
            with paths.reaching():
                action()
    except (FastflexError, OSError) as error:
        failure = json.dumps([type(error) is InputError, str(error)])
    if failure := hosts.from_each(failure)[0]:
        is_bad_input, message = json.loads(failure)
        raise InputError(message) if is_bad_input else FastflexError(message)


def read_results(folder: Path) -> dict[str, Any]:
    return files.read_stored(folder / RESULTS, FORMAT_VERSION)


def read_record(folder: Path) -> dict[str, Any]:
    """What the run in this folder was started with. Empty if there is none."""
    if (folder / STARTED).is_file():
        return files.read_stored(folder / STARTED, FORMAT_VERSION)
    with contextlib.suppress(InputError):
        return results if "command" in (results := read_results(folder)) else {}
    return {}


def devices_of(folder: Path | None, overwrite: bool) -> dict[str, int]:
    """For a run's configuration: the `devices` that its default batch fills, if there are several.

    A run that resumes keeps its first count, and so its batches, on any number of devices.
    """
    earlier = read_record(folder) if folder and not overwrite else {}
    count = earlier["config"].get("devices", 1) if "config" in earlier else jax.device_count()
    return {"devices": count} if count > 1 else {}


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
    """The system releases this lock when its process dies. A bucket has no such locks."""
    if paths.in_bucket(folder):
        yield
        return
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
