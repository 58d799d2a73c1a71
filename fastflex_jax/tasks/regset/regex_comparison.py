"""Several RegSet runs side by side, with intervals from resampling regexes."""

import collections
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fastflex_jax.reports import statistics
from fastflex_jax.reports.page import Section, Table
from fastflex_jax.reports.statistics import Estimate
from fastflex_jax.tasks.regset import metrics, readers, regex_report
from fastflex_jax.tasks.regset.examples import Example


class Scored(NamedTuple):
    examples: list[Example]
    right: list[bool]

    @classmethod
    def read(cls, path: Path) -> "Scored":
        examples = readers.read_examples(path)
        return cls(examples, metrics.are_right(examples, readers.read_predictions(path, examples)))

    def by_regex(self) -> dict[tuple[Example, ...], float]:
        """Each regex's accuracy, under its rows, so that only equal tests are paired."""
        marks = collections.defaultdict(list)
        for example, mark in zip(*self, strict=True):
            marks[example.regex].append((example, mark))
        return {
            tuple(sorted(row for row, _ in pairs)): sum(mark for _, mark in pairs) / len(pairs)
            for pairs in marks.values()
        }


def compare(runs: Mapping[str, Scored]) -> list[dict[str, Any]]:
    """Each run's metrics, and its difference in accuracy from the first on the regexes of both."""
    first = next(iter(runs.values())).by_regex()
    rows: list[dict[str, Any]] = []
    for name, scored in runs.items():
        gains = [ours - first[key] for key, ours in scored.by_regex().items() if key in first]
        paired = gains if rows else []
        difference = statistics.estimate(paired)._asdict() if paired else None
        figures = metrics.overall(*scored)
        rows.append(
            {"run": name, **figures, "paired_regexes": len(paired), "difference": difference}
        )
    return rows


def table(rows: Sequence[Mapping[str, Any]]) -> Table:
    def cells(row: Mapping[str, Any]) -> list[object]:
        gain = (
            Estimate(**row["difference"]).text("+") if row["difference"] else "no regex in common"
        )
        paired = ["", ""] if row is rows[0] else [gain, row["paired_regexes"]]
        return [row["run"], row["regexes"], *regex_report.metric_texts(row), *paired]

    versus = [f"accuracy minus {rows[0]['run']}", "paired regexes"]
    return Table(["run", "regexes", *metrics.METRICS.values(), *versus], list(map(cells, rows)))


def sections(runs: Mapping[str, Scored], rows: Sequence[Mapping[str, Any]]) -> list[Section]:
    found = {name: metrics.break_down(*scored) for name, scored in runs.items()}
    plots = [
        regex_report.breakdown_plot(
            breakdown, {name: groups[breakdown] for name, groups in found.items()}
        )
        for breakdown in found[rows[0]["run"]]
    ]
    method = (
        f"{regex_report.METHOD} Differences pair the regexes that had the same strings in both."
    )
    return [Section("Result", [method, table(rows)]), Section("Breakdowns", plots)]
