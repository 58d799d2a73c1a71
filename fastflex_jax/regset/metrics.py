"""Accuracy and perf@k, overall and by attribute.

perf@k is the share of regexes on which a model gets at least k% of the strings right.

>>> rows = [Example("a", "a", True), Example("a", "b", False), Example("b", "b", True)]
>>> scores = summarise(rows, [True, False, True])
>>> scores["accuracy"].mean, scores["perf_at_90"].mean
(0.75, 0.5)
"""

import collections
import math
from collections.abc import Callable, Sequence, Set
from typing import Any, NamedTuple

from fastflex_jax.evaluation import statistics
from fastflex_jax.regset import attributes
from fastflex_jax.regset.examples import Example, parse_label
from fastflex_jax.system import phases

PERF_AT = {"perf_at_80": 80, "perf_at_90": 90, "perf_at_100": 100}
METRICS = {"accuracy": "accuracy", **{name: f"perf@{k}" for name, k in PERF_AT.items()}}


class Breakdown(NamedTuple):
    """
    Attributes:
      group: gives an attribute's place among the groups, and its group's name.
      metric: the one to plot. perf@k suits attributes of a whole regex.
    """

    title: str
    group: Callable[[int], tuple[int, str]]
    metric: str


def _two_groups(boundary: int, below: str, above: str) -> Callable[[int], tuple[int, str]]:
    return lambda value: (0, below) if value < boundary else (1, above)


def _counted(most: int) -> Callable[[int], tuple[int, str]]:
    return lambda value: (value, str(value)) if value < most else (most, f"{most} or more")


def _length_group(length: int) -> tuple[int, str]:
    if length <= 15 or length > 100:
        return _counted(101)(length)
    first = length - (length - 1) % 5
    return first, f"{first} to {first + 4}"


BREAKDOWNS = {
    "star_free": Breakdown(
        "Star-freeness", _two_groups(1, "not star-free", "star-free"), "perf_at_90"
    ),
    "language_size": Breakdown(
        "Language size", _two_groups(64, "under 64", "64 or more"), "perf_at_90"
    ),
    "operators": Breakdown("Operators", _two_groups(6, "under 6", "6 or more"), "perf_at_90"),
    "unseen_sub_expressions": Breakdown("Unseen sub-expressions", _counted(5), "perf_at_90"),
    "execution_states": Breakdown("Execution states", _counted(10), "accuracy"),
    "string_length": Breakdown("String length", _length_group, "accuracy"),
}


def are_right(examples: Sequence[Example], outputs: Sequence[str]) -> list[bool]:
    """An output that is no label is wrong."""
    return [parse_label(out) == row.answer for row, out in zip(examples, outputs, strict=True)]


def summarise(examples: Sequence[Example], right: Sequence[bool]) -> dict[str, Any]:
    """Each metric as a mean over regexes, with its interval."""
    marks = collections.defaultdict(list)
    for example, mark in zip(examples, right, strict=True):
        marks[example.regex].append(mark)
    counts = [(sum(each), len(each)) for each in marks.values()]
    return {
        "regexes": len(counts),
        "rows": len(examples),
        "accuracy": statistics.estimate([hits / rows for hits, rows in counts]),
        **{
            name: statistics.estimate([100 * hits >= k * rows for hits, rows in counts])
            for name, k in PERF_AT.items()
        },
    }


def break_down(
    examples: Sequence[Example], right: Sequence[bool], seen: Set[str] | None = None
) -> dict[str, dict[str, Any]]:
    """The summary of each group of each breakdown. `seen` is a training set's sub-expressions."""
    described = [
        {**attributes.describe(example, seen), "string_length": len(example.string)}
        for example in phases.track(examples, "describing rows")
    ]
    found = {}
    for name, breakdown in BREAKDOWNS.items():
        if name in described[0]:
            groups = collections.defaultdict(list)
            for index, values in enumerate(described):
                groups[breakdown.group(values[name])].append(index)
            found[name] = {
                label: summarise([examples[i] for i in rows], [right[i] for i in rows])
                for (_, label), rows in sorted(groups.items())
            }
    return found


def chance(examples: Sequence[Example]) -> dict[str, dict[str, float]]:
    """The metrics that a fair coin can expect, and those of giving the commoner answer always."""
    sizes = collections.Counter(example.regex for example in examples).values()
    coin = {
        name: sum(_coin_reaches(k, rows) for rows in sizes) / len(sizes)
        for name, k in PERF_AT.items()
    }
    commoner = 2 * sum(example.answer for example in examples) > len(examples)
    constant = summarise(examples, [example.answer == commoner for example in examples])
    return {
        "a fair coin": {"accuracy": 0.5, **coin},
        f"always {commoner}": {name: constant[name].mean for name in METRICS},
    }


def _coin_reaches(percent: int, rows: int) -> float:
    if rows > 4_000:  # Under the smallest float.
        return 0.0
    return (
        sum(math.comb(rows, misses) for misses in range(rows * (100 - percent) // 100 + 1))
        / 2**rows
    )


def overall(examples: Sequence[Example], right: Sequence[bool]) -> dict[str, Any]:
    """`summarise`, with plain numbers for the metrics and their intervals apart."""
    summary = summarise(examples, right)
    return {
        **summary,
        **{name: summary[name].mean for name in METRICS},
        "intervals": {name: summary[name][1:] for name in METRICS},
    }


def evaluate(
    examples: Sequence[Example], outputs: Sequence[str], seen: Set[str] | None = None
) -> dict[str, Any]:
    """The figures of `results.json`."""
    right = are_right(examples, outputs)
    invalid = [output for output in outputs if parse_label(output) is None]
    return {
        **overall(examples, right),
        "invalid_outputs": len(invalid),
        **({"first_invalid_output": invalid[0][:80]} if invalid else {}),
        "chance": chance(examples),
        "breakdowns": break_down(examples, right, seen),
    }


def prediction_rows(examples: Sequence[Example], outputs: Sequence[str]) -> list[dict[str, str]]:
    labels = map(parse_label, outputs)
    return [
        {**example.row(), "prediction": output if label is None else str(label)}
        for example, output, label in zip(examples, outputs, labels, strict=True)
    ]
