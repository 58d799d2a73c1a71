"""The frame of a launch script: its flags, its run folder, and the work that it can resume."""

import dataclasses
import json
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent import futures
from pathlib import Path
from typing import Any, TypeVar

import jax
from absl import flags

from fastflex_jax import bundled
from fastflex_jax.cli import cluster, progress, shell
from fastflex_jax.datasets import sources
from fastflex_jax.domains.blocks import readers
from fastflex_jax.engine.journal import Journal
from fastflex_jax.engine.runner import Engine
from fastflex_jax.errors import InputError, StoppedError, require_choice
from fastflex_jax.evaluation import page
from fastflex_jax.learners.ensemble import pretraining
from fastflex_jax.learners.ensemble.model import BlocksModel
from fastflex_jax.models import folders
from fastflex_jax.regset import readers as regset_readers
from fastflex_jax.regset.examples import Example
from fastflex_jax.sessions.turns import Session
from fastflex_jax.storage import files, paths, records, runs
from fastflex_jax.system import runtime
from fastflex_jax.training.loop import Hooks

Figures = dict[str, Any]
_T = TypeVar("_T")


@dataclasses.dataclass(frozen=True)
class Context:
    """What an experiment works with. All that it does through this is kept, and resumes.

    Attributes:
      earlier: the figures of the run that `--extend` names, if any.
      searches: the searches for settings that the run named by `--settings` made, by row.
      devices: the count that a batch of training must fill.
      split: the one that `--split` names, if the script `takes_split`.
    """

    folder: Path
    engine: Engine
    data: Mapping[str, Path]
    model: Any
    parts: Sequence[str]
    progress: Path
    earlier: Figures
    searches: Figures
    devices: int
    split: str

    def sessions(self, dataset: str, split: str = "all", subset: str = "all") -> list[Session]:
        return readers.read_sessions([self.data[dataset]], split, subset)

    def model_or(self, recipe: pretraining.Pretraining | None) -> BlocksModel:
        """`--model` if it was given, else one trained to `recipe`, else the bundled one."""
        return self.model or (self.pretrain([recipe])[0].model if recipe else bundled.model())

    def examples(self, name: str, split: str) -> list[Example]:
        """A split of RegSet's published "explore" or "hard" set."""
        return regset_readers.read_examples(self.data[f"regset_{name}"] / f"{split}.jsonl")

    def pretrain(self, recipes: Sequence[pretraining.Pretraining]) -> list[pretraining.Pretrained]:
        return self.train_each(pretraining.pretrain, recipes)

    def train_each(self, fit: Callable[[Any, Path, Hooks], _T], recipes: Sequence[Any]) -> list[_T]:
        """Calls `fit` with each dataclass, a checkpoint folder of its own, and hooks.

        Small models cannot use a second core well, so on a CPU each core trains its own.
        """
        abandoned = threading.Event()

        def relay_stop(*_: object) -> None:
            if self.engine.stop.is_set():
                abandoned.set()

        def train(recipe: Any) -> _T:
            if abandoned.is_set():
                raise StoppedError("stopped and saved")
            key = records.digest(records.describe(recipe))
            return fit(recipe, self.progress / key, Hooks(abandoned, relay_stop))

        alone = jax.default_backend() == "cpu" and jax.device_count() == 1
        with futures.ThreadPoolExecutor(runtime.usable_cores() if alone else 1) as pool:
            try:
                return list(pool.map(train, recipes))
            finally:
                abandoned.set()


