"""Train an encoder-decoder on the generated blocks corpus.

    fastflex pretrain --arch seq2conv --out DIR

DIR becomes a model folder for `fastflex adapt --model DIR`. It holds the model that did best on
validation so far, even if the run stops early.
"""

import functools

from absl import flags

from fastflex_jax import hosts
from fastflex_jax.cli import progress, shell
from fastflex_jax.models import encoder_decoder, folders
from fastflex_jax.reports import page
from fastflex_jax.storage import records, runs
from fastflex_jax.tasks.blocks import outcomes, pretraining, report
from fastflex_jax.tasks.blocks.corpus import Corpus
from fastflex_jax.tasks.blocks.pretraining import Pretraining
from fastflex_jax.tasks.blocks.world import Session
from fastflex_jax.training.loop import Schedule


def define_flags(values: flags.FlagValues) -> None:
    integer = functools.partial(flags.DEFINE_integer, flag_values=values)
    number = functools.partial(flags.DEFINE_float, flag_values=values)
    default = Pretraining()
    arch, corpus, schedule = default.architecture, default.corpus, default.schedule
    shell.define_output_flags(values)
    flags.DEFINE_enum(
        "arch", arch.name, encoder_decoder.ARCHITECTURES, "Encoder 2 decoder.", flag_values=values
    )
    integer("width", arch.width, "The size of embeddings and hidden layers.")
    integer("lstm_layers", arch.lstm_layers, "Layers in each LSTM.")
    integer("conv_layers", arch.conv_layers, "Layers in each convolutional network.")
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
    shell.define_host_flags(values)


def main(call: shell.Call) -> None:
    shell.out_folder(call)
    recipe = _recipe(call.flags)
    shell.start_devices(call.flags, online=False)
    config = {**records.describe(recipe), "seed": recipe.schedule.seed}
    with shell.open_run(call, "pretrain", config, [runs.PREDICTIONS, *folders.FILES]) as run:
        results = run.results or _train(call, recipe, run, config)
    shell.say(
        f"Whole states right: {results['validation_accuracy']:.1%} on validation, at step "
        f"{results['best_step']:,}, and {results['accuracy']:.1%} on test.\n"
        f"Model: {run.folder}\nReport: {run.folder / runs.REPORT}"
    )


def _recipe(values: flags.FlagValues) -> Pretraining:
    return Pretraining(
        encoder_decoder.Architecture(
            values.arch, values.width, values.lstm_layers, values.conv_layers, values.dropout
        ),
        Corpus(
            values.seed, values.train_size, values.held_out_size, values.min_piles, values.max_piles
        ),
        Schedule(values.steps, values.validate_every, values.seed),
        values.batch_size,
        values.learning_rate,
        values.scrambled,
    )


def _train(call: shell.Call, recipe: Pretraining, run: runs.Run, config: dict) -> dict:
    def keep(params: dict) -> None:
        if hosts.is_first():
            folders.save_model(recipe.model(params), run.folder)

    with progress.training_hooks(call, recipe.schedule.steps) as hooks:
        model, best, history = pretraining.pretrain(
            recipe, run.begin(), hooks._replace(on_best=keep)
        )
    keep(model.params)
    turns = tuple(recipe.split("test"))
    test = outcomes.Outcome(
        Session("test", turns), tuple(pretraining.predict_offline(model, turns))
    )
    figures = {
        "accuracy": test.accuracy,
        "turns": len(turns),
        "validation_accuracy": best.accuracy,
        "best_step": best.step,
        "history": [validation._asdict() for validation in history],
    }
    html = page.render(
        "fastflex pretrain", report.pretraining_sections(history, best, test, config)
    )
    return run.finish(figures, html, outcomes.prediction_rows([test]))
