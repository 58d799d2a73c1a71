"""Run `adapt` over a grid of settings and data sets, as one batch that resumes.

    fastflex sweep --sessions PATH --copies 1,3,7 --learning_rate 0.001,0.01 --seed 0,1,2 --out DIR
    fastflex sweep --dataset sgd,slurp,everyday --split validation --learner edits,crf --out DIR

Each setting takes values separated by commas, or is repeated, and every combination runs.
sweep.csv has a row for each setting, data set and seed. The table, in which seeds share a row and
each data set has a column, is also in table.csv and table.tex.
"""

import collections
import functools
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from absl import flags

from fastflex_jax import catalog
from fastflex_jax.cli import compare, learner_flags, progress, shell
from fastflex_jax.cli.learner_flags import OPTIONS, Choice
from fastflex_jax.datasets import named
from fastflex_jax.engine.journal import Journal
from fastflex_jax.errors import InputError
from fastflex_jax.evaluation import (
    adaptation,
    comparison,
    exports,
    grid,
    groups,
    outcomes,
    page,
    run_folders,
)
from fastflex_jax.sessions.turns import Session
from fastflex_jax.storage import files, records, runs
from fastflex_jax.system import hosts

SWEEP = "sweep.csv"


class Column(NamedTuple):
    """The learners that play one data set.

    Attributes:
      choices: each distinct learner and seed, by a digest of it.
      rows: for each row of the table, its seeds' digests, or else why it cannot take the data set.
    """

    sessions: list[Session]
    files: list[Path]
    choices: dict[str, tuple[dict[str, Any], Choice]]
    rows: dict[str, list[str] | str]


def define_flags(values: flags.FlagValues) -> None:
    learner_flags.define(values, lists=True)


def main(call: shell.Call) -> None:
    values = call.flags
    shell.out_folder(call)
    shell.refuse_repeated_flags(values)
    shell.start_devices(values, online=True)
    names = values.dataset or [None]
    columns = {name: _column(values, name, may_skip=len(names) > 1) for name in names}
    cells = [(name, *pair) for name, each in columns.items() for pair in each.choices.values()]
    if not cells:
        raise InputError(str(next(iter(columns[names[0]].rows.values()))))
    if unused := set(OPTIONS).intersection(*(choice.unused for *_, choice in cells)):
        shell.warn(f"no learner of this sweep uses --{', --'.join(sorted(unused))}")
    shared = {"tile_width": progress.tile_width(values), **learner_flags.selection_of(values)}
    played = {name: run_folders.fingerprints(each.sessions) for name, each in columns.items()}
    config = {
        "grid": {name: values[name].value for name in OPTIONS if values[name].present},
        "learners": records.digest([record["config"] for _, record, _ in cells]),
        **shared,
        "sessions": played if len(names) > 1 else played[names[0]],
    }
    read = [file for each in columns.values() for file in each.files]
    with shell.open_run(
        call, "sweep", config, (runs.PREDICTIONS, SWEEP, *compare.TABLES), read
    ) as run:
        if (results := run.results) is None:
            work = [(choice.method, columns[name].sessions) for name, _, choice in cells]
            turns = sum(len(session.turns) for _, sessions in work for session in sessions)
            with progress.engine(call, turns, journal := Journal(run.begin())) as engine:
                found = grid.play(work, engine)
            trials = [
                record | {"config": record["config"] | shared | _dataset(name, columns)}
                for name, record, _ in cells
            ]
            results = _finish(run, columns, trials, found, journal.figures())
    table = grid.table(results["grid"]) if len(names) > 1 else comparison.table(results["runs"])
    shell.say(f"{table.text()}\nReport: {run.folder / runs.REPORT}")


def _dataset(name: str | None, columns: Mapping[Any, Column]) -> dict[str, Any]:
    return {"dataset": name} if len(columns) > 1 else {}


def _combinations(values: flags.FlagValues) -> list[dict[str, Any]]:
    axes = {}
    for name, option in OPTIONS.items():
        if values[name].present or name == "seed":
            try:
                axes[name] = [option.parser.parse(text) for text in values[name].value or [""]]
            except ValueError as error:
                raise InputError(f"--{name} {','.join(getattr(values, name))}: {error}") from None
    return [dict(zip(axes, each, strict=True)) for each in itertools.product(*axes.values())]


