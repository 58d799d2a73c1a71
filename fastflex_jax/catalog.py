"""Every kind of task, learner and model, each declared once. `api`, `cli` and `play` read these."""

import dataclasses
import functools
import json
import re
import reprlib
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from fastflex_jax import bundled
from fastflex_jax.domains.blocks.readers import BLOCKS
from fastflex_jax.domains.json import states as json_states
from fastflex_jax.domains.text import texts
from fastflex_jax.errors import InputError, require_choice
from fastflex_jax.evaluation.methods import Method
from fastflex_jax.learners.baselines import crf
from fastflex_jax.learners.baselines.methods import Baseline, FrozenMethod, baselines
from fastflex_jax.learners.edits import copies as edits_copies
from fastflex_jax.learners.edits import method as edits
from fastflex_jax.learners.edits import model as edits_model
from fastflex_jax.learners.edits.model import EditsModel
from fastflex_jax.learners.ensemble.method import EnsembleMethod
from fastflex_jax.learners.ensemble.model import BlocksModel
from fastflex_jax.learners.in_context import codec as in_context_codec
from fastflex_jax.learners.in_context.blocks import model as meta_model
from fastflex_jax.learners.in_context.method import MetaMethod
from fastflex_jax.learners.in_context.text import ensemble_method as text_methods
from fastflex_jax.learners.in_context.text import model as text_model
from fastflex_jax.learners.in_context.text.model import TextModel
from fastflex_jax.learners.parser import ParserLearner
from fastflex_jax.learners.prior import network
from fastflex_jax.learners.prior.method import PriorMethod
from fastflex_jax.models import folders
from fastflex_jax.online.regimes import Regime
from fastflex_jax.online.settings import DEFAULT_RATE, Settings
from fastflex_jax.regset import classifiers
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.storage import files, paths

Model = (
    BlocksModel
    | network.PriorModel
    | meta_model.MetaModel
    | TextModel
    | EditsModel
    | classifiers.Classifier
)


class ModelKind(NamedTuple):
    """`bundled` gives the model that a learner takes if it is given none. It may give None."""

    type: type
    load: Callable[[Path], Any]
    bundled: Callable[[], Any]
    task: str = "blocks"


class LearnerKind(NamedTuple):
    """`method` takes the model and any of the `options` by name, or else None and the domain.

    `description` is for the game's players. `takes` tells which models of its kind it can use.
    With `takes_any_kind`, it can use every model of its task, and `model` is only the default.
    """

    description: str
    method: Callable[..., Method]
    model: ModelKind | None = None
    options: tuple[str, ...] = ()
    takes: Callable[[Any], object] = bool
    takes_any_kind: bool = False


class TaskKind(NamedTuple):
    """`domain` takes `--tokens`."""

    domain: Callable[[str | None], Domain]
    learners: Mapping[str, LearnerKind]


_TEXT_MEMORY = "Repeats the edit that the same instruction last made. It makes one guess."
_ENSEMBLE_OPTIONS = ("reuse", "adapt", *(field.name for field in dataclasses.fields(Settings)))


def _ensemble(
    method: Callable[..., Method],
    defaults: Callable[[Regime], Settings],
    model: Model,
    reuse: str = "all",
    **options: Any,
) -> Method:
    regime = Regime(reuse, options.pop("adapt")) if "adapt" in options else Regime.default(reuse)
    if not isinstance(options.get("optimizer", ""), str):  # The tuned rate is for ours.
        options.setdefault("learning_rate", DEFAULT_RATE)
    return method(model, regime, dataclasses.replace(defaults(regime), **options))


def _edits(model: EditsModel | None, domain: Domain, **options: Any) -> Method:
    return edits.EditsMethod(model.domain if model else domain, model, **options)


def _edits_ensemble(model: EditsModel | None, domain: Domain, **options: Any) -> Method:
    own = {name: options.pop(name) for name in edits.OPTIONS if name in options}
    settings = dataclasses.replace(edits_copies.SETTINGS, **options)
    return edits.EditsEnsemble(model.domain if model else domain, model, **own, settings=settings)


def _frozen(model: Model | None, domain: Domain | None = None) -> Method:
    if domain and model is None:
        return FrozenMethod(_edits(None, domain))
    learner, task = learner_for(model) or "", task_of(model) or ""
    options = {"copies": 1, "steps": 0} if learner == "ensemble" else {}
    return FrozenMethod(method_of(learner, model, options, task))


