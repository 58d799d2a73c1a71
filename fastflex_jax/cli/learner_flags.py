"""The flags that `adapt` and `sweep` share: the sessions, the learner and its settings."""

import dataclasses
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from absl import flags

from fastflex_jax import bundled, catalog
from fastflex_jax.cli import cluster, outside_learners, progress, shell
from fastflex_jax.datasets import named
from fastflex_jax.domains.json import json_schemas
from fastflex_jax.domains.text import texts
from fastflex_jax.errors import InputError, require_range
from fastflex_jax.evaluation.methods import Method
from fastflex_jax.learners.edits.model import EditsModel
from fastflex_jax.learners.in_context.text.model import TextModel
from fastflex_jax.learners.in_context.text.vocabulary import EITHER
from fastflex_jax.models import folders
from fastflex_jax.online import descent, regimes, selection
from fastflex_jax.sessions import discovery, invented_words
from fastflex_jax.sessions.domains import SPLITS, Domain
from fastflex_jax.sessions.turns import FREE_RUNNING, YES_NO, Session, after_studying
from fastflex_jax.storage import paths


class _LearnerParser(flags.EnumParser):
    def parse(self, argument: str) -> str:
        return argument if ":" in argument else super().parse(argument)


def _choice(names: Any) -> flags.ArgumentParser:
    return flags.EnumParser(list(names))


class Option(NamedTuple):
    parser: flags.ArgumentParser
    help: str
    default: Any = None


_PUBLISHED = "published"
_INTEGER, _NUMBER = flags.IntegerParser(), flags.FloatParser()
OPTIONS = {
    "learner": Option(
        _LearnerParser(list(catalog.NAMES)),
        "Who learns, or your own class as FILE.py:Name or module:Name. --model also decides it, "
        "and for text and JSON it is edits.",
        "ensemble",
    ),
    "model": Option(
        flags.ArgumentParser(),
        "A model folder, or a bundled model's name. By default, the learner's.",
    ),
    "reuse": Option(_choice(regimes.REUSED_PARTS), "The pre-trained weights to keep.", "all"),
    "adapt": Option(
        _choice(regimes.ADAPTED_PARTS),
        "The weights to train. By default encoder, or all if the decoder is not reused.",
    ),
    "copies": Option(_INTEGER, "Copies trained side by side (k)."),
    "steps": Option(_INTEGER, "Gradient steps for each copy after each turn."),
    "batch_size": Option(_INTEGER, "Examples in each of those steps. By default, 1."),
    "optimizer": Option(_choice(descent.OPTIMIZERS), "The optimiser."),
    "keep_optimizer": Option(flags.BooleanParser(), "Keep its state from turn to turn."),
    "learning_rate": Option(_NUMBER, "The optimiser's step size."),
    "l2": Option(_NUMBER, "The weight of the L2 penalty on adapted weights."),
    "select": Option(_choice(selection.RULES), "How the copies make one prediction."),
    "without": Option(
        flags.ArgumentParser(),
        "Parts of the learner to switch off, separated by commas. In a sweep, commas separate "
        "runs, and + joins the parts of one.",
    ),
    "schema": Option(
        flags.ArgumentParser(),
        f"A file with a JSON Schema for every answer, or {_PUBLISHED} for that of --dataset sgd.",
    ),
    "seed": Option(_INTEGER, "Seeds new weights and the choice of examples.", 0),
}


def define(values: flags.FlagValues, *, lists: bool) -> None:
    """With `lists`, each of `OPTIONS` takes values separated by commas, which its caller parses."""
    choice = functools.partial(flags.DEFINE_enum, flag_values=values)
    flags.DEFINE_multi_string(
        "sessions", None, "A session file or a folder of them. Repeatable.", flag_values=values
    )
    help_text = "Public data to download, or simulated speakers, in place of --sessions."
    if lists:
        shell.define_list("dataset", None, help_text, values, list(named.DATASETS))
    else:
        choice("dataset", None, list(named.DATASETS), help_text)
    choice("split", "all", SPLITS, "Which part of public data.")
    choice("subset", "all", discovery.SUBSETS, "paper keeps turns within 6 piles, 3 high.")
    choice("task", None, list(catalog.TASKS), "The kind of state, where no --model decides it.")
    choice("tokens", None, texts.TOKENS, "With --task text. words ignores how words are spaced.")
    flags.DEFINE_bool("replace_words", False, "Give each speaker invented words.", values)
    help_text = (
        "Learn each session's first N turns unscored, then predict the rest without learning."
    )
    flags.DEFINE_integer("study", None, help_text, lower_bound=0, flag_values=values)
    help_text = "Within a conversation, go on from the learner's own answers, and learn nothing."
    flags.DEFINE_bool("free_running", False, help_text, values)
    choice("feedback", "target", ["target", YES_NO], "What a learner is told after each guess.")
    shell.define_output_flags(values)
    for name, (parser, help_text, default) in OPTIONS.items():
        if names := getattr(parser, "enum_values", None):
            help_text = f"<{'|'.join(names)}>: {help_text}"
        if lists:
            shell.define_list(name, None if default is None else str(default), help_text, values)
        elif isinstance(parser, flags.BooleanParser):
            flags.DEFINE_bool(name, default, help_text, values)
        else:
            flags.DEFINE(parser, name, default, help_text, values, flags.ArgumentSerializer())
    progress.define_tile_flag(values)
    cluster.define_flags(values)


