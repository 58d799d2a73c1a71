"""Runs on sessions, side by side."""

import collections
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from fastflex_jax.evaluation import groups, plots, report
from fastflex_jax.evaluation.groups import Group, Trial
from fastflex_jax.evaluation.outcomes import Outcome
from fastflex_jax.evaluation.page import Plot, Section, Table
from fastflex_jax.evaluation.statistics import Estimate

_METRIC, _UNITS = "online_accuracy", "sessions"
# Settings that a run records only when they are not at these defaults.
_UNRECORDED = {"batch_size": 1, "keep_optimizer": False}


def trial(name: str, record: Mapping[str, Any], outcomes: Sequence[Outcome]) -> Trial:
    """`record` has the run's `config`, and perhaps a `model_name`. Sessions pair by content."""
    seen: collections.Counter[str] = collections.Counter()
    scores: dict[Hashable, float] = {}
    for outcome in outcomes:
        seen[turns := outcome.session.fingerprint()] += 1
        scores[turns, seen[turns]] = outcome.accuracy
    config = record["config"]
    config = {
        **config,
        **{k: v for k, v in _UNRECORDED.items() if "copies" in config and k not in config},
    }
    names = {config["model"]: model} if (model := record.get("model_name")) else {}
    return Trial(name, config, {_METRIC: scores}, outcomes, names)


def compare(found: Sequence[Group]) -> list[dict[str, Any]]:
    """Each group's accuracy, and its difference from the first on the sessions that both played."""
    return [
        {**group.describe(found[0], _METRIC, _UNITS), _METRIC: group.estimate(_METRIC)._asdict()}
        for group in found
    ]


def table(rows: Sequence[Mapping[str, Any]]) -> Table:
    accuracies = [Estimate(**row[_METRIC]).text() for row in rows]
    return groups.table(rows, _UNITS, {"online accuracy (%)": accuracies})


def result(rows: Sequence[Mapping[str, Any]]) -> Section:
    items: list[str | Table | Plot] = [groups.METHOD.format(units=_UNITS), table(rows)]
    if len(rows) > 1:
        estimates = [Estimate(**row[_METRIC]) for row in rows]
        items.append(plots.intervals("online accuracy", [row["run"] for row in rows], estimates))
    return Section("Result", items)


def sections(found: Sequence[Group], rows: Sequence[Mapping[str, Any]]) -> list[Section]:
    first, *others = found
    scatters = []
    for group in others:
        ours, theirs = (np.mean(side, axis=0).tolist() for side in group.paired(first, _METRIC))
        if len(ours) > 1:
            labels = f"{first.name} (%)", f"{group.name} (%)"
            scatters.append(
                plots.scatter(f"{group.name} against {first.name}", theirs, ours, *labels)
            )
    played = {group.name: [each.played for each in group.trials] for group in found}
    return [
        result(rows),
        Section("Learning curves", report.banded_curves(played)),
        *([Section("Session by session", scatters)] if scatters else []),
    ]