@dataclasses.dataclass(frozen=True)
class Experiment:
    """A launch script.

    Attributes:
      script: its path in the repository.
      sizes: a frozen dataclass for each of "two_cores", "paper" and "tiny".
      measure: does the work, and returns figures small enough to keep in the repository.
      present: turns those figures into the report, which is also the script's part of the docs.
      load_model: reads the folder that `--model` names, if the script `takes_model`.
      parts: the rows that `--only` chooses from. `Context.parts` holds those to run.
      large_on_accelerators: take the "paper" size there without being asked.
    """

    script: str
    title: str
    help: str
    sizes: Mapping[str, Any]
    measure: Callable[[Context, Any], Figures]
    present: Callable[[Figures], list[page.Section]]
    datasets: tuple[str, ...] = ()
    takes_model: bool = False
    load_model: Callable[[Path], Any] = BlocksModel.load
    outputs: tuple[str, ...] = ()
    parts: tuple[str, ...] = ()
    large_on_accelerators: bool = False
    takes_split: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "__doc__", self.help)

    def launch(self) -> None:
        runtime.collect_garbage_seldom()
        sys.exit(shell.run(self.script, self, sys.argv[1:]))

    def define_flags(self, values: flags.FlagValues) -> None:
        shell.define_output_flags(values)
        flags.DEFINE_bool("paper", False, "The paper's size, for accelerators.", flag_values=values)
        flags.DEFINE_bool("tiny", False, "A size that only shows that it runs.", flag_values=values)
        flags.DEFINE_string(
            "data",
            None,
            "A folder with shrdlurn/, regset/ and so on. By default, the data is downloaded.",
            flag_values=values,
        )
        if self.takes_model:
            flags.DEFINE_multi_string(
                "share",
                [],
                "Another run's folder. Sessions that it played under the same model and settings "
                "are taken from it.",
                flag_values=values,
            )
            flags.DEFINE_string("model", None, "A model folder to start from.", flag_values=values)
            help_text = "An earlier run's results.json. What it searched is not searched again."
            flags.DEFINE_string("settings", None, help_text, flag_values=values)
        if self.takes_split:
            splits = ["validation", "test"]
            flags.DEFINE_enum("split", splits[0], splits, "The data to score.", flag_values=values)
        if self.parts:
            help_text = f"Run only these of {', '.join(self.parts)}."
            shell.define_list("only", [], help_text, values)
            help_text = "The results.json of a run with another --only, whose rows are kept."
            flags.DEFINE_string("extend", None, help_text, flag_values=values)
        progress.define_tile_flag(values)
        cluster.define_flags(values)

    def main(self, call: shell.Call) -> None:
        values = call.flags
        shell.out_folder(call)
        if values.paper and values.tiny:
            raise InputError("give --paper or --tiny, not both")
        only = getattr(values, "only", [])
        for part in only:
            require_choice("--only", part, self.parts)
        shell.start_devices(values, online=True)
        is_large = values.paper or (self.large_on_accelerators and jax.default_backend() != "cpu")
        size = "tiny" if values.tiny else "paper" if is_large else "two_cores"
        data = {name: _data_folder(name, values.data) for name in self.datasets}
        model = (
            self.load_model(paths.locate(values.model))
            if self.takes_model and values.model
            else None
        )
        shared = [paths.locate(other) / runs.PROGRESS for other in getattr(values, "share", ())]
        if missing := [folder.parent for folder in shared if not folder.is_dir()]:
            raise InputError(f"--share {missing[0]}: this is not the folder of a run")
        config = {
            **records.describe(self.sizes[size]),
            **runs.devices_of(shell.out_folder(call), values.overwrite),
            "size": size,
            "tile_width": progress.tile_width(values),
            "shared_runs": [folder.resolve().parent.name for folder in shared],
            "only": only or None,
            **({"split": values.split} if self.takes_split else {}),
            "model": model and model.fingerprint(),
            "data": {name: sources.SOURCES[name].content_digest(data[name])[:16] for name in data},
        }
        earlier = self._extended(getattr(values, "extend", None), config)
        searches, inputs = {}, [folder.parent / runs.STARTED for folder in shared]
        if searched := getattr(values, "settings", None):
            searches = self._earlier("--settings", searched, config)["figures"].get("searches", {})
            config["earlier_searches"] = records.digest(searches)
            inputs.append(paths.locate(searched))
        inputs += [paths.locate(values.model) / name for name in folders.FILES if model]
        inputs += [data[name] / file for name in data for file in sources.SOURCES[name].first_files]
        inputs += [paths.locate(values.extend)] if earlier else []
        with shell.open_run(call, self.script, config, self.outputs, inputs) as run:
            if (results := run.results) is None:
                journal = Journal(saved := run.begin(), shared)
                with progress.engine(call, None, journal) as engine:
                    parts, kept = only or self.parts, earlier.pop("figures", {})
                    context = Context(
                        run.folder,
                        engine,
                        data,
                        model,
                        parts,
                        saved,
                        kept,
                        searches,
                        config.get("devices", 1),
                        config.get("split", "all"),
                    )
                    figures = json.loads(json.dumps(self.measure(context, self.sizes[size])))
                shown = page.report(self.title, self.present(figures))
                made = {**journal.figures(), "figures": figures, "extends": earlier or None}
                results = run.finish(made, shown)
        for section in self.present(results["figures"]):
            for item in section.items:
                if isinstance(item, page.Table) and item.is_plain:
                    shell.say(f"\n{section.title}\n{item.text()}")
        shell.say(f"\nReport: {run.folder / runs.REPORT}")

    def _earlier(self, flag: str, path: str, config: Figures) -> Figures:
        earlier = files.read_stored(paths.locate(path), runs.FORMAT_VERSION)
        if earlier.get("command") != self.script or "figures" not in earlier:
            raise InputError(f"{flag} {path}: these are not the results of {self.script}")
        for name in ("size", "model", "data", "split"):
            if earlier["config"].get(name) != config.get(name):
                raise InputError(f"{flag} {path}: that run had another {name}")
        return earlier

    def _extended(self, path: str | None, config: Figures) -> Figures:
        if not path:
            return {}
        earlier = self._earlier("--extend", path, config)
        if again := set(config["only"] or self.parts) & set(earlier["figures"]["rows"]):
            raise InputError(f"--extend {path} has {min(again)} already; leave it out of --only")
        return earlier


def _data_folder(name: str, root: str | None) -> Path:
    return paths.locate(root) / sources.SOURCES[name].local_path if root else sources.fetch(name)
