"""Train a model to follow regexes, or fine-tune a T5.

    fastflex regset train --arch automaton --dataset hard --out DIR
    fastflex regset train --arch byt5 --pretrain --dataset both --out DIR
    fastflex regset train --arch byt5 --pretrained byt5-tiny --data FOLDER --out DIR

DIR becomes a model folder for `fastflex regset evaluate --model DIR`, and `transformers` opens a
T5's too. It holds the model that did best on dev so far. No test row is trained on or scored.
Settings left out take the architecture's defaults.
"""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absl import flags

from fastflex_jax.cli import cluster, progress, shell
from fastflex_jax.cli.regset import inputs
from fastflex_jax.errors import InputError
from fastflex_jax.evaluation import page
from fastflex_jax.models import folders
from fastflex_jax.regset import (
    attributes,
    automaton_plots,
    automaton_recipe,
    byt5_recipe,
    classifiers,
    examples,
    metrics,
    readers,
    regex_report,
)
from fastflex_jax.regset.byt5_pretraining import Pretraining
from fastflex_jax.regset.examples import Example
from fastflex_jax.regset.models import t5
from fastflex_jax.storage import files, paths, runs
from fastflex_jax.system import hosts
from fastflex_jax.training import held_out, logs, mesh, optimizers

_ONLY_FOR = {
    "byt5": ("size", "pretrained", "dropout", "dtype", "remat"),
    "automaton": ("width", "sparsity", "starts"),
}


def define_flags(values: flags.FlagValues) -> None:
    integer = functools.partial(flags.DEFINE_integer, default=None, flag_values=values)
    number = functools.partial(flags.DEFINE_float, default=None, flag_values=values)
    choice = functools.partial(flags.DEFINE_enum, flag_values=values)
    shell.define_output_flags(values)
    inputs.define_data_flags(values, "A folder with train and dev splits, or a training file.")
    help_text = "The file that chooses the checkpoint. By default, the dev split beside --data."
    flags.DEFINE_string("dev", None, help_text, flag_values=values)
    choice("arch", "byt5", _ONLY_FOR, "The architecture.")
    integer("steps", help="Training steps.")
    integer("validate_every", help="Steps between validations and checkpoints.")
    integer("batch_size", help="Rows in a step, over all devices. For the automaton, regexes.")
    integer("micro_batches", help="Accumulate each step's gradient over this many parts.")
    choice("optimizer", None, optimizers.NAMES, "By default, adamw, or muon with --pretrain.")
    number("learning_rate", help="The peak rate, after a warm-up and before a cosine decay.")
    number("weight_decay", help="As a multiple of the rate.")
    number("warmup", help="The share of the steps in which the rate rises.")
    integer("seed", help="Seeds the weights, the order and dropout.")
    help_text = (
        "byt5: train on generated regexes in place of the training split, leaving out the "
        "languages of the data's dev and test splits and of the published ones. It takes an hour."
    )
    flags.DEFINE_bool("pretrain", False, help_text, flag_values=values)
    help_text = "byt5: a T5 to start from: byt5-tiny, a folder, or a name on the Hugging Face hub."
    flags.DEFINE_string("pretrained", None, help_text, flag_values=values)
    choice("size", None, t5.BYT5_SHAPES, "byt5: the shape to train from scratch. By default, tiny.")
    number("dropout", help="byt5: the dropout rate.")
    choice("dtype", None, byt5_recipe.DTYPES, "byt5: that of activations. Weights stay float32.")
    flags.DEFINE_bool("remat", None, "byt5: save memory by recomputing blocks.", flag_values=values)
    integer("width", help="automaton: the size of embeddings and hidden layers.")
    number("sparsity", help="automaton: the cost of each move that reads no letter.")
    integer("starts", help="automaton: train this many times, and keep the best on dev.")
    cluster.define_flags(values)


