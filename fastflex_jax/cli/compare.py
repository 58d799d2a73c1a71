"""Compare finished runs, with intervals and paired differences from the first.

    fastflex compare RUN_DIR RUN_DIR... [--out DIR]

It prints the table. With --out it also writes a page with plots, and results.json.
"""

import hashlib
from pathlib import Path
from typing import Any

from absl import flags

from fastflex_jax.cli import shell
from fastflex_jax.errors import InputError
from fastflex_jax.reports import page
from fastflex_jax.storage import paths, runs
from fastflex_jax.tasks.blocks import comparison as blocks
from fastflex_jax.tasks.blocks import outcomes
from fastflex_jax.tasks.regset import regex_comparison as regset

TAKES_OPERANDS = True


def define_flags(values: flags.FlagValues) -> None:
    shell.define_output_flags(values)


def main(call: shell.Call) -> None:
    folders = _named([paths.locate(operand) for operand in call.operands])
    played = {name: _read(folder) for name, folder in folders.items()}
    of_regexes = {isinstance(run, regset.Scored) for run in played.values()}
    if len(of_regexes) > 1:
        raise InputError("runs of the blocks world cannot be compared with runs of RegSet")
    comparison: Any = regset if True in of_regexes else blocks
    rows = comparison.compare(played)
    if call.flags.out:
        if any(folder.resolve() == shell.out_folder(call).resolve() for folder in folders.values()):
            raise InputError("--out must not be one of the runs compared")
        digests = {
            name: hashlib.sha256((folder / runs.PREDICTIONS).read_bytes()).hexdigest()[:16]
            for name, folder in folders.items()
        }
        config = {"baseline": rows[0]["run"], "runs": digests}
        with shell.open_run(call, "compare", config, outputs=()) as run:
            if run.results is None:
                html = page.render("fastflex compare", comparison.sections(played, rows))
                run.finish({"runs": rows}, html)
    shell.say(comparison.table(rows).text())
    shell.say(
        f"Report: {shell.out_folder(call) / runs.REPORT}"
        if call.flags.out
        else "Intervals are 95%, from resampling sessions or regexes. --out DIR adds plots."
    )


def _named(folders: list[Path]) -> dict[str, Path]:
    """Runs go by their folder's name, or by their whole path if names clash."""
    if not folders:
        raise InputError("name the folders of the runs to compare")
    if len(set(map(str, folders))) < len(folders):
        raise InputError("a run is named twice")
    short = {folder.resolve().name: folder for folder in folders}
    return short if len(short) == len(folders) else {str(folder): folder for folder in folders}


def _read(folder: Path) -> list[outcomes.Outcome] | regset.Scored:
    if not (folder / runs.RESULTS).is_file():
        raise InputError(f"{folder}: no {runs.RESULTS}; this is not the folder of a finished run")
    results = runs.read_results(folder)
    if "perf_at_90" in results:
        return regset.Scored.read(folder / runs.PREDICTIONS)
    if "turns" not in results:
        raise InputError(
            f"{folder}: a run of {results.get('command')} has no predictions to compare"
        )
    played = outcomes.read_outcomes(folder / runs.PREDICTIONS)
    if sum(len(outcome.predictions) for outcome in played) != results["turns"]:
        raise InputError(f"{folder / runs.PREDICTIONS}: its turns do not match {runs.RESULTS}")
    return played