def _baselines(default: ModelKind) -> dict[str, LearnerKind]:
    return {
        "memory": LEARNERS["memory"]
        if default.task == "blocks"
        else LEARNERS["memory"]._replace(description=_TEXT_MEMORY),
        "unchanged": LearnerKind("", lambda _, domain: baselines(domain)["unchanged"]),
        "frozen": LearnerKind("", _frozen, default, takes_any_kind=True),
    }


def _without_tokens(domain: Domain, tokens: str | None) -> Domain:
    if tokens:
        raise InputError("tokens is only for the text task")
    return domain


# By the `kind` in a model folder's config.json. Any other model classifies strings for RegSet.
MODELS = {
    folders.KIND: ModelKind(BlocksModel, BlocksModel.load, bundled.model),
    network.KIND: ModelKind(network.PriorModel, network.load_prior, bundled.prior_model),
    meta_model.KIND: ModelKind(meta_model.MetaModel, meta_model.MetaModel.load, bundled.meta_model),
    text_model.KIND: ModelKind(TextModel, TextModel.load, bundled.general_model, texts.TASK),
    edits_model.KIND: ModelKind(EditsModel, EditsModel.load, lambda: None, json_states.TASK),
}
# The blocks world's, which its game offers.
LEARNERS = {
    "prior": LearnerKind(
        "Knows the game's kinds of move, and some English. It is quick to learn your words, but it "
        "cannot learn a turn that both adds and removes, or that adds two colours.",
        PriorMethod,
        MODELS[network.KIND],
    ),
    "meta": LearnerKind(
        "A network that practised on simulated players. It knows some English, is quick to learn "
        "your words, and can learn moves that you invent.",
        MetaMethod,
        MODELS[meta_model.KIND],
        ("without",),
    ),
    "ensemble": LearnerKind(
        "The paper's method: seven networks that train on your turns. It needs many examples.",
        functools.partial(_ensemble, EnsembleMethod, bundled.tuned_settings),
        MODELS[folders.KIND],
        _ENSEMBLE_OPTIONS,
    ),
    "parser": LearnerKind(
        "The original game's parser. It starts with no words, and knows only single moves.",
        lambda _, domain: Baseline(domain, "parser", ParserLearner),
    ),
    "memory": LearnerKind(
        "Repeats, pile by pile, what your most similar instruction did. It makes one guess.",
        lambda _, domain: baselines(domain)["memory"],
    ),
}
_EDITS = LearnerKind(
    "Lists the edits that it could make, and learns which of your words call for which.",
    _edits,
    MODELS[edits_model.KIND],
    edits.OPTIONS,
)
_EDITS_ENSEMBLE = LearnerKind(
    "", _edits_ensemble, _EDITS.model, (*edits.OPTIONS, *_ENSEMBLE_OPTIONS[2:])
)
_CRF = LearnerKind("", lambda _, domain: Baseline(domain, "crf", crf.Tagger))
_TEXT_LEARNERS = {
    "edits": _EDITS,
    "meta": LearnerKind(
        "A network that practised on simulated speakers. It learns your words as you use them.",
        MetaMethod,
        MODELS[text_model.KIND],
        ("without",),
        takes=lambda model: model.window,
    ),
    "ensemble": LearnerKind(
        "The paper's method: seven networks that train on your turns.",
        functools.partial(_ensemble, text_methods.TextEnsemble, text_methods.default_settings),
        MODELS[text_model.KIND],
        _ENSEMBLE_OPTIONS,
    ),
}
TASKS = {
    "blocks": TaskKind(
        functools.partial(_without_tokens, BLOCKS), LEARNERS | _baselines(MODELS[meta_model.KIND])
    ),
    texts.TASK: TaskKind(texts.domain, _TEXT_LEARNERS | _baselines(MODELS[text_model.KIND])),
    json_states.TASK: TaskKind(
        functools.partial(_without_tokens, json_states.JSON),
        {"edits": _EDITS, "ensemble": _EDITS_ENSEMBLE, "crf": _CRF}
        | _baselines(MODELS[edits_model.KIND]),
    ),
}
NAMES = (*TASKS["blocks"].learners, "edits", "crf")