def _column(values: flags.FlagValues, dataset: str | None, may_skip: bool) -> Column:
    choose, column = learner_flags.Chooser(values, dataset), Column([], [], {}, {})
    read = functools.cache(functools.partial(learner_flags.read_sessions, values, dataset))
    if dataset and may_skip:  # A fault in the data, or in its flags, is no learner's.
        read(catalog.domain_of({"task": named.DATASETS[dataset].task}))
    for given in _combinations(values):
        row = groups.settings_text({n: v for n, v in given.items() if n != "seed"}) or "the default"
        try:
            choice = choose(given)
            if may_skip:
                read(choice.method.domain)
        except InputError as error:
            if not may_skip:
                raise
            column.rows[row] = str(error)
            continue
        # A learner that has no use for a seed is one run, however many seeds there are.
        config = {**(described := choice.method.describe()), "seed": given["seed"]}
        record = {"config": config, "model_name": choice.model_name}
        column.choices.setdefault(digest := records.digest(described), (record, choice))
        column.rows[row] = list(dict.fromkeys([*column.rows.get(row, ()), digest]))
    if not (choices := [choice for _, choice in column.choices.values()]):
        return column
    domains = [choice.method.domain for choice in choices]
    # A model that takes tokens has the stricter domain, and what it accepts suits the others too.
    splitting = [domain for domain in domains if domain.record.get("tokens")] or domains
    if len({domain.task for domain in domains}) > 1 or len({str(d.record) for d in splitting}) > 1:
        raise InputError("the models of a sweep must have one task, and split states alike")
    sessions, found = read(splitting[0])
    adaptation.warn([choice.method for choice in choices], sessions)
    return column._replace(sessions=sessions, files=found + [f for c in choices for f in c.files])


def _finish(
    run: runs.Run,
    columns: Mapping[Any, Column],
    trials: Sequence[dict[str, Any]],
    found: Sequence[tuple[list[outcomes.Outcome], dict[str, Any]]],
    more: dict[str, Any],
) -> dict[str, Any]:
    played, figures = zip(*found, strict=True)
    scored = [comparison.trial("", *pair) for pair in zip(trials, played, strict=True)]
    rows = comparison.compare(
        [
            group._replace(
                name=groups.settings_text(group.settings) or group.trials[0].config["learner"]
            )
            for group in groups.group(scored)
        ]
    )
    cells = _cells(columns, figures)
    lines = [
        {
            **{name: each.config[name] for name in ("dataset", *OPTIONS) if name in each.config},
            **({"model": trial["model_name"]} if trial["model_name"] else {}),
            **own,
        }
        for trial, each, own in zip(trials, scored, figures, strict=True)
    ]
    if len(columns) > 1:
        table, sections = grid.table(cells), grid.sections(cells)
        accuracies = [
            {
                "run": row,
                **{n: c if isinstance(c, str) else c["online_accuracy"] for n, c in cs.items()},
            }
            for row, cs in cells.items()
        ]
        compare.write_tables(run, accuracies, table)
    else:
        sections = [comparison.result(rows), *grid.sections(cells)]
        compare.write_tables(run, rows, comparison.table(rows))
    if hosts.is_first():
        files.write_whole(run.folder / SWEEP, exports.as_csv(lines))
    predictions = (
        {"run": n, **row} for n, each in enumerate(played) for row in outcomes.prediction_rows(each)
    )
    turns = sum(each["turns"] for each in figures)
    results = {**more, "runs": rows, "grid": cells, "trials": trials, "turns": turns}
    return run.finish(results, page.report("fastflex sweep", sections), predictions)


def _cells(
    columns: Mapping[Any, Column], figures: Sequence[Mapping[str, Any]]
) -> dict[str, dict[str, grid.Cell]]:
    """`figures` has those of each column's choices in turn."""
    cells, remaining = collections.defaultdict[str, dict[str, grid.Cell]](dict), iter(figures)
    for name, column in columns.items():
        own = {digest: next(remaining) for digest in column.choices}
        for row, seeds in column.rows.items():
            cell = seeds if isinstance(seeds, str) else grid.mean([own[each] for each in seeds])
            cells[row][name or "the sessions"] = cell
    return dict(cells)
