"""Compare finished runs, with intervals and paired differences from the first.

    fastflex compare RUN_DIR RUN_DIR... [--out DIR]

Runs that differ only in their seed share a row, and a sweep's folder gives all of its runs.
It prints the table. With --out it also writes plots, table.csv, table.tex and results.json.
"""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from absl import flags

from fastflex_jax import catalog
from fastflex_jax.cli import shell
from fastflex_jax.errors import InputError
from fastflex_jax.evaluation import comparison as sessions
from fastflex_jax.evaluation import exports, groups, outcomes, page
from fastflex_jax.regset import regex_comparison as regset
from fastflex_jax.storage import files, paths, runs
from fastflex_jax.system import hosts

TAKES_OPERANDS = True
TABLES = ("table.csv", "table.tex")


def define_flags(values: flags.FlagValues) -> None:
    shell.define_output_flags(values)


def main(call: shell.Call) -> None:
    folders = _named([paths.locate(operand) for operand in call.operands])
    read = [_read(name, folder) for name, folder in folders.items()]
    if len({comparison for comparison, _ in read}) > 1:
        raise InputError("runs on sessions cannot be compared with runs of RegSet")
    comparison = read[0][0]
    found = _told_apart(groups.group([trial for _, trials in read for trial in trials]))
    rows = comparison.compare(found)
    if call.flags.out:
        if any(folder.resolve() == shell.out_folder(call).resolve() for folder in folders.values()):
            raise InputError("--out must not be one of the runs compared")
        digests = {
            name: hashlib.sha256((folder / runs.PREDICTIONS).read_bytes()).hexdigest()[:16]
            for name, folder in folders.items()
        }
        config = {"baseline": next(iter(folders)), "runs": digests}
        with shell.open_run(call, "compare", config, TABLES) as run:
            if run.results is None:
                shown = page.report("fastflex compare", comparison.sections(found, rows))
                write_tables(run, rows, comparison.table(rows))
                run.finish({"runs": rows}, shown)
    shell.say(comparison.table(rows).text())
    shell.say(
        f"Report: {shell.out_folder(call) / runs.REPORT}"
        if call.flags.out
        else "Intervals are 95%, over sessions or regexes, and any seeds. --out DIR adds plots."
    )


def write_tables(run: runs.Run, rows: Sequence[Mapping[str, Any]], table: page.Table) -> None:
    run.begin()
    method = groups.METHOD.format(units="regexes" if "regexes" in rows[0] else "sessions")
    texts = exports.as_csv(rows), exports.as_latex(table, method)
    for name, text in zip(TABLES, texts, strict=True):
        if hosts.is_first():
            files.write_whole(run.folder / name, text)


def _told_apart(found: Sequence[groups.Group]) -> list[groups.Group]:
    """The rows of a sweep have its name in common, so they get their settings too."""
    names = [group.name for group in found]
    return [
        g._replace(name=f"{g.name}: {groups.settings_text(g.settings)}")
        if names.count(g.name) > 1
        else g
        for g in found
    ]


def _named(folders: list[Path]) -> dict[str, Path]:
    """Runs go by their folder's name, or by their whole path if names clash."""
    if not folders:
        raise InputError("name the folders of the runs to compare")
    if len(set(map(str, folders))) < len(folders):
        raise InputError("a run is named twice")
    short = {folder.resolve().name: folder for folder in folders}
    return short if len(short) == len(folders) else {str(folder): folder for folder in folders}


def _read(name: str, folder: Path) -> tuple[Any, list[groups.Trial]]:
    """The module that compares such runs, and the folder's runs."""
    if not (folder / runs.RESULTS).is_file():
        raise InputError(f"{folder}: no {runs.RESULTS}; this is not the folder of a finished run")
    results = runs.read_results(folder)
    if "perf_at_90" in results:
        return regset, [regset.trial(name, results, folder / runs.PREDICTIONS)]
    if "turns" not in results:
        raise InputError(
            f"{folder}: a run of {results.get('command')} has no predictions to compare"
        )
    records = results.get("trials", [results])
    domains = [catalog.domain_of(record["config"]) for record in records]
    played = outcomes.read_outcomes(domains, folder / runs.PREDICTIONS)
    turns = sum(len(outcome.predictions) for each in played for outcome in each)
    if (turns, len(played)) != (results["turns"], len(records)):
        raise InputError(f"{folder / runs.PREDICTIONS}: its turns do not match {runs.RESULTS}")
    return sessions, [sessions.trial(name, *pair) for pair in zip(records, played, strict=True)]
