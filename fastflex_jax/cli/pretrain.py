"""Train a model for the blocks world or for your own domain, or train one further on people.

    fastflex pretrain --task json --data PATH --out DIR
    fastflex pretrain --task text --data PATH --out DIR
    fastflex pretrain --dataset alchemy --out DIR
    fastflex pretrain --start meta --data PATH --out DIR
    fastflex pretrain --arch seq2conv --out DIR
    fastflex pretrain --arch meta --out DIR

DIR becomes a model folder for `fastflex adapt --model DIR`. It holds the model that did best on
validation so far, even if the run stops early. The defaults below are those of an encoder-decoder
for the blocks world. The meta-learner has its own, and its examples are whole sessions. For JSON
and text it gives the edits learner a head start, and for text --arch meta trains a meta-learner
from the general model. With --start and --data, the defaults are gentle. A meta-learner that trains
on data stops early, unless --steps is given.
"""

import fnmatch
import functools
from typing import Any

from absl import flags

from fastflex_jax import bundled, catalog, trainings
from fastflex_jax.cli import cluster, progress, shell
from fastflex_jax.datasets import named, sources
from fastflex_jax.domains.json import json_schemas
from fastflex_jax.domains.text import texts
from fastflex_jax.errors import InputError
from fastflex_jax.evaluation import offline, report
from fastflex_jax.learners.ensemble import pretraining
from fastflex_jax.learners.ensemble.pretraining import Pretraining
from fastflex_jax.models import folders
from fastflex_jax.sessions import speakers
from fastflex_jax.storage import paths, runs
from fastflex_jax.training.recipes import Trains
from fastflex_jax.training.workers import MAX_WORKERS

_DATASETS = ["alchemy", "scene", "tangrams", "woz"]


def define_flags(values: flags.FlagValues) -> None:
    integer = functools.partial(flags.DEFINE_integer, flag_values=values)
    number = functools.partial(flags.DEFINE_float, flag_values=values)
    default = Pretraining()
    arch, corpus, schedule = default.architecture, default.corpus, default.schedule
    shell.define_output_flags(values)
    choice = functools.partial(flags.DEFINE_enum, flag_values=values)
    many = functools.partial(flags.DEFINE_multi_string, flag_values=values)
    choice("task", "blocks", list(catalog.TASKS), "The kind of state.")
    flags.DEFINE_string(
        "start",
        None,
        "A model folder, or a bundled model's name, to go on from.",
        flag_values=values,
    )
    many("data", None, "A session file or a folder of them. Repeatable.")
    choice("dataset", None, _DATASETS, "Public data to download, in place of --data.")
    many("validation", None, "The same, to choose the checkpoint. By default, it is held out.")
    many(
        "freeze", [], "A layer to leave as it is, such as reader/spellings or '*/mlp'. Repeatable."
    )
    number(
        "simulated", speakers.SIMULATED, "With --start and --data, the share of simulated speakers."
    )
    choice("tokens", None, texts.TOKENS, "text: what states are split into.")
    help_text = "json: a file with a JSON Schema, which the model's learners will keep to."
    flags.DEFINE_string("schema", None, help_text, values)
    flags.DEFINE_enum(
        "arch",
        arch.name,
        list(trainings.ARCHITECTURES),
        "Encoder 2 decoder, the meta-learner, or the edits learner.",
        flag_values=values,
    )
    integer("width", arch.width, "The size of embeddings and hidden layers.")
    integer("lstm_layers", arch.lstm_layers, "Layers in each LSTM.")
    integer("conv_layers", arch.conv_layers, "Layers in each convolutional network or transformer.")
    number("dropout", arch.dropout, "The dropout rate.")
    integer("steps", schedule.steps, "Training steps.")
    integer(
        "batch_size",
        default.batch_size,
        "Examples in a step, over all devices. The default grows to fill them.",
    )
    number("learning_rate", default.learning_rate, "Adam's first rate. It falls along a cosine.")
    integer("validate_every", schedule.validate_every, "Steps between validations and checkpoints.")
    integer("seed", schedule.seed, "Seeds the corpus, the weights, the order and dropout.")
    integer("train_size", corpus.train_size, "Training examples.")
    integer("held_out_size", corpus.held_out_size, "Examples in validation, and in test.")
    integer("min_piles", corpus.min_piles, "The fewest piles in a state.")
    integer("max_piles", corpus.max_piles, "The most piles in a state.")
    flags.DEFINE_bool("scrambled", False, "Replace the words and their order.", flag_values=values)
    help_text = "Processes that make batches. By default, one for each spare core."
    integer("workers", None, help_text, lower_bound=0, upper_bound=MAX_WORKERS)
    cluster.define_flags(values)


def main(call: shell.Call) -> None:
    shell.out_folder(call)
    names = (*pretraining.OPTIONS, "data", "validation", "tokens", "task", "simulated")
    given = {name: call.flags[name].value for name in names if call.flags[name].present}
    if call.flags.schema:
        given["schema"] = json_schemas.read(paths.locate(call.flags.schema))
    shell.start_devices(call.flags, online=False)
    if name := call.flags.dataset:
        if given.keys() & {"data", "validation"}:
            raise InputError("give either --data PATH or --dataset NAME")
        folder, splits = sources.fetch(name), sources.SOURCES[name].first_files
        given = {
            "task": named.DATASETS[name].task,
            "data": folder / splits[0],
            "validation": folder / splits[1],
            **given,
        }
    start = call.flags.start and bundled.locate(call.flags.start)
    model = start and catalog.load_model(start)
    devices = runs.devices_of(shell.out_folder(call), call.flags.overwrite)
    trains = _all_but(call.flags.freeze, model)
    training = trainings.choose(model or None, None, trains, **given, **devices)
    inputs = [*training.inputs, *(start / name for name in folders.FILES if start)]
    config, outputs = training.describe_run() | devices, offline.OUTPUTS
    with shell.open_run(call, "pretrain", config, outputs, inputs) as run:
        if (results := run.results) is None:
            with progress.training_hooks(call, training.schedule.steps) as hooks:
                results = offline.pretrain(
                    run, training, hooks._replace(workers=call.flags.workers)
                )
    shell.say(
        f"{report.pretraining_summary(results)}\n"
        f"Model: {run.folder}\nReport: {run.folder / runs.REPORT}"
    )


def _all_but(layers: list[str], model: Any) -> Trains:
    def is_in(layer: str, path: str) -> bool:
        return fnmatch.fnmatchcase(f"{path}/", f"{layer.rstrip('/')}/*")

    if layers and not model:
        raise InputError("--freeze needs --start, or those layers would stay random")
    for layer in layers:
        if not any(is_in(layer, path) for path in folders.flat(model.params)):
            parts = dict.fromkeys("/".join(p.split("/")[:2]) for p in folders.flat(model.params))
            raise InputError(f"--freeze {layer}: no such layer; this model has {', '.join(parts)}")
    return (lambda path: not any(is_in(layer, path) for layer in layers)) if layers else None
