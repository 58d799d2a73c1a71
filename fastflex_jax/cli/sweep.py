"""Run `adapt` over a grid of settings, as one batch that resumes.

    fastflex sweep --sessions PATH --copies 1,3,7 --learning_rate 0.001,0.01 --seed 0,1,2 --out DIR

Each setting takes values separated by commas, or is repeated, and every combination runs.
sweep.csv has a row for each setting and seed. The table, in which seeds share a row, is also in
table.csv and table.tex.
"""

import itertools
from collections.abc import Sequence
from typing import Any

from absl import flags

from fastflex_jax.cli import compare, learner_flags, progress, shell
from fastflex_jax.cli.learner_flags import OPTIONS, Choice
from fastflex_jax.errors import InputError
from fastflex_jax.evaluation import (
    adaptation,
    comparison,
    exports,
    groups,
    outcomes,
    page,
    run_folders,
)
from fastflex_jax.evaluation.outcomes import Outcome
from fastflex_jax.storage import files, records, runs
from fastflex_jax.system import hosts

SWEEP = "sweep.csv"


def define_flags(values: flags.FlagValues) -> None:
    learner_flags.define(values, lists=True)


def main(call: shell.Call) -> None:
    values = call.flags
    shell.out_folder(call)
    shell.start_devices(values, online=True)
    grid = _grid(values)
    choices = [choice for _, choice in grid]
    domains = [choice.method.domain for choice in choices]
    # A model that takes tokens has the stricter domain, and what it accepts suits the others too.
    splitting = [domain for domain in domains if domain.record.get("tokens")] or domains
    if len({domain.task for domain in domains}) > 1 or len({str(d.record) for d in splitting}) > 1:
        raise InputError("the models of a sweep must have one task, and split states alike")
    sessions, read = learner_flags.read_sessions(values, splitting[0])
    adaptation.warn([choice.method for choice in choices], sessions)
    shared = {
        "tile_width": progress.tile_width(values),
        **learner_flags.selection_of(values),
    }
    config = {
        "grid": {name: values[name].value for name in OPTIONS if values[name].present},
        "learners": records.digest([record["config"] for record, _ in grid]),
        **shared,
        "sessions": run_folders.fingerprints(sessions),
    }
    outputs, read = (
        (runs.PREDICTIONS, SWEEP, *compare.TABLES),
        read + [f for c in choices for f in c.files],
    )
    with shell.open_run(call, "sweep", config, outputs, read) as run:
        if (results := run.results) is None:
            turns = len(grid) * sum(len(session.turns) for session in sessions)
            with progress.engine(call, turns) as engine:
                methods = [choice.method for choice in choices]
                played, batches = run_folders.play(run, methods, sessions, engine)
            trials = [{**record, "config": record["config"] | shared} for record, _ in grid]
            results = _finish(run, trials, played, batches)
    shell.say(f"{comparison.table(results['runs']).text()}\nReport: {run.folder / runs.REPORT}")


def _grid(values: flags.FlagValues) -> list[tuple[dict[str, Any], Choice]]:
    """A record of each distinct learner and seed, and that learner."""
    axes = {}
    for name, option in OPTIONS.items():
        if values[name].present or name == "seed":
            try:
                axes[name] = [option.parser.parse(text) for text in values[name].value or [""]]
            except ValueError as error:
                raise InputError(f"--{name} {','.join(getattr(values, name))}: {error}") from None
    found: dict[str, tuple[dict[str, Any], Choice]] = {}
    choose, unused = learner_flags.Chooser(values), set(axes)
    for combination in itertools.product(*axes.values()):
        choice = choose(given := dict(zip(axes, combination, strict=True)))
        # A learner that has no use for a seed is one run, however many seeds there are.
        config = {**(described := choice.method.describe()), "seed": given["seed"]}
        record = {"config": config, "model_name": choice.model_name}
        found.setdefault(records.digest(described), (record, choice))
        unused &= set(choice.unused)
    if unused:
        shell.warn(f"no learner of this sweep uses --{', --'.join(sorted(unused))}")
    return list(found.values())


def _finish(
    run: runs.Run,
    trials: Sequence[dict[str, Any]],
    played: Sequence[Sequence[Outcome]],
    more: dict[str, Any],
) -> dict[str, Any]:
    scored = [comparison.trial("", *pair) for pair in zip(trials, played, strict=True)]
    found = [
        group._replace(
            name=groups.settings_text(group.settings) or group.trials[0].config["learner"]
        )
        for group in groups.group(scored)
    ]
    rows = comparison.compare(found)
    lines = [
        {
            **{name: each.config[name] for name in OPTIONS if name in each.config},
            **({"model": trial["model_name"]} if trial["model_name"] else {}),
            "online_accuracy": (figures := outcomes.figures(each.played))["online_accuracy"],
            "second_half_accuracy": figures["second_half_accuracy"],
        }
        for trial, each in zip(trials, scored, strict=True)
    ]
    compare.write_tables(run, rows, comparison.table(rows))
    if hosts.is_first():
        files.write_whole(run.folder / SWEEP, exports.as_csv(lines))
    predictions = (
        {"run": n, **row} for n, each in enumerate(played) for row in outcomes.prediction_rows(each)
    )
    figures = {**more, "runs": rows, "trials": trials, "turns": len(played) * figures["turns"]}
    return run.finish(
        figures, page.report("fastflex sweep", [comparison.result(rows)]), predictions
    )