def main(call: shell.Call) -> None:
    values = call.flags
    shell.out_folder(call)
    recipe: Any = _recipe(values)
    shell.start_devices(values, online=False)
    devices = runs.devices_of(shell.out_folder(call), values.overwrite)
    if values.batch_size is None:
        size = mesh.filling(recipe.batch_size, devices.get("devices", 1))
        recipe = dataclasses.replace(recipe, batch_size=size)
    train_file = inputs.data_file(values, "train")
    read = [train_file, _dev_file(values, train_file)]
    train, dev = map(readers.read_examples, read)
    if values.pretrained:
        recipe = dataclasses.replace(recipe, pretrained=inputs.model_name(values.pretrained))
        read.append(paths.locate(recipe.pretrained) / folders.CONFIG)
    if isinstance(recipe, Pretraining):
        train, recipe = [], dataclasses.replace(recipe, excluded=_test_regexes(train_file.parent))
    scored = _unseen(train, dev)
    training = classifiers.Trainer(recipe, train, scored)
    config = {
        "arch": values.arch,
        **dataclasses.asdict(recipe),
        **devices,
        **({"size": None, "pretrained": values.pretrained} if values.pretrained else {}),
        **({"excluded": examples.digest(recipe.excluded)} if values.pretrain else {}),
        "seed": recipe.schedule.seed,
        "start": training.untrained.fingerprint(),
        "train": examples.digest(train),
        "dev": examples.digest(dev),
    }
    outputs = [
        runs.PREDICTIONS,
        *classifiers.file_names(training.untrained),
        inputs.TRAINING_REGEXES,
        *logs.FILES,
    ]
    with shell.open_run(call, "regset train", config, outputs, read) as run:
        results = run.results or _train(call, training, run, train, scored)
    shell.say(
        f"On dev, at step {results['best_step']:,}:\n{regex_report.summary(results)}\n"
        f"Model: {run.folder}\nReport: {run.folder / runs.REPORT}"
    )


def _unseen(train: Sequence[Example], dev: Sequence[Example]) -> Sequence[Example]:
    trained = {row.context for row in train}
    new = [row for row in dev if row.context not in trained]
    if note := held_out.note("dev", len(new), len(dev)):
        files.warn(note)
    return new if held_out.are_enough(len(new), len(dev)) else dev


def _dev_file(values: flags.FlagValues, train_file: Path) -> Path:
    if values.dev:
        return inputs.file_of(paths.locate(values.dev), "dev")
    try:
        return readers.split_file(train_file.parent, "dev")
    except InputError as error:
        raise InputError(f"{error}; --dev names the file that chooses the checkpoint") from None


def _test_regexes(folder: Path) -> tuple[str, ...]:
    file = readers.find_split(folder, "test")
    return tuple(sorted({row.regex for row in readers.read_examples(file)})) if file else ()


def _recipe(values: flags.FlagValues) -> classifiers.Recipe:
    def given(*names: str) -> dict[str, Any]:
        return {name: values[name].value for name in names if values[name].value is not None}

    for arch, names in _ONLY_FOR.items():
        if arch != values.arch and (unused := given(*names)):
            raise InputError(f"--{min(unused)} is only for --arch {arch}")
    if values.size and values.pretrained:
        raise InputError("give --size or --pretrained, not both")
    default: classifiers.Recipe = automaton_recipe.Recipe()
    if values.pretrain:
        if values.arch != "byt5":
            raise InputError("--pretrain is only for --arch byt5")
        default = Pretraining()
    elif values.arch == "byt5":
        default = byt5_recipe.FINE_TUNING if values.pretrained else byt5_recipe.Recipe()
    schedule = given("steps", "validate_every", "micro_batches", "seed")
    optimizer = given("learning_rate", "weight_decay", "warmup")
    return dataclasses.replace(
        default,
        schedule=dataclasses.replace(default.schedule, **schedule),
        optimizer=dataclasses.replace(
            default.optimizer, name=values.optimizer or default.optimizer.name, **optimizer
        ),
        **given("batch_size", *_ONLY_FOR[values.arch]),
    )


def _train(
    call: shell.Call,
    training: classifiers.Trainer,
    run: runs.Run,
    train: Sequence[Example],
    dev: Sequence[Example],
) -> dict:
    regexes = sorted({example.regex for example in train})

    def keep(model: classifiers.Classifier) -> None:
        if hosts.is_first():
            if regexes:
                files.write_whole(run.folder / inputs.TRAINING_REGEXES, "\n".join(regexes) + "\n")
            model.write(run.folder)

    checkpoints = run.begin()
    with (
        progress.training_hooks(call, training.steps) as shown,
        logs.logging_to(run.folder, shown) as hooks,
    ):
        model, best, history = training.run(checkpoints, hooks, keep)
    outputs = classifiers.predict(model, dev)
    figures = {
        **metrics.evaluate(dev, outputs, attributes.sub_expressions_of(regexes) or None),
        "best_step": best.step,
        "history": [validation._asdict() for validation in history],
    }
    sections = regex_report.evaluation_sections(figures, dev, outputs)
    sections += automaton_plots.sections(model, dev, outputs)
    report = page.report(
        "fastflex regset train, scored on dev",
        [regex_report.training_section(history, best), *sections],
    )
    return run.finish(figures, report, metrics.prediction_rows(dev, outputs))
