"""Which files in a run's folder the run wrote. Nothing else there is ever removed or replaced."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from fastflex_jax.storage import files, paths

RESULTS, PREDICTIONS, REPORT = "results.json", "predictions.jsonl", "report.html"
STARTED, PROGRESS, FIGURES = "run.json", "progress", "figures"
# Among a run's outputs, this also stands for each `events.out.tfevents.*.fastflex`.
EVENTS = "events.out.tfevents.fastflex"

_DIGEST = "[0-9a-f]{16}"
# What Orbax puts in the folder of a step.
CHECKPOINT_PARTS = re.compile(
    r"(state|notes)([.-].*tmp.*)?|_CHECKPOINT_METADATA|commit_success\.txt"
)
_IN_PROGRESS = re.compile(
    rf"{_DIGEST}-{_DIGEST}\.(json|safetensors)|(batches|sizes)/{_DIGEST}\.json|case\d+\.json"
    rf"|({_DIGEST}/)?(start_\d+/)?\d+(\.orbax-checkpoint-tmp[^/]*)?"
    rf"/({CHECKPOINT_PARTS.pattern})(/.*)?"
)


def files_of(folder: Path, outputs: Iterable[str]) -> list[Path]:
    """Those that exist, of a run with these outputs, in the order in which to remove them."""
    named = [folder / name for name in (RESULTS, REPORT, *outputs)]
    if folder / EVENTS in named:
        named += sorted(folder.glob("events.out.tfevents.*.fastflex"), key=str)
    kept = (p for name, p in _walk(folder / PROGRESS) if _IN_PROGRESS.fullmatch(name))
    return [path for path in (*named, *kept, folder / STARTED) if path.exists()]


def unfinished_files(folder: Path) -> list[Path]:
    if paths.in_bucket(folder):
        return []
    found = [*folder.iterdir(), *(path for _, path in _walk(folder / PROGRESS))]
    return [path for path in found if files.PARTIAL.fullmatch(path.name)]


def remove(folder: Path, doomed: Iterable[Path]) -> None:
    """Removes files, and the folders that this leaves empty."""
    for path in doomed:
        path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            while (path := path.parent) != folder and not paths.in_bucket(path):
                path.rmdir()


def recorded_outputs(record: Mapping[str, Any]) -> list[str]:
    """From a `run.json` or a `results.json`. Those of release 0.1.0 do not list their outputs."""
    if "outputs" in record:
        return [name for name in record["outputs"] if re.fullmatch(r"\w[\w.]*(/\w[\w.]*)?", name)]
    config, model = record.get("config", {}), ["config.json", "model.safetensors"]
    match record.get("command", ""):
        case "adapt" | "demo" | "regset evaluate":
            return [PREDICTIONS]
        case "pretrain":
            return [PREDICTIONS, *model]
        case "regset train":
            tokenizer = ["tokenizer_config.json"] * (config["arch"] == "byt5")
            tokenizer += ["tokenizer.json"] * bool(config.get("pretrained"))
            return [PREDICTIONS, *model, *tokenizer, "training_regexes.txt"]
        case "regset generate":
            return [
                f"{s}/{split}.jsonl" for s in config["sets"] for split in ("train", "dev", "test")
            ]
        case command if command.startswith("launch/bundle_"):
            return [f"model/{name}" for name in model]
    return []


def _walk(folder: Path) -> Iterator[tuple[str, Path]]:
    """Each file under a folder, with its name from there."""
    if paths.in_bucket(folder):  # One listing, and not one for each level.
        names = folder.fs.find(folder.path)  # type: ignore[attr-defined]
        inside = (name.removeprefix(f"{folder.path}/") for name in names)  # type: ignore[attr-defined]
        return ((name, folder / name) for name in inside if not name.endswith("/"))
    found = (path for path in folder.rglob("*") if not path.is_dir())
    return ((path.relative_to(folder).as_posix(), path) for path in found)
