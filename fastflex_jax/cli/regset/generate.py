"""Generate Exploration and Hard sets.

    fastflex regset generate --out DIR

It writes DIR/explore/ and DIR/hard/, each with train.jsonl, dev.jsonl and test.jsonl.
No language is in two of these files. The defaults follow the paper, and take about a minute.
"""

import dataclasses
import functools

from absl import flags

from fastflex_jax.cli import progress, shell
from fastflex_jax.errors import InputError
from fastflex_jax.evaluation import page
from fastflex_jax.regset import generation, regex_report
from fastflex_jax.regset.generation import Generation, HardFilter
from fastflex_jax.storage import files, runs


def define_flags(values: flags.FlagValues) -> None:
    integer = functools.partial(flags.DEFINE_integer, flag_values=values)
    boolean = functools.partial(flags.DEFINE_bool, flag_values=values)
    listed = functools.partial(flags.DEFINE_list, flag_values=values)
    plan, hard = Generation(), HardFilter()
    shell.define_output_flags(values)
    shell.define_list("sets", ",".join(plan.sets), "Which sets to make.", values)
    flags.DEFINE_string("alphabet", plan.alphabet, "Letters or digits.", flag_values=values)
    integer("min_operators", plan.min_operators, "The fewest operators in a regex.")
    integer("max_operators", plan.max_operators, "The most operators in a regex.")
    integer("min_length", plan.min_length, "The fewest letters in a string.")
    integer("max_length", plan.max_length, "The most letters in a string.")
    listed("regexes", ",".join(map(str, plan.regexes)), "Regexes in train, dev and test.")
    listed("strings", ",".join(map(str, plan.strings)), "Strings for a regex in each of them.")
    boolean("near_misses", False, "Make each False string one edit from a True one.")
    boolean("hard_allow_star_free", False, "Let star-free languages into Hard.")
    integer("hard_min_language_size", hard.min_language_size, "Hard's smallest language.")
    integer("hard_min_execution_states", hard.min_execution_states, "Hard's fewest states visited.")
    integer("seed", plan.seed, "The same seed and flags give the same files.")


def main(call: shell.Call) -> None:
    shell.out_folder(call)
    plan = _plan(call.flags)
    outputs = [f"{name}/{split}.jsonl" for name in plan.sets for split in generation.SPLITS]
    config = dataclasses.asdict(plan)
    with shell.open_run(call, "regset generate", config, outputs, stoppable=False) as run:
        if (results := run.results) is None:
            with progress.bar(sum(plan.regexes) * len(plan.sets), "regex") as bar:
                # A few more regexes are found than are kept.
                sets = generation.generate(plan, lambda: bar.update(bar.n < bar.total))
            results = _write(sets, run)
    shell.say(regex_report.sizes_table(results["splits"]).text())
    shell.say(f"Report: {run.folder / runs.REPORT}")


def _plan(values: flags.FlagValues) -> Generation:
    def numbers(name: str) -> tuple[int, ...]:
        try:
            return tuple(map(int, getattr(values, name)))
        except ValueError:
            raise InputError(f"--{name} needs three whole numbers: train,dev,test") from None

    return Generation(
        tuple(dict.fromkeys(values.sets)),
        values.alphabet,
        values.min_operators,
        values.max_operators,
        values.min_length,
        values.max_length,
        numbers("regexes"),
        numbers("strings"),
        values.near_misses,
        HardFilter(
            values.hard_allow_star_free,
            values.hard_min_language_size,
            values.hard_min_execution_states,
        ),
        values.seed,
    )


def _write(sets: dict[str, generation.Splits], run: runs.Run) -> dict:
    splits = {f"{name}/{split}": rows for name in sets for split, rows in sets[name].items()}
    run.begin()
    for name, rows in splits.items():
        files.write_json_lines(run.folder / f"{name}.jsonl", (row.row() for row in rows))
    figures = {name: regex_report.describe_split(rows) for name, rows in splits.items()}
    shown = page.report("fastflex regset generate", regex_report.generation_sections(figures))
    return run.finish({"splits": figures}, shown)
