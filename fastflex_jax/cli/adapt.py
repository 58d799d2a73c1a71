"""Learn each speaker's language online, predicting every turn before learning from it.

    fastflex adapt --sessions FILE_OR_FOLDER --out DIR
    fastflex adapt --dataset shrdlurn --split validation --out DIR

Settings left out take the values tuned for the regime that --reuse and --adapt name.
"""

import functools
from collections.abc import Sequence
from pathlib import Path

from absl import flags

from fastflex_jax import catalog
from fastflex_jax.cli import progress, shell
from fastflex_jax.datasets import sources
from fastflex_jax.errors import InputError, require_range
from fastflex_jax.models import folders
from fastflex_jax.online import descent, selection
from fastflex_jax.online.journal import Journal
from fastflex_jax.reports import page
from fastflex_jax.storage import paths, runs
from fastflex_jax.tasks.blocks import adaptation, outcomes, readers, regimes, report
from fastflex_jax.tasks.blocks.world import Session

_OPTIONS = ("reuse", "adapt", "copies", "steps", "optimizer", "learning_rate", "l2", "select")


def define_flags(values: flags.FlagValues) -> None:
    text = functools.partial(flags.DEFINE_string, flag_values=values)
    choice = functools.partial(flags.DEFINE_enum, flag_values=values)
    integer = functools.partial(flags.DEFINE_integer, flag_values=values)
    number = functools.partial(flags.DEFINE_float, flag_values=values)
    flags.DEFINE_multi_string(
        "sessions", None, "A session file or a folder of them. Repeatable.", flag_values=values
    )
    choice("dataset", None, ["shrdlurn", "word_recovery"], "Public data to download instead.")
    choice("split", "all", readers.SPLITS, "Which speakers of a folder with turkers.txt.")
    choice("subset", "all", readers.SUBSETS, "paper keeps turns within 6 piles, 3 high.")
    shell.define_output_flags(values)
    choice("learner", "ensemble", list(catalog.LEARNERS), "Who learns.")
    text("model", None, "The ensemble's or the prior's model folder. By default, the bundled one.")
    choice("reuse", "all", list(regimes.REUSED_PARTS), "The pre-trained weights to keep.")
    choice(
        "adapt",
        None,
        list(regimes.ADAPTED_PARTS),
        "The weights to train. By default encoder, or all with --reuse none.",
    )
    integer("copies", None, "Copies trained side by side (k).")
    integer("steps", None, "Gradient steps for each copy after each turn.")
    choice("optimizer", None, list(descent.OPTIMIZERS), "It starts afresh at each turn.")
    number("learning_rate", None, "The optimiser's step size.")
    number("l2", None, "The weight of the L2 penalty on adapted weights.")
    choice("select", None, list(selection.RULES), "How the copies make one prediction.")
    integer("seed", 0, "Seeds new weights and the choice of examples.")
    progress.define_tile_flag(values)
    shell.define_host_flags(values)


def main(call: shell.Call) -> None:
    values = call.flags
    shell.out_folder(call)
    if bool(values.sessions) == bool(values.dataset):
        raise InputError("give either --sessions PATH or --dataset NAME")
    shell.start_devices(values, online=True)
    method = _method(values)
    named = [sources.fetch(values.dataset)] if values.dataset else values.sessions
    found = readers.session_files(map(paths.locate, named), values.split)
    sessions = readers.read_files(found, values.subset)
    inputs = [file.path for file in found]
    inputs += [paths.locate(values.model) / name for name in folders.FILES if values.model]
    for session in sessions:
        for note in (*session.skipped, *method.warnings(session)):
            shell.warn(note)
    run_sessions(call, "adapt", method, sessions, inputs, split=values.split, subset=values.subset)


def run_sessions(
    call: shell.Call,
    command: str,
    method: adaptation.Method,
    sessions: Sequence[Session],
    inputs: Sequence[Path] = (),
    **choices: str,
) -> None:
    """Runs or resumes, writes the three outputs, and prints the result."""
    config = {
        **method.describe(),
        "seed": call.flags.seed,
        "tile_width": progress.tile_width(call.flags),
        **choices,
        "sessions": {session.name: session.fingerprint() for session in sessions},
    }
    with shell.open_run(call, command, config, inputs=inputs) as run:
        if (results := run.results) is None:
            turns = sum(len(session.turns) for session in sessions)
            with progress.engine(call, journal := Journal(run.begin()), turns) as engine:
                played = adaptation.adapt(method, sessions, engine)
            html = page.render(f"fastflex {command}", report.adaptation_sections(played, config))
            figures = {**progress.batches(journal), **outcomes.figures(played)}
            results = run.finish(figures, html, outcomes.prediction_rows(played))
    if invalid := results.get("invalid_outputs"):
        shell.say(f"{invalid:,} predictions were no valid state, and count as wrong.")
    top_5 = results.get("top_5_accuracy")
    shell.say(
        f"Online accuracy {results['online_accuracy']:.1%} over {results['turns']:,} turns in "
        f"{len(sessions)} session{'s' * (len(sessions) > 1)}; "
        f"{results['second_half_accuracy']:.1%} in the second half"
        f"{'' if top_5 is None else f'; {top_5:.1%} in the first five guesses'}.\n"
        f"Report: {run.folder / runs.REPORT}"
    )


def _method(values: flags.FlagValues) -> adaptation.Method:
    require_range("seed", values.seed, 0, 2**32 - 1)
    kind = catalog.LEARNERS[values.learner]
    given = {name: values[name].value for name in _OPTIONS if values[name].present}
    unused = [name for name in given if name not in kind.options]
    model = (
        kind.model.load(paths.locate(values.model))
        if kind.model and values.model is not None
        else None
    )
    if unused := [f"--{name}" for name in [*unused, *["model"] * bool(values.model and not model)]]:
        shell.warn(f"--learner {values.learner} does not use {', '.join(unused)}")
    options = {**given, "seed": values.seed}
    used = {name: value for name, value in options.items() if name in kind.options}
    return catalog.method_of(values.learner, model, used)
