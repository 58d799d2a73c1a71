"""Print each row as JSON, with the attributes that might make it hard.

    fastflex regset describe --data FILE [--train FILE]

It adds star_free, language_size, operators and execution_states.
"""

import json

from absl import flags

from fastflex_jax.cli import shell
from fastflex_jax.cli.regset import inputs
from fastflex_jax.errors import InputError
from fastflex_jax.regset import attributes, readers
from fastflex_jax.storage import paths


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("data", None, "A .jsonl, .csv or .tsv file.", flag_values=values)
    inputs.define_train_flag(values)


def main(call: shell.Call) -> None:
    if not call.flags.data:
        raise InputError("--data is required: a .jsonl, .csv or .tsv file")
    rows = list(readers.read_rows(paths.locate(call.flags.data)))
    regexes = inputs.training_regexes(call.flags)
    seen = None if regexes is None else attributes.sub_expressions_of(regexes)
    for example, fields in rows:
        others = {key: value for key, value in fields.items() if key not in example.row()}
        print(json.dumps({**example.row(), **others, **attributes.describe(example, seen)}))
