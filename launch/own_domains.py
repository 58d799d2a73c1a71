"""The text task with its default settings, on three domains that it has no code for.

    python launch/own_domains.py --out runs/own_domains

About 25 minutes. Expect 98% on the blocks world, and each domain done within 15 minutes.
"""

import dataclasses
import runpy
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import fastflex_jax as ff
from fastflex_jax.cli.experiments import Context, Experiment, Figures
from fastflex_jax.errors import StoppedError
from fastflex_jax.reports.page import Section, Table, percent
from fastflex_jax.sessions import outcomes
from fastflex_jax.sessions.turns import Turn
from fastflex_jax.storage import files, runs
from fastflex_jax.tasks.blocks.corpus import Corpus
from fastflex_jax.tasks.blocks.world import COLOURS
from fastflex_jax.tasks.text.pretraining import predict_offline

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"


@dataclasses.dataclass(frozen=True)
class Size:
    """`options` are given to `pretrain`, in place of its defaults."""

    domains: tuple[str, ...] = ("shelves", "blocks", "strings")
    options: tuple[tuple[str, Any], ...] = ()


def write_shelves(folder: Path) -> dict[str, Any]:
    runpy.run_path(str(EXAMPLES / "shelves.py"))["main"](folder / "train.csv", folder / "test.csv")
    return {"data": folder / "train.csv", "tokens": "words"}


def write_blocks(folder: Path) -> dict[str, Any]:
    def text(state: Any) -> str:
        return " # ".join(" ".join(COLOURS[block] for block in pile) or "X" for pile in state)

    for split in ("train", "test"):
        turns = [Turn(text(t.state), t.utterance, text(t.target)) for t in Corpus().split(split)]
        lines = (",".join(turn) + "\n" for turn in (Turn._fields, *turns))
        files.write_whole(folder / f"{split}.csv", "".join(lines))
    return {"data": folder / "train.csv", "tokens": "words"}


def write_strings(folder: Path) -> dict[str, Any]:
    write = runpy.run_path(str(EXAMPLES / "string_editors.py"))["write_sessions"]
    write(folder / "train", speakers=15_625)
    write(folder, speakers=20, seed=1)
    (folder / "speakers.csv").replace(folder / "test.csv")
    return {"data": folder / "train", "tokens": "characters"}


# How to write each domain's files, and what is new in its `test.csv`.
DOMAINS: dict[str, tuple[Callable[[Path], dict[str, Any]], str]] = {
    "shelves": (write_shelves, "verbs"),
    "blocks": (write_blocks, "instructions and piles"),
    "strings": (write_strings, "simulated speakers"),
}


def train_and_test(context: Context, name: str, size: Size) -> Figures:
    def heed_stop(_: object) -> None:
        if context.engine.stop.is_set():
            raise StoppedError(f"stopped; {name} will start again, so that its time is whole")

    (folder := context.progress / name).mkdir(parents=True, exist_ok=True)
    options = DOMAINS[name][0](folder) | dict(size.options)
    start = time.monotonic()
    model: Any = ff.pretrain(
        task="text", folder=folder / "model", overwrite=True, callback=heed_stop, **options
    )
    seconds, results = time.monotonic() - start, runs.read_results(folder / "model")
    sessions = ff.read_sessions(folder / "test.csv", task="text")
    played = [outcomes.Outcome(s, tuple(predict_offline(model, s.turns))) for s in sessions]
    return {
        "rows": sum(results["config"]["rows"].values()),
        "steps": results["history"][-1]["step"],
        "seconds": seconds,
        "held_out": results["accuracy"],
        "new": outcomes.online_accuracy(played),
        "new_turns": sum(len(session.turns) for session in sessions),
    }


def measure(context: Context, size: Size) -> Figures:
    for name in size.domains:
        if not (kept := context.progress / f"{name}.json").is_file():
            files.write_json(kept, train_and_test(context, name, size))
    return {name: files.read_json(context.progress / f"{name}.json") for name in size.domains}


def present(figures: Figures) -> list[Section]:
    method = (
        "One run of each, with seed 0. Minutes cover all of pretrain, from reading the files to "
        "the report. Held-out rows are the test set that it keeps for itself. The last figure is "
        "on a separate file, with no online learning. Both are whole states right, in percent."
    )
    rows = [
        [
            name,
            f"{row['rows']:,}",
            f"{row['steps']:,}",
            f"{row['seconds'] / 60:.1f}",
            percent(row["held_out"]),
            f"{percent(row['new'])}, on {row['new_turns']:,} rows with new {DOMAINS[name][1]}",
        ]
        for name, row in figures.items()
    ]
    header = ["domain", "rows", "steps", "minutes", "held-out rows", "new material"]
    return [Section("Default settings", [method, Table(header, rows)])]


_TINY = Size(("shelves",), (("steps", 1), ("width", 8), ("conv_layers", 1), ("batch_size", 4)))
EXPERIMENT = Experiment(
    "launch/own_domains.py",
    "The text task on three domains",
    __doc__,
    {"two_cores": Size(), "paper": Size(), "tiny": _TINY},
    measure,
    present,
)

if __name__ == "__main__":
    EXPERIMENT.launch()
