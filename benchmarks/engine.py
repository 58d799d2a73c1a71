"""The engine's waits, widths and memory, beside those of the last release.

    python benchmarks/engine.py --out runs/engine

About 20 minutes on two idle cores. It needs this repository's history, to check that release out.
"""

import dataclasses
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import speed

from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.errors import FastflexError
from fastflex_jax.reports.page import Section, Table
from fastflex_jax.storage import files

ROOT = Path(__file__).resolve().parent.parent
NOW, BEFORE = "now", "before"
LEARNERS = {
    "the ensemble": ("ensemble", "seq2conv"),
    "the meta-learner": ("meta", "meta"),
    "the prior": ("prior", "prior"),
    "the ensemble, on text": ("ensemble", "strings"),
    "the meta-learner, on text": ("meta", "strings"),
}


@dataclasses.dataclass(frozen=True)
class Size:
    """
    Attributes:
      release: the commit to compare with. None compares this checkout with itself.
      steps, wide_steps: for each turn, by default and in the comparison of widths.
    """

    release: str | None = "e07d90d"
    learners: tuple[str, ...] = tuple(LEARNERS)
    speakers: int = 16
    steps: int = 100
    wide_steps: int = 20
    rounds: int = 2
    learner: str = "ensemble"


def run(tree: Path, cache: str, *arguments: object) -> tuple[str, float]:
    """What Python prints with the package in `tree`, and the seconds that it takes."""
    env = {**os.environ, "PYTHONPATH": str(tree), "FASTFLEX_CACHE": cache}
    command, began = [sys.executable, *map(str, arguments)], time.perf_counter()
    ran = subprocess.run(command, env=env, cwd=tree, capture_output=True, text=True)
    if ran.returncode:
        raise FastflexError(f"{' '.join(command)} failed:\n{ran.stderr[-2000:]}")
    return ran.stdout, time.perf_counter() - began


def measure(context: Context, size: Size) -> Figures:
    with tempfile.TemporaryDirectory(prefix="fastflex-benchmark-") as scratch:
        trees = {BEFORE: Path(scratch, "release") if size.release else ROOT, NOW: ROOT}
        if size.release:
            trees[BEFORE].mkdir()
            archive = subprocess.check_output(["git", "archive", size.release], cwd=ROOT)
            subprocess.run(["tar", "-x"], input=archive, cwd=trees[BEFORE], check=True)
        speakers = context.sessions("shrdlurn", "test")
        for n in speed.spaced(size.speakers, len(speakers)):
            rows = (turn._asdict() for turn in speakers[n].turns)
            files.write_json_lines(Path(scratch, "speakers", f"{n}.jsonl"), rows)

        def kept(name: str, measurement: Callable[..., object], *arguments: object) -> object:
            if not (path := context.progress / f"{name}.json").exists():
                files.write_json(path, measurement(*arguments))
            return files.read_json(path)

        def probe(tree: Path, *arguments: object) -> object:
            return json.loads(run(tree, scratch, ROOT / "benchmarks" / "probes.py", *arguments)[0])

        def adapt(tree: Path, *flags: str) -> float:
            places = f"--sessions={scratch}/speakers", f"--out={scratch}/out", "--overwrite"
            command = "-m", "fastflex_jax", "adapt", f"--learner={size.learner}"
            return run(tree, scratch, *command, *places, *flags)[1]

        def first_turns() -> Figures:
            rounds = [
                [
                    [probe(tree, "first_turn", *LEARNERS[name]) for tree in trees.values()]
                    for name in size.learners
                ]
                for _ in range(size.rounds)
            ]
            return dict(zip(size.learners, np.mean(np.array(rounds), 0).tolist(), strict=True))

        def in_turns(*commands: tuple) -> list[float]:
            """Seconds for each command, after a run that compiles it."""
            for command in commands:
                adapt(*command, *["--steps=1"] * (command[0] == ROOT))
            return [adapt(*command) for command in commands]

        steps, wide_steps = f"--steps={size.steps}", f"--steps={size.wide_steps}"
        widths = [(ROOT, wide_steps, f"--tile_width={width}") for width in (1, 8)]
        return {
            "size": dataclasses.asdict(size),
            "first_turn": kept("first_turn", first_turns),
            "memory": kept(
                "memory", lambda: [probe(t, "gradient_memory", size.steps) for t in trees.values()]
            ),
            "widths": kept("widths", in_turns, *widths),
            "default": kept("default", in_turns, *((tree, steps) for tree in trees.values())),
        }


def present(figures: Figures) -> list[Section]:
    size = figures["size"]

    def row(name: str, pair: Sequence[float], digits: int = 0) -> list[str]:
        return [name, *(f"{each:.{digits}f}" for each in pair), f"{pair[1] / pair[0]:.2f}x"]

    rows = [
        row(f"{name}: {what} (s)", [before[part], now[part]], 1)
        for name, (before, now) in figures["first_turn"].items()
        for part, what in enumerate(("first prediction", "whole first turn"))
    ]
    rows.append(row(f"`adapt`, {size['steps']} steps a turn (s)", figures["default"]))
    rows.append(row("memory for the gradient of four turns (GiB)", figures["memory"], 2))
    method = (
        "A first turn starts in a new process with no compiled programs, after imports, and "
        f"includes loading the model. It is the mean of {size['rounds']} rounds, in which the two "
        f"sides take turns. `adapt` is one run of the whole command, on {size['speakers']} evenly "
        "spaced test speakers' full logs, with compiled programs in the cache. Memory is the "
        "compiler's plan for `jax.grad` of `rollout` with `ff.Settings()`."
    )
    widths = [row(f"`adapt`, {size['wide_steps']} steps a turn (s)", figures["widths"])]
    header = ["", f"commit {size['release']}", "now", "ratio"]
    return [
        Section("Against the last release", [method, Table(header, rows)]),
        Section("Widths", [Table(["", "one session a core", "--tile_width 8", "ratio"], widths)]),
    ]


EXPERIMENT = Experiment(
    "benchmarks/engine.py",
    "The engine",
    __doc__,
    {
        "two_cores": Size(),
        "paper": Size(),
        "tiny": Size(None, ("the prior",), 1, 0, 0, 1, "memory"),
    },
    measure,
    present,
    datasets=("shrdlurn",),
)

if __name__ == "__main__":
    EXPERIMENT.launch()
