"""RegSet runs side by side."""

import collections
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

from fastflex_jax.evaluation import groups
from fastflex_jax.evaluation.groups import Group, Trial
from fastflex_jax.evaluation.page import Section, Table
from fastflex_jax.regset import metrics, readers, regex_report

_UNITS = "regexes"


def trial(name: str, record: Mapping[str, Any], predictions: Path) -> Trial:
    """A regex is known by its rows, so that only equal tests are paired."""
    examples = readers.read_examples(predictions)
    right = metrics.are_right(examples, readers.read_predictions(predictions, examples))
    marks = collections.defaultdict(list)
    for example, mark in zip(examples, right, strict=True):
        marks[example.regex].append((example, mark))
    scores: dict[str, dict[Hashable, float]] = {metric: {} for metric in metrics.METRICS}
    for pairs in marks.values():
        rows, hits = tuple(sorted(row for row, _ in pairs)), sum(mark for _, mark in pairs)
        scores["accuracy"][rows] = hits / len(rows)
        for metric, k in metrics.PERF_AT.items():
            scores[metric][rows] = 100 * hits >= k * len(rows)
    config = record["config"]
    names = {config["model"]: model} if (model := record.get("model_name")) else {}
    return Trial(name, config, scores, (examples, right), names)


def compare(found: Sequence[Group]) -> list[dict[str, Any]]:
    """Each group's metrics, and its difference in accuracy from the first on shared regexes."""
    rows = []
    for group in found:
        estimates = {metric: group.estimate(metric) for metric in metrics.METRICS}
        rows.append(
            {
                **group.describe(found[0], "accuracy", _UNITS),
                "rows": len(group.trials[0].played[0]),
                **{metric: estimate.mean for metric, estimate in estimates.items()},
                "intervals": {metric: estimate[1:] for metric, estimate in estimates.items()},
            }
        )
    return rows


def table(rows: Sequence[Mapping[str, Any]]) -> Table:
    columns = zip(*map(regex_report.metric_texts, rows), strict=True)
    return groups.table(rows, _UNITS, dict(zip(metrics.METRICS.values(), columns, strict=True)))


def sections(found: Sequence[Group], rows: Sequence[Mapping[str, Any]]) -> list[Section]:
    parts = {group.name: metrics.break_down(*group.trials[0].played) for group in found}
    plots = [
        regex_report.breakdown_plot(
            breakdown, {name: each[breakdown] for name, each in parts.items()}
        )
        for breakdown, labels in parts[found[0].name].items()
        if len(labels) * len(found) > 1
    ]
    method = f"{regex_report.METHOD} {groups.METHOD.format(units=_UNITS)} They are of accuracy."
    return [
        Section("Result", [method, table(rows)]),
        Section("Breakdowns", ["These show each row's first seed.", *plots]),
    ]
