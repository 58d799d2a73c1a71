"""Score a model, or any model's predictions: accuracy, perf@k and the breakdowns.

    fastflex regset evaluate --data FILE --out DIR [--model DIR]
    fastflex regset evaluate --data FILE --predictions FILE --out DIR

A predictions file has one output a line, or is JSON Lines, CSV or TSV with a prediction field.
"""

from absl import flags

from fastflex_jax import bundled
from fastflex_jax.cli import shell
from fastflex_jax.cli.regset import inputs
from fastflex_jax.errors import InputError
from fastflex_jax.evaluation import page
from fastflex_jax.regset import (
    attributes,
    automaton_plots,
    classifiers,
    examples,
    metrics,
    readers,
    regex_report,
)
from fastflex_jax.storage import paths, runs


def define_flags(values: flags.FlagValues) -> None:
    shell.define_output_flags(values)
    inputs.define_data_flags(values, "A .jsonl, .csv or .tsv file, or a folder's test split.")
    help_text = "automaton (the default), byt5-tiny, a folder, or a T5 on the Hugging Face hub."
    flags.DEFINE_string("model", None, help_text, flag_values=values)
    flags.DEFINE_string("predictions", None, "Score these outputs instead.", flag_values=values)
    inputs.define_train_flag(values)


def main(call: shell.Call) -> None:
    values = call.flags
    shell.out_folder(call)
    if values.model and values.predictions:
        raise InputError("give --model or --predictions, not both")
    shell.start_devices(values, online=False)
    read = [data := inputs.data_file(values, "test")]
    read += [inputs.train_file(values)] if values.train else []
    rows = readers.read_examples(data)
    if values.predictions:
        read.append(paths.locate(values.predictions))
        outputs = readers.read_predictions(read[-1], rows)
        model, regexes = None, inputs.training_regexes(values)
    else:
        name = inputs.model_name(values.model or str(bundled.AUTOMATON_FOLDER))
        folder = paths.locate(name)
        model, regexes = classifiers.load(name), inputs.training_regexes(values, folder)
        read += [folder / file for file in classifiers.file_names(model)]
        outputs = []
        classifiers.check(model, rows)
    config = {
        "data": examples.digest(rows),
        "model": model and model.fingerprint(),
        "predictions": None if model else examples.digest(outputs),
        "training_regexes": regexes and examples.digest(regexes),
    }
    with shell.open_run(call, "regset evaluate", config, inputs=read, stoppable=False) as run:
        if (results := run.results) is None:
            outputs = classifiers.predict(model, rows) if model else outputs
            seen = None if regexes is None else attributes.sub_expressions_of(regexes)
            figures = metrics.evaluate(rows, outputs, seen)
            figures |= {"model_name": values.model or "automaton"} if model else {}
            sections = regex_report.evaluation_sections(figures, rows, outputs)
            sections += automaton_plots.sections(model, rows, outputs)
            shown = page.report("fastflex regset evaluate", sections)
            results = run.finish(figures, shown, metrics.prediction_rows(rows, outputs))
    shell.say(f"{regex_report.summary(results)}\nReport: {run.folder / runs.REPORT}")