def load_model(name: str | Path, **modules: Any) -> Model:
    """A string may also name a bundled model, or a T5 on the Hugging Face hub."""
    if isinstance(name, str) and name in bundled.FOLDERS:
        name = bundled.locate(name)
    with paths.reaching(name):
        kind = kind_in(folder := paths.locate(name))
        if modules.keys() == {"encoder"} and kind is MODELS[edits_model.KIND]:
            return EditsModel.load(folder).with_encoder(modules["encoder"])
        if modules:
            return BlocksModel.load(folder, **modules)
        return kind.load(folder) if kind else classifiers.load(name)


def kind_in(folder: Path) -> ModelKind | None:
    return MODELS.get(str(folders.kind_of(folder)))


def task_of(model: object) -> str | None:
    if isinstance(model, EditsModel):
        return model.domain.task
    return next((kind.task for kind in MODELS.values() if isinstance(model, kind.type)), None)


def for_task(model: Any, task: str | None) -> Any:
    """The bundled edits model takes JSON or text. Any other model has one task."""
    return model.for_task(task) if isinstance(model, EditsModel) else model


def domain_of(record: Mapping[str, Any]) -> Domain:
    """The one that a run's configuration, or a user's options, name."""
    require_choice("task", task := record.get("task") or "blocks", TASKS)
    return TASKS[task].domain(record.get("tokens"))


def learner_for(model: Model | None, options: Collection[str] = ()) -> str | None:
    """The first learner that takes this model. One that has these options comes before the rest."""
    able = {
        name: kind
        for name, kind in TASKS[task_of(model) or "blocks"].learners.items()
        if kind.model and isinstance(model, kind.model.type) and kind.takes(model)
        if not kind.takes_any_kind
    }
    return min(able, key=lambda name: len({*options} - {*able[name].options}), default=None)


def default_learner(task: str, model: Model | None, options: Mapping[str, Any]) -> str:
    """For text, an option that only `general` has chooses it."""
    if found := learner_for(for_task(model, task), options.keys() - {"tokens", "model"}):
        return found
    without = options.get("without") or ()
    parts = re.split("[,+]", without) if isinstance(without, str) else without
    asks_for_general = options.get("tokens") == "characters" or (
        isinstance(parts, Collection) and any(part in in_context_codec.PARTS for part in parts)
    )
    return "meta" if task == "blocks" or (task == texts.TASK and asks_for_general) else "edits"


def learner_kind(name: str, task: str) -> LearnerKind:
    require_choice("learner", name, NAMES)
    require_choice("task", task, TASKS)
    if name not in (learners := TASKS[task].learners):
        raise InputError(f"the {task} task has no {name} learner; use {' or '.join(learners)}")
    return learners[name]


def bundled_name(model: Model | None) -> str | None:
    """The name by which `load_model` gives this model, if it is a bundled one."""
    config = model and json.loads(json.dumps(model.describe()))
    for folder in bundled.FOLDERS.values() if model else ():
        if files.read_json(folder / folders.CONFIG) == config:
            return folder.name
    return None


def method_of(
    learner: str,
    model: Model | None,
    options: Mapping[str, Any],
    task: str = "blocks",
    tokens: str | None = None,
) -> Method:
    kind, domain = learner_kind(learner, task), TASKS[task].domain(tokens)
    if not isinstance(model := for_task(model, task), Model | None):
        raise InputError(f"model must be one that load_model gave, not {reprlib.repr(model)}")
    if unknown := options.keys() - kind.options:
        raise InputError(f"the {learner} learner has no option {min(unknown)!r}")
    is_usable = kind.model and isinstance(model, kind.model.type)
    if model is not None and not (is_usable or (kind.takes_any_kind and task_of(model) == task)):
        raise InputError(f"the {learner} learner cannot use this model")
    if kind.model is None:
        return kind.method(None, domain)
    if model is not None and task_of(model) != task:
        raise InputError(f"this model is not for the {task} task")
    chosen: Any = model or kind.model.bundled()
    chosen = chosen.with_tokens(tokens) if chosen and tokens else chosen
    takes_domain = kind.model is _EDITS.model or chosen is None
    return kind.method(chosen, *[domain] * takes_domain, **options)
