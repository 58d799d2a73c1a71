"""Chooses the offline phase that the options of `pretrain` ask for."""

import dataclasses
import itertools
from typing import Any

from fastflex_jax import bundled, catalog
from fastflex_jax.domains.blocks.readers import BLOCKS
from fastflex_jax.domains.json import states as json_states
from fastflex_jax.domains.text import texts
from fastflex_jax.errors import InputError, require_choice, require_range
from fastflex_jax.evaluation import fine_tuning
from fastflex_jax.evaluation.offline import Training
from fastflex_jax.learners.edits import model as edits_model
from fastflex_jax.learners.edits import training as edits_training
from fastflex_jax.learners.edits.model import EditsModel
from fastflex_jax.learners.ensemble import pretraining
from fastflex_jax.learners.ensemble.fine_tuning import EncoderDecoderTuning
from fastflex_jax.learners.ensemble.model import BlocksModel
from fastflex_jax.learners.in_context import simulators
from fastflex_jax.learners.in_context.blocks import model as meta_model
from fastflex_jax.learners.in_context.method import InContextModel
from fastflex_jax.learners.in_context.text import meta_training
from fastflex_jax.learners.in_context.text import pretraining as text_pretraining
from fastflex_jax.learners.in_context.text.model import TextModel
from fastflex_jax.learners.in_context.text.vocabulary import EITHER
from fastflex_jax.learners.in_context.training import FINE_TUNING, MetaTraining
from fastflex_jax.learners.prior.fine_tuning import PriorTuning
from fastflex_jax.learners.prior.network import PriorModel
from fastflex_jax.models import encoder_decoder
from fastflex_jax.sessions import speakers, training_data
from fastflex_jax.sessions.training_data import Data
from fastflex_jax.training.recipes import Trains

ARCHITECTURES = (*encoder_decoder.ARCHITECTURES, meta_model.KIND, "edits")
_SHAPE_OPTIONS = {"arch", "width", "lstm_layers", "conv_layers", "dropout"}
_IN_CONTEXT_OPTIONS = {"width", "lstm_layers", "conv_layers", "dropout", "turns", "simulated"}
_HELD_OUT_OF_A_STREAM = 32


def choose(
    model: Any = None, encoder: Any = None, trains: Trains = None, **options: Any
) -> Training:
    """`model` is one to go on from. The arguments are those of `api.pretrain`.

    The option `devices` is the count that a default batch must fill.
    """
    if model is not None and not catalog.task_of(model):
        raise InputError(
            f"model must be one that load_model gave, for blocks or text or JSON, not {model!r:.60}"
        )
    task = options.pop("task", None) or catalog.task_of(model) or "blocks"
    require_choice("task", task, catalog.TASKS)
    if model is not None and catalog.task_of(model := catalog.for_task(model, task)) != task:
        raise InputError(f"this model is not for the {task} task")
    if model is not None and (fixed := options.keys() & _SHAPE_OPTIONS):
        raise InputError(f"the model decides {min(fixed)}; give one or the other")
    if encoder is not None and (task != "blocks" or not isinstance(model, BlocksModel | None)):
        raise InputError("encoder is only for an encoder-decoder of the blocks world")
    if task == json_states.TASK or (task == texts.TASK and _is_for_edits(model, options)):
        return _for_edits(task, model, trains, options)
    if "schema" in options:
        raise InputError("schema is only for the json task")
    if task == texts.TASK:
        return _for_text(model, trains, options)
    if options.get("tokens"):
        raise InputError("tokens is only for the text task")
    if options.keys() & {"data", "validation"}:
        if model is None and options.pop("arch", None) == meta_model.KIND:
            model = simulators.untrained("blocks", options.pop("width", 64))
        if model is None:
            raise InputError("in the blocks world, data trains a model further; add --start meta")
        if encoder is not None:
            model = model.with_encoder(encoder, options.get("seed", 0))
        return _further(model, _data(options, BLOCKS), trains, options)
    require_choice("arch", options.get("arch", "seq2conv"), ARCHITECTURES[:-1])
    if options.get("arch") == meta_model.KIND:
        model = simulators.untrained("blocks", options.pop("width", 64))
        return _simulated(
            model, "blocks", trains, {n: v for n, v in options.items() if n != "arch"}
        )
    if isinstance(model, InContextModel):
        return _simulated(model, "blocks", trains, options)
    if isinstance(model, PriorModel):
        raise InputError("the prior is trained further only on data")
    return pretraining.CorpusTraining.of(model, encoder, trains, **options)


def _is_for_edits(model: Any, options: dict[str, Any]) -> bool:
    """An option that only the in-context model has chooses that."""
    if model is not None or "arch" in options:
        return isinstance(model, EditsModel) or options.get("arch") == "edits"
    return options.get("tokens") != "characters" and not options.keys() & _IN_CONTEXT_OPTIONS


