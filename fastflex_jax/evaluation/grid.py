"""Learners by data sets: the figures of each cell, and a table for each figure."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastflex_jax.engine.runner import Engine
from fastflex_jax.evaluation import adaptation, confidence, outcomes
from fastflex_jax.evaluation.methods import Method
from fastflex_jax.evaluation.outcomes import Outcome
from fastflex_jax.evaluation.page import Section, Table, percent
from fastflex_jax.sessions.turns import Session

# A cell's figures, or else why its learner cannot take its data set.
Cell = Mapping[str, Any] | str
TITLES = {
    "online_accuracy": "online accuracy (%)",
    "changing_accuracy": "accuracy on turns that change the state (%)",
    "first_ten_accuracy": "accuracy in the first ten turns (%)",
    "calibration_error": "calibration error",
    "coverage_at_95": "turns answerable at 95% precision (%)",
    "early_coverage_at_95": "the same, in turns 1 to 20 (%)",
    "late_coverage_at_95": "the same, from turn 51 on (%)",
    "wrong_and_sure_share": "wrong and sure (%)",
    "listed_share": "targets listed (%)",
    "cpu_ms": "CPU time a turn (ms)",
}


def play(
    cells: Sequence[tuple[Method, Sequence[Session]]], engine: Engine
) -> list[tuple[list[Outcome], dict[str, Any]]]:
    """Each method's outcomes on its own sessions, and their figures. All run as one batch."""
    jobs = [adaptation.jobs([method], sessions, engine.tile_width) for method, sessions in cells]
    results, found = iter(engine.run([job for each in jobs for job in each])), []
    for (_, sessions), own in zip(cells, jobs, strict=True):
        played = [Outcome.of(session, next(results)) for session in sessions]
        times = [engine.journal and job.key and engine.journal.cpu_seconds(job.key) for job in own]
        found.append((played, figures(played, [each for each in times if each])))
    return found


def figures(played: Sequence[Outcome], cpu_seconds: Sequence[Any] = ()) -> dict[str, Any]:
    """`cpu_seconds` has each session's median turn. A figure that a learner lacks is None."""
    found = outcomes.figures(played)
    if "inexpressible_share" in found:
        found["listed_share"] = 1 - found["inexpressible_share"]
    if sure := outcomes.confidences(played):
        numbers = np.concatenate([np.arange(len(each.predictions)) for each in played])
        for name, kept in (("early", numbers < 20), ("late", numbers >= 50)):
            if kept.any():
                sureness, correct = (np.array(each)[kept].tolist() for each in sure)
                found[f"{name}_coverage_at_95"] = confidence.coverage(sureness, correct, 0.95)
    if cpu_seconds:
        found["cpu_ms"] = 1000 * float(np.mean(cpu_seconds))
    return {name: found.get(name) for name in (*TITLES, "second_half_accuracy", "turns")}


def mean(seeds: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    columns: dict[str, Any] = {name: [each.get(name) for each in seeds] for name in TITLES}
    return {name: None if None in each else float(np.mean(each)) for name, each in columns.items()}


def text(cell: Cell, figure: str) -> str:
    if isinstance(cell, str) or (value := cell.get(figure)) is None:
        return cell if isinstance(cell, str) and figure == "online_accuracy" else ""
    return {"calibration_error": f"{value:.3f}", "cpu_ms": f"{value:,.1f}"}.get(
        figure, percent(value)
    )


def table(cells: Mapping[str, Mapping[str, Cell]], figure: str = "online_accuracy") -> Table:
    """`cells` is by row, and then by column."""
    columns = list(next(iter(cells.values())))
    rows = [[name, *(text(row[each], figure) for each in columns)] for name, row in cells.items()]
    return Table([TITLES[figure], *columns], rows)


def sections(cells: Mapping[str, Mapping[str, Cell]]) -> list[Section]:
    method = (
        "Online accuracy is a mean over sessions, and the other shares are of all turns. A turn is "
        "wrong and sure if the learner made a wrong change at a confidence of 0.8 or more. CPU "
        "time is that of a session's median turn, and wide batches do not record it."
    )
    return [Section("Every figure", [method, *(table(cells, figure) for figure in TITLES)])]
