"""Train a model for the blocks world, or for your own domain on your session files.

    fastflex pretrain --arch seq2conv --out DIR
    fastflex pretrain --arch meta --out DIR
    fastflex pretrain --task text --tokens words --data PATH --out DIR

DIR becomes a model folder for `fastflex adapt --model DIR`. It holds the model that did best on
validation so far, even if the run stops early. The defaults below are those of an encoder-decoder
for the blocks world. The meta-learner has its own, and its examples are whole sessions. So does the
text task: attn2attn, for as many steps as its data needs, with early stopping.
"""

import functools

from absl import flags

from fastflex_jax import catalog
from fastflex_jax.cli import cluster, progress, shell
from fastflex_jax.sessions import run_folders
from fastflex_jax.storage import runs
from fastflex_jax.tasks.blocks import pretraining
from fastflex_jax.tasks.blocks.pretraining import Pretraining
from fastflex_jax.tasks.text import texts


def define_flags(values: flags.FlagValues) -> None:
    integer = functools.partial(flags.DEFINE_integer, flag_values=values)
    number = functools.partial(flags.DEFINE_float, flag_values=values)
    default = Pretraining()
    arch, corpus, schedule = default.architecture, default.corpus, default.schedule
    shell.define_output_flags(values)
    choice = functools.partial(flags.DEFINE_enum, flag_values=values)
    many = functools.partial(flags.DEFINE_multi_string, flag_values=values)
    choice("task", "blocks", list(catalog.TASKS), "The kind of state.")
    many("data", None, "text: a session file or a folder of them. Repeatable.")
    many(
        "validation", None, "text: the same, to choose the checkpoint. By default, it is held out."
    )
    choice("tokens", None, texts.TOKENS, "text: what states are split into.")
    flags.DEFINE_enum(
        "arch",
        arch.name,
        list(catalog.TRAININGS),
        "Encoder 2 decoder, or the meta-learner.",
        flag_values=values,
    )
    integer("width", arch.width, "The size of embeddings and hidden layers.")
    integer("lstm_layers", arch.lstm_layers, "Layers in each LSTM.")
    integer("conv_layers", arch.conv_layers, "Layers in each convolutional network or transformer.")
    number("dropout", arch.dropout, "The dropout rate.")
    integer("steps", schedule.steps, "Training steps.")
    integer("batch_size", default.batch_size, "Examples in a step, over all devices.")
    number("learning_rate", default.learning_rate, "Adam's first rate. It falls along a cosine.")
    integer("validate_every", schedule.validate_every, "Steps between validations and checkpoints.")
    integer("seed", schedule.seed, "Seeds the corpus, the weights, the order and dropout.")
    integer("train_size", corpus.train_size, "Training examples.")
    integer("held_out_size", corpus.held_out_size, "Examples in validation, and in test.")
    integer("min_piles", corpus.min_piles, "The fewest piles in a state.")
    integer("max_piles", corpus.max_piles, "The most piles in a state.")
    flags.DEFINE_bool("scrambled", False, "Replace the words and their order.", flag_values=values)
    cluster.define_flags(values)


def main(call: shell.Call) -> None:
    shell.out_folder(call)
    names = (*pretraining.OPTIONS, "data", "validation", "tokens")
    given = {name: call.flags[name].value for name in names if call.flags[name].present}
    shell.start_devices(call.flags, online=False)
    training = catalog.TASKS[call.flags.task].training(**given)
    config, outputs = training.describe_run(), run_folders.PRETRAINING_OUTPUTS
    with shell.open_run(call, "pretrain", config, outputs, training.inputs) as run:
        if (results := run.results) is None:
            with progress.training_hooks(call, training.schedule.steps) as hooks:
                results = run_folders.pretrain(run, training, hooks)
    shell.say(
        f"Whole states right: {results['validation_accuracy']:.1%} on validation, at step "
        f"{results['best_step']:,}, and {results['accuracy']:.1%} on test.\n"
        f"Model: {run.folder}\nReport: {run.folder / runs.REPORT}"
    )
