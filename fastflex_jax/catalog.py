"""Every kind of learner and of model, each declared once. `api`, `cli` and `play` read these."""

import dataclasses
import json
import reprlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from fastflex_jax import bundled
from fastflex_jax.errors import InputError, require_choice
from fastflex_jax.models import encoder_decoder, folders, meta_model, prior
from fastflex_jax.online.settings import Settings
from fastflex_jax.storage import files, paths
from fastflex_jax.tasks.blocks import adaptation, pretraining, run_folders
from fastflex_jax.tasks.blocks.model import BlocksModel
from fastflex_jax.tasks.blocks.regimes import Regime
from fastflex_jax.tasks.blocks.simulation.meta_training import MetaTraining
from fastflex_jax.tasks.regset import classifiers

Model = BlocksModel | prior.PriorModel | meta_model.MetaModel | classifiers.Classifier


class ModelKind(NamedTuple):
    """`bundled` gives the model that a learner takes if it is given none."""

    type: type
    load: Callable[[Path], Any]
    bundled: Callable[[], Any]


class LearnerKind(NamedTuple):
    """`method` takes the model, or None if `model` is None, and any of the `options` by name.

    `description` is for the game's players.
    """

    description: str
    method: Callable[..., adaptation.Method]
    model: ModelKind | None = None
    options: tuple[str, ...] = ()


def _ensemble(model: BlocksModel, reuse: str = "all", **options: Any) -> adaptation.Method:
    regime = Regime(reuse, options.pop("adapt")) if "adapt" in options else Regime.default(reuse)
    settings = dataclasses.replace(bundled.tuned_settings(regime), **options)
    return adaptation.EnsembleMethod(model, regime, settings)


# By the `kind` in a model folder's config.json. Any other model classifies strings for RegSet.
MODELS = {
    folders.KIND: ModelKind(BlocksModel, BlocksModel.load, bundled.model),
    prior.KIND: ModelKind(prior.PriorModel, prior.load_prior, bundled.prior_model),
    meta_model.KIND: ModelKind(meta_model.MetaModel, meta_model.MetaModel.load, bundled.meta_model),
}
LEARNERS = {
    "prior": LearnerKind(
        "Knows the game's kinds of move, and some English. It is quick to learn your words, but it "
        "cannot learn a turn that both adds and removes, or that adds two colours.",
        adaptation.PriorMethod,
        MODELS[prior.KIND],
    ),
    "meta": LearnerKind(
        "A network that practised on simulated players. It knows some English, is quick to learn "
        "your words, and can learn moves that you invent.",
        adaptation.MetaMethod,
        MODELS[meta_model.KIND],
    ),
    "ensemble": LearnerKind(
        "The paper's method: seven networks that train on your turns. It needs many examples, and "
        "takes up to a minute to prepare on its first turns and when boards or instructions grow.",
        _ensemble,
        MODELS[folders.KIND],
        ("reuse", "adapt", *(field.name for field in dataclasses.fields(Settings))),
    ),
    "parser": LearnerKind(
        "The original game's parser. It starts with no words, and knows only single moves.",
        lambda _: adaptation.BaselineMethod("parser"),
    ),
    "memory": LearnerKind(
        "Repeats, pile by pile, what your most similar instruction did. It makes one guess.",
        lambda _: adaptation.BaselineMethod("memory"),
    ),
}
# By `pretrain --arch`. Each takes that command's flags by name.
TRAININGS: Mapping[str, Callable[..., run_folders.Training]] = {
    **dict.fromkeys(encoder_decoder.ARCHITECTURES, pretraining.Training.of),
    meta_model.KIND: MetaTraining.of,
}


def load_model(name: str | Path, **modules: Any) -> Model:
    """A string may also name a bundled model, or a T5 on the Hugging Face hub."""
    name = bundled.FOLDERS.get(name, name) if isinstance(name, str) else name
    kind = MODELS.get(str(folders.kind_of(folder := paths.locate(name))))
    if modules:
        return BlocksModel.load(folder, **modules)
    return kind.load(folder) if kind else classifiers.load(name)


def learner_for(folder: Path) -> str | None:
    """The first learner that takes the kind of model in this folder."""
    kind = MODELS.get(str(folders.kind_of(folder)))
    return next((name for name, each in LEARNERS.items() if kind and each.model is kind), None)


def bundled_name(model: Model | None) -> str | None:
    """The name by which `load_model` gives this model, if it is a bundled one."""
    for folder in bundled.FOLDERS.values() if model else ():
        if model and files.read_json(folder / folders.CONFIG) == json.loads(
            json.dumps(model.describe())
        ):
            return folder.name
    return None


def method_of(learner: str, model: Model | None, options: Mapping[str, Any]) -> adaptation.Method:
    require_choice("learner", learner, LEARNERS)
    kind = LEARNERS[learner]
    if not isinstance(model, Model | None):
        raise InputError(f"model must be one that load_model gave, not {reprlib.repr(model)}")
    if unknown := options.keys() - kind.options:
        raise InputError(f"the {learner} learner has no option {min(unknown)!r}")
    if model is not None and not (kind.model and isinstance(model, kind.model.type)):
        raise InputError(f"the {learner} learner cannot use this model")
    return kind.method(model or (kind.model and kind.model.bundled()), **options)
