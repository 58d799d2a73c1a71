"""Runs Python with this checkout or with an earlier release, which it takes from git's history."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import speed

from fastflex_jax.cli.experiments import Context
from fastflex_jax.errors import FastflexError
from fastflex_jax.storage import files

ROOT = Path(__file__).resolve().parent.parent
LAST_RELEASE = "ad031c8"
_PROBES = ROOT / "benchmarks" / "probes.py"


class Bench(NamedTuple):
    """`trees` are the release and this checkout. `scratch` has the speakers and a fresh cache."""

    trees: tuple[Path, Path]
    scratch: str

    def run(self, tree: Path, *arguments: object) -> tuple[str, float]:
        """What Python prints with the package in `tree`, and the seconds that it takes."""
        command, began = [sys.executable, *map(str, arguments)], time.perf_counter()
        ran = subprocess.run(command, capture_output=True, **self._options(tree))
        if ran.returncode:
            raise FastflexError(f"{' '.join(command)} failed:\n{ran.stderr[-2000:]}")
        return ran.stdout, time.perf_counter() - began

    def probe(self, tree: Path, *arguments: object) -> Any:
        """What a function of `probes.py` gives, in a process of its own."""
        return json.loads(self.run(tree, _PROBES, *arguments)[0])

    @contextlib.contextmanager
    def serving(self, tree: Path, *arguments: str) -> Iterator[Callable[[object], Any]]:
        """Starts a probe that answers each line of JSON with another, and gives a way to ask it."""
        command, pipe = [sys.executable, str(_PROBES), *arguments], subprocess.PIPE
        process: Any = subprocess.Popen(command, stdin=pipe, stdout=pipe, **self._options(tree))

        def ask(question: object) -> Any:
            print(json.dumps(question), file=process.stdin, flush=True)
            if not (answer := process.stdout.readline()):
                raise FastflexError(f"{' '.join(command)} failed")
            return json.loads(answer)

        with process:
            yield ask
            process.communicate()

    def time_adapt(self, learner: str, *commands: tuple, rounds: int = 1) -> list[list[float]]:
        """For each tree with its flags, the seconds of `adapt` in each round, once it is compiled.

        The commands take turns, since a machine's speed wanders.
        """
        places = f"--sessions={self.scratch}/speakers", f"--out={self.scratch}/out", "--overwrite"

        def adapt(tree: Path, *flags: str) -> float:
            command = "-m", "fastflex_jax", "adapt", f"--learner={learner}"
            return self.run(tree, *command, *places, *flags)[1]

        for command in commands:
            adapt(*command, *["--steps=1"] * (command[0] == ROOT))
        seconds = [adapt(*command) for command in commands * rounds]
        return [seconds[number :: len(commands)] for number in range(len(commands))]

    def _options(self, tree: Path) -> dict[str, Any]:
        env = {**os.environ, "PYTHONPATH": str(tree), "FASTFLEX_CACHE": self.scratch}
        return {"env": env, "cwd": tree, "text": True}


@contextlib.contextmanager
def beside(release: str | None, context: Context, speakers: int) -> Iterator[Bench]:
    """With so many evenly spaced test speakers. With no `release`, both trees are this checkout."""
    with tempfile.TemporaryDirectory(prefix="fastflex-benchmark-") as scratch:
        before = Path(scratch, "release") if release else ROOT
        if release:
            before.mkdir()
            archive = subprocess.check_output(["git", "archive", release], cwd=ROOT)
            subprocess.run(["tar", "-x"], input=archive, cwd=before, check=True)
        sessions = context.sessions("shrdlurn", "test")
        for n in speed.spaced(speakers, len(sessions)):
            rows = (turn._asdict() for turn in sessions[n].turns)
            files.write_json_lines(Path(scratch, "speakers", f"{n}.jsonl"), rows)
        yield Bench((before, ROOT), scratch)
