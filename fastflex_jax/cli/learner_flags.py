"""The flags that `adapt` and `sweep` share: the sessions, the learner and its settings."""

import functools
import hashlib
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from absl import flags

from fastflex_jax import catalog
from fastflex_jax.cli import progress, shell
from fastflex_jax.datasets import sources
from fastflex_jax.errors import InputError, require_range
from fastflex_jax.models import folders
from fastflex_jax.online import descent, selection
from fastflex_jax.storage import paths
from fastflex_jax.tasks.blocks import adaptation, readers, regimes
from fastflex_jax.tasks.blocks.world import Session


class _LearnerParser(flags.EnumParser):
    def parse(self, argument: str) -> str:
        return argument if ":" in argument else super().parse(argument)


def _choice(names: Any) -> flags.ArgumentParser:
    return flags.EnumParser(list(names))


class Option(NamedTuple):
    parser: flags.ArgumentParser
    help: str
    default: Any = None


_INTEGER, _NUMBER = flags.IntegerParser(), flags.FloatParser()
OPTIONS = {
    "learner": Option(
        _LearnerParser(list(catalog.LEARNERS)),
        "Who learns, or your own class as FILE.py:Name or module:Name. --model also decides it.",
        "ensemble",
    ),
    "model": Option(
        flags.ArgumentParser(), "The learner's model folder. By default, the bundled one."
    ),
    "reuse": Option(_choice(regimes.REUSED_PARTS), "The pre-trained weights to keep.", "all"),
    "adapt": Option(
        _choice(regimes.ADAPTED_PARTS),
        "The weights to train. By default encoder, or all with --reuse none.",
    ),
    "copies": Option(_INTEGER, "Copies trained side by side (k)."),
    "steps": Option(_INTEGER, "Gradient steps for each copy after each turn."),
    "batch_size": Option(_INTEGER, "Examples in each of those steps. By default, 1."),
    "optimizer": Option(_choice(descent.OPTIMIZERS), "The optimiser."),
    "keep_optimizer": Option(flags.BooleanParser(), "Keep its state from turn to turn."),
    "learning_rate": Option(_NUMBER, "The optimiser's step size."),
    "l2": Option(_NUMBER, "The weight of the L2 penalty on adapted weights."),
    "select": Option(_choice(selection.RULES), "How the copies make one prediction."),
    "seed": Option(_INTEGER, "Seeds new weights and the choice of examples.", 0),
}


def define(values: flags.FlagValues, *, lists: bool) -> None:
    """With `lists`, each of `OPTIONS` takes values separated by commas, which its caller parses."""
    choice = functools.partial(flags.DEFINE_enum, flag_values=values)
    flags.DEFINE_multi_string(
        "sessions", None, "A session file or a folder of them. Repeatable.", flag_values=values
    )
    choice("dataset", None, ["shrdlurn", "word_recovery"], "Public data to download instead.")
    choice("split", "all", readers.SPLITS, "Which speakers of a folder with turkers.txt.")
    choice("subset", "all", readers.SUBSETS, "paper keeps turns within 6 piles, 3 high.")
    shell.define_output_flags(values)
    for name, (parser, help_text, default) in OPTIONS.items():
        if names := getattr(parser, "enum_values", None):
            help_text = f"<{'|'.join(names)}>: {help_text}"
        if lists:
            flags.DEFINE_list(name, None if default is None else str(default), help_text, values)
        elif isinstance(parser, flags.BooleanParser):
            flags.DEFINE_bool(name, default, help_text, values)
        else:
            flags.DEFINE(parser, name, default, help_text, values, flags.ArgumentSerializer())
    progress.define_tile_flag(values)
    shell.define_host_flags(values)


def read_sessions(values: flags.FlagValues) -> tuple[list[Session], list[Path]]:
    """The sessions, and their files."""
    if bool(values.sessions) == bool(values.dataset):
        raise InputError("give either --sessions PATH or --dataset NAME")
    named = [sources.fetch(values.dataset)] if values.dataset else values.sessions
    found = readers.session_files(map(paths.locate, named), values.split)
    sessions = readers.read_files(found, values.subset)
    for session in sessions:
        for note in session.skipped:
            shell.warn(note)
    return sessions, [file.path for file in found]


class Choice(NamedTuple):
    """A learner as some flags chose it. `unused` names those that it has no use for."""

    method: adaptation.Method
    model_name: str | None
    files: list[Path]
    unused: list[str]


class Chooser:
    """Turns flags into learners. It reads each model once, so that their sessions share batches."""

    def __init__(self) -> None:
        self._load = functools.cache(lambda kind, folder: kind.load(folder))
        self._own = functools.cache(_own_method)

    def __call__(self, given: Mapping[str, Any]) -> Choice:
        """`given` has "seed", and any other `OPTIONS` that the user gave."""
        require_range("seed", given["seed"], 0, 2**32 - 1)
        implied = catalog.learner_for(paths.locate(given["model"])) if "model" in given else None
        name = given.get("learner") or implied or OPTIONS["learner"].default
        others = [option for option in given if option not in ("learner", "seed")]
        if (kind := catalog.LEARNERS.get(name)) is None:
            return Choice(self._own(name), None, [], others)
        folder = paths.locate(given["model"]) if kind.model and "model" in given else None
        options = {option: given[option] for option in given if option in kind.options}
        method = catalog.method_of(
            name, self._load(kind.model, folder) if folder else None, options
        )
        return Choice(
            method,
            given["model"] if folder else catalog.bundled_name(method.model),
            [folder / file for file in folders.FILES] if folder else [],
            [n for n in others if n not in kind.options and not (n == "model" and folder)],
        )


def _own_method(spec: str) -> adaptation.Method:
    """Runs the code that the user named. Its file's digest tells an edited learner from the old."""
    place, _, name = spec.rpartition(":")
    if place.endswith(".py"):
        if not (path := paths.locate(place)).is_file():
            raise InputError(f"--learner {spec}: no such file")
        sys.path.append(str(path.parent.resolve()))  # So that it can import the files beside it.
        found: Any = importlib.util.spec_from_file_location(f"fastflex_learner_{path.stem}", path)
        module = sys.modules[found.name] = importlib.util.module_from_spec(found)
        exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    else:
        sys.path.append(str(Path.cwd()))
        try:
            module = importlib.import_module(place)
        except (ModuleNotFoundError, ValueError, TypeError) as error:
            raise InputError(f"--learner {spec}: {error}") from None
    if not callable(make := getattr(module, name, None)):
        raise InputError(f"--learner {spec}: {place} defines no class {name}")
    sources = {getattr(each, "__file__", None) for each in (module, inspect.getmodule(make))}
    code = b"".join(Path(file).read_bytes() for file in sorted(filter(None, sources)))
    method = adaptation.OutsideMethod(make, spec, hashlib.sha256(code).hexdigest()[:16])
    method.learner()  # So that a class without the two methods is refused before a run begins.
    return method
