"""The sections of RegSet's reports."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

from fastflex_jax.evaluation import plots
from fastflex_jax.evaluation.page import Plot, Section, Table, percent
from fastflex_jax.evaluation.statistics import Estimate
from fastflex_jax.regset import attributes, metrics
from fastflex_jax.regset.examples import Example
from fastflex_jax.training.loop import Validation

Figures = Mapping[str, Any]
METHOD = (
    "Accuracy is a mean over regexes. perf@k is the share of regexes with at least k% of their "
    "strings right. All are in percent, with 95% intervals over regexes."
)
_HARDEST = 10


def metric_texts(figures: Figures) -> list[str]:
    return [Estimate(figures[name], *figures["intervals"][name]).text() for name in metrics.METRICS]


def overall_table(figures: Figures) -> Table:
    chance = [
        [guess, *(percent(scores[name]) for name in metrics.METRICS)]
        for guess, scores in figures["chance"].items()
    ]
    return Table(["", *metrics.METRICS.values()], [["the model", *metric_texts(figures)], *chance])


def summary(figures: Figures) -> str:
    """For the terminal."""
    text = overall_table(figures).text()
    if invalid := figures["invalid_outputs"]:
        first = figures.get("first_invalid_output")
        text += f"\n{invalid:,} of {figures['rows']:,} outputs were no label, and count as wrong"
        text += "." if first is None else f". The first is {first!r}."
    return text


def evaluation_sections(
    figures: Figures, examples: Sequence[Example], outputs: Sequence[str]
) -> list[Section]:
    size = f"{figures['regexes']:,} regexes and {figures['rows']:,} rows."
    if name := figures.get("model_name"):
        size = f"The model is {name}. {size}"
    if figures["invalid_outputs"]:
        size += f" {figures['invalid_outputs']:,} outputs were no label, and count as wrong."
    sections = [Section("Result", [f"{size} {METHOD}", overall_table(figures)])]
    for name, breakdown in metrics.BREAKDOWNS.items():
        if groups := figures["breakdowns"].get(name):
            plot = [breakdown_plot(name, {"": groups})] if len(groups) > 1 else []
            sections.append(Section(breakdown.title, [_groups_table(breakdown, groups), *plot]))
        else:
            sections.append(Section(breakdown.title, ["Give --train to measure this."]))
    return [*sections, *_hardest(examples, outputs)]


def breakdown_plot(name: str, series: Mapping[str, Figures]) -> Plot:
    """One breakdown, for any number of runs."""
    title, _, metric = metrics.BREAKDOWNS[name]
    values = {
        run: {label: Estimate(*group[metric]) for label, group in groups.items()}
        for run, groups in series.items()
    }
    return plots.columns(title.lower(), group_labels(series), values, metrics.METRICS[metric])


def group_labels(series: Mapping[str, Figures]) -> list[str]:
    """The groups that any run has, in their order."""
    labels = list(dict.fromkeys(label for groups in series.values() for label in groups))
    if all(label[0].isdigit() for label in labels):
        labels.sort(key=lambda label: int(label.split()[0]))
    return labels


def training_section(history: Sequence[Validation], best: Validation) -> Section:
    steps, accuracies, _ = zip(*history, strict=True)
    rows = [[f"{step:,}", percent(accuracy), f"{loss:.4f}"] for step, accuracy, loss in history]
    return Section(
        "Training",
        [
            f"The model of step {best.step:,} was kept, since it got the most rows of dev right.",
            plots.curves("accuracy on dev", {"dev": (steps, accuracies)}, "step"),
            Table(["step", "rows right (%)", "loss"], rows, fold="Every validation"),
        ],
    )


def describe_split(examples: Sequence[Example]) -> dict[str, Any]:
    found = [attributes.of_regex(regex) for regex in {example.regex for example in examples}]
    operators = collections.Counter(each.operators for each in found)
    lengths = collections.Counter(len(example.string) for example in examples)
    return {
        "regexes": len(found),
        "rows": len(examples),
        "true": sum(example.answer for example in examples) / len(examples),
        "star_free": sum(each.star_free for each in found) / len(found),
        "regexes_by_operators": dict(sorted(operators.items())),
        "rows_by_length": dict(sorted(lengths.items())),
    }


def sizes_table(splits: Figures) -> Table:
    rows = [
        [name, f"{s['regexes']:,}", f"{s['rows']:,}", percent(s["true"]), percent(s["star_free"])]
        for name, s in splits.items()
    ]
    return Table(["", "regexes", "rows", "True (%)", "star-free (%)"], rows)


def generation_sections(splits: Figures) -> list[Section]:
    def counts(field: str, heading: str) -> Table:
        values = sorted({value for split in splits.values() for value in split[field]})
        rows = [[v, *(f"{s[field].get(v, 0):,}" for s in splits.values())] for v in values]
        return Table([heading, *splits], rows)

    return [
        Section("Splits", [sizes_table(splits)]),
        Section("Regexes by size", [counts("regexes_by_operators", "operators")]),
        Section("Rows by length", [counts("rows_by_length", "letters")]),
    ]


def _groups_table(breakdown: metrics.Breakdown, groups: Figures) -> Table:
    # Within a group of strings a regex has few rows, and perf@k would say little.
    shown = ["accuracy"] if breakdown.metric == "accuracy" else list(metrics.METRICS)
    rows = [
        [label, f"{group['regexes']:,}", f"{group['rows']:,}"]
        + [Estimate(*group[name]).text() for name in shown]
        for label, group in groups.items()
    ]
    return Table(["", "regexes", "rows", *map(metrics.METRICS.__getitem__, shown)], rows)


def _hardest(examples: Sequence[Example], outputs: Sequence[str]) -> list[Section]:
    sizes = collections.Counter(example.regex for example in examples)
    mistakes = collections.defaultdict(list)
    for example, output, right in zip(
        examples, outputs, metrics.are_right(examples, outputs), strict=True
    ):
        if not right:
            mistakes[example.regex].append((example, output))
    rows = []
    for regex in sorted(mistakes, key=lambda r: -len(mistakes[r]) / sizes[r])[:_HARDEST]:
        example, output = min(mistakes[regex], key=lambda mistake: len(mistake[0].string))
        wrong = f"{len(mistakes[regex])} of {sizes[regex]}"
        rows.append([regex, wrong, example.string or "(empty)", example.answer, output])
    header = ["regex", "wrong", "shortest mistake", "answer", "output"]
    return [Section("The hardest regexes", [Table(header, rows)])] if rows else []