def read_sessions(
    values: flags.FlagValues, dataset: str | None, domain: Domain
) -> tuple[list[Session], list[Path]]:
    """The sessions, and their files."""
    if bool(values.sessions) == bool(dataset):
        raise InputError("give either --sessions PATH or --dataset NAME")
    if dataset:
        sessions, read = named.read(dataset, domain, values.split, values.subset)
    else:
        found = discovery.session_files(domain, map(paths.locate, values.sessions), values.split)
        sessions, read = discovery.read_files(domain, found, values.subset), [f.path for f in found]
    if values.replace_words:
        sessions = list(map(invented_words.replace_words, sessions))
    if values.study is not None:
        sessions = [after_studying(session, values.study) for session in sessions]
    if values.free_running and values.feedback == YES_NO:
        raise InputError("--free_running gives no feedback; give it or --feedback, not both")
    if protocol := _protocol(values):
        sessions = [dataclasses.replace(session, protocol=protocol) for session in sessions]
    return sessions, read


def _protocol(values: flags.FlagValues) -> str | None:
    return FREE_RUNNING if values.free_running else YES_NO if values.feedback == YES_NO else None


def selection_of(values: flags.FlagValues) -> dict[str, Any]:
    """What a run records of the flags that choose and alter its sessions."""
    altered = {
        "replace_words": values.replace_words or None,
        "study": values.study,
        "protocol": _protocol(values),
    }
    given = {name: value for name, value in altered.items() if value is not None}
    return {"split": values.split, "subset": values.subset, **given}


class Choice(NamedTuple):
    """A learner as some flags chose it. `unused` names those that it has no use for."""

    method: Method
    model_name: str | None
    files: list[Path]
    unused: list[str]


class Chooser:
    """Turns flags into learners. It reads each model once, so that their sessions share batches."""

    def __init__(self, values: flags.FlagValues, dataset: str | None = None) -> None:
        self._values, self._dataset = values, named.DATASETS.get(dataset or "")
        self._dataset_name = dataset
        self._load = functools.cache(lambda kind, folder: kind.load(folder))
        self._own = functools.cache(outside_learners.load)

    def __call__(self, given: Mapping[str, Any]) -> Choice:
        """`given` has "seed", and any other `OPTIONS` that the user gave."""
        require_range("seed", given["seed"], 0, 2**32 - 1)
        others = [option for option in given if option not in ("learner", "seed")]
        domain, (model_name, folder, model) = self.domain(given), self._model(given)
        task = domain.task
        asked = {name: given[name] for name in others} | {"tokens": self._values.tokens}
        default = "ensemble" if task == "blocks" and not model and "without" not in given else None
        name = given.get("learner") or default or catalog.default_learner(task, model, asked)
        if name not in catalog.NAMES:
            own = dataclasses.replace(self._own(name, domain), seed=given["seed"])
            return Choice(own, None, [], others)
        kind = catalog.learner_kind(name, task)
        is_default_model = (
            "model" not in given and kind.model and not isinstance(model, kind.model.type)
        )
        folder = folder if kind.model and (kind.takes_any_kind or not is_default_model) else None
        options = {option: given[option] for option in given if option in kind.options}
        if "without" in options:
            options["without"] = options["without"].replace("+", ",")
        files = [folder / file for file in folders.FILES] if folder else []
        if options.get("schema") == _PUBLISHED:
            options["schema"] = named.schema(self._dataset_name, self._values.split)
        elif "schema" in options:
            files.append(paths.locate(options["schema"]))
            options["schema"] = json_schemas.read(files[-1])
        if not (kind.takes_any_kind and model):
            model = self._load(kind.model, folder) if folder else None
        is_exact = model is None and _takes_either_tokens(self._model(given)[2])
        tokens = self._values.tokens if kind.model or is_exact else domain.record.get("tokens")
        method = catalog.method_of(name, model, options, task, tokens)
        return Choice(
            method,
            model_name if folder else catalog.bundled_name(method.model),
            files,
            [n for n in others if n not in kind.options and not (n == "model" and folder)],
        )

    def domain(self, given: Mapping[str, Any]) -> Domain:
        """That of the model, or else the one that the flags name."""
        asked = {name: self._values[name].value for name in ("task", "tokens")}
        model_name, _, model = self._model(given)
        if self._dataset and not model:
            asked["task"] = asked["task"] or self._dataset.task
        model = catalog.for_task(model, asked["task"])
        if asked["tokens"] and _takes_either_tokens(model):
            model = model.with_tokens(asked["tokens"])
        found = {
            "task": catalog.task_of(model),
            **(model.domain.record if hasattr(model, "domain") else {}),
        }
        for name, value in asked.items():
            if model and value not in (None, found.get(name)):
                raise InputError(f"--{name} {value} does not suit the model {model_name}")
        return catalog.domain_of(found if model else asked)

    def _model(self, given: Mapping[str, Any]) -> tuple[str | None, Path | None, Any]:
        """Its name, its folder, and the model, if that is one that learns from sessions."""
        if not (model_name := given.get("model") or (self._dataset and self._dataset.model)):
            return None, None, None
        folder = bundled.locate(model_name) if "model" in given else bundled.FOLDERS[model_name]
        return model_name, folder, (kind := catalog.kind_in(folder)) and self._load(kind, folder)


def _takes_either_tokens(model: Any) -> bool:
    if isinstance(model, TextModel):
        return model.vocabulary.kind == EITHER
    return isinstance(model, EditsModel) and model.states == texts.TASK and not model.tokens