def _for_edits(
    task: str, model: EditsModel | None, trains: Trains, options: dict[str, Any]
) -> Training:
    require_choice("arch", options.pop("arch", "edits"), ["edits"])
    tokens = options.get("tokens")
    domain = catalog.domain_of({"task": task, "tokens": tokens})
    start = (model or edits_model.bundled()).for_task(task)
    start = start.with_tokens(tokens) if tokens else start
    if (schema := options.pop("schema", None)) is not None:
        start = start.with_schema(schema)
    data, validation = _data(options, start.domain)
    if data.rest:
        other = '; for text, arch="meta" takes one' * (domain.task == texts.TASK)
        raise InputError(
            f"the edits learner trains on a list of sessions, not on an iterator{other}"
        )
    options.pop("tokens", None)
    inputs = [*data.files, *validation.files]
    return edits_training.training(
        start, data.sessions, validation.sessions, trains, inputs, options
    )


def _for_text(model: TextModel | None, trains: Trains, options: dict[str, Any]) -> Training:
    if model and model.trained_on and "data" not in options:
        return _simulated(model, model.trained_on, trains, options)
    tokens = options.pop("tokens", None)
    if model and tokens:
        model = model.with_tokens(tokens)
    is_general = model is None or model.is_general
    if model is None or model.vocabulary.kind == EITHER:
        domain = texts.domain(tokens)
    else:
        domain, tokens = model.domain, model.vocabulary.kind
    data, validation = both = _data(options, domain)
    if data.rest and options.get("arch", meta_model.KIND) == meta_model.KIND:
        shape = {name: options.pop(name) for name in _SHAPE_OPTIONS & options.keys()}
        model = model or text_pretraining.first_model(shape, None, bundled.general_model)
        model = model.with_tokens(tokens) if tokens else model
        both = data.parsed(model.domain), validation.parsed(model.domain)
    if model and model.window and (data.rest or not is_general):
        return _further(model, both, trains, options)
    return text_pretraining.training(
        data, validation, tokens, model, bundled.general_model, trains, options
    )


def _data(options: dict[str, Any], domain: Any) -> tuple[Data, Data]:
    """Takes the data and the validation data out of `options`."""
    data, validation = (
        training_data.read(options.pop(n, None), domain) for n in ("data", "validation")
    )
    if not data.sessions:
        raise InputError("training needs --data, a session file or a folder of them")
    return data, validation


def _simulated(model: InContextModel, name: str, trains: Trains, options: dict) -> Training:
    more = {
        option: options.pop(option) for option in ("held_out_size", "levels") if option in options
    }
    recipe = simulators.RECIPES[name]
    if model.params:
        recipe = dataclasses.replace(recipe, learning_rate=recipe.learning_rate / 4)
    return simulators.training(model, recipe.with_options(**options), trains=trains, **more)


def _further(model: Any, both: tuple[Data, Data], trains: Trains, options: dict) -> Training:
    """Training on people's sessions, which is gentle if the model has weights already."""
    (data, validation), inputs = both, [file for each in both for file in each.files]
    require_range("simulated", share := options.pop("simulated", speakers.SIMULATED), 0.0, 0.9)
    if not isinstance(model, InContextModel):
        recipe = fine_tuning.RECIPE.with_options(**options)
        kind = PriorTuning if isinstance(model, PriorModel) else EncoderDecoderTuning
        return kind.of(
            data.sessions,
            validation.sessions,
            share,
            recipe,
            start=model,
            trains=trains,
            inputs=inputs,
        )
    from_scratch = simulators.RECIPES["general" if isinstance(model, TextModel) else "blocks"]
    recipe = (FINE_TUNING if model.params else from_scratch).with_options(**options)
    if data.rest:
        stream = itertools.chain(data.sessions, data.rest)
        people = speakers.streamed(stream, validation.sessions, recipe.turns, _HELD_OUT_OF_A_STREAM)
    else:
        people = speakers.real(data.sessions, validation.sessions, recipe.turns, recipe.seed)
    people = speakers.mixed(people, model.simulator, share, recipe.turns, recipe.seed)
    if not isinstance(model, TextModel):
        return MetaTraining.of(model, people, recipe, trains=trains, inputs=inputs)
    if not model.is_general:
        held_out = {session.turns for session in people.validation}
        turns = [t for each in data.sessions if each.turns not in held_out for t in each.turns]
        model = model.upgraded()
        model = model.with_vocabulary(model.vocabulary.extended(turns[:100_000]))
    return meta_training.training(model, people, recipe, trains, inputs)
