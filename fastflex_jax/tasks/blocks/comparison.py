"""Several runs side by side, with intervals from resampling speakers."""

from collections.abc import Mapping, Sequence
from typing import Any

from fastflex_jax.reports import plots, statistics
from fastflex_jax.reports.page import Section, Table
from fastflex_jax.tasks.blocks import outcomes as scoring
from fastflex_jax.tasks.blocks import report
from fastflex_jax.tasks.blocks.outcomes import Outcome

Runs = Mapping[str, Sequence[Outcome]]


def compare(runs: Runs) -> list[dict[str, Any]]:
    """Each run's accuracy, and its difference from the first run on the sessions both played."""
    first, *_ = runs
    rows = []
    for name, outcomes in runs.items():
        ours, theirs = ([], []) if name == first else _paired(outcomes, runs[first])
        accuracy = statistics.estimate(scoring.accuracies(outcomes))
        difference = statistics.paired_difference(ours, theirs)._asdict() if ours else None
        rows.append(
            {
                "run": name,
                "sessions": len(outcomes),
                "online_accuracy": accuracy._asdict(),
                "paired_sessions": len(ours),
                "difference": difference,
            }
        )
    return rows


def table(rows: Sequence[Mapping[str, Any]]) -> Table:
    def difference(row: Mapping[str, Any]) -> list[object]:
        if row is rows[0]:
            return ["", ""]
        if row["difference"] is None:
            return ["no session in common", 0]
        return [statistics.Estimate(**row["difference"]).text("+"), row["paired_sessions"]]

    return Table(
        ["run", "sessions", "online accuracy (%)", f"minus {rows[0]['run']}", "paired sessions"],
        [
            [
                row["run"],
                row["sessions"],
                statistics.Estimate(**row["online_accuracy"]).text(),
                *difference(row),
            ]
            for row in rows
        ],
    )


def sections(runs: Runs, rows: Sequence[Mapping[str, Any]]) -> list[Section]:
    first, *others = runs
    method = (
        "Intervals are 95%, from resampling sessions. Differences are paired: they use only "
        "sessions that both runs played with exactly the same turns."
    )
    curves = {name: scoring.accuracy_by_turn(outcomes) for name, outcomes in runs.items()}
    scatters = [
        plots.scatter(f"{name} against {first}", pair[1], pair[0], f"{first} (%)", f"{name} (%)")
        for name in others
        if (pair := _paired(runs[name], runs[first]))[0]
    ]
    return [
        Section("Result", [method, table(rows)]),
        Section("Learning curves", report.learning_curves(curves)),
        *([Section("Session by session", scatters)] if scatters else []),
    ]


def _paired(
    outcomes: Sequence[Outcome], others: Sequence[Outcome]
) -> tuple[list[float], list[float]]:
    """Accuracies on sessions with the same turns. Names do not matter, as they change no result."""
    known = {other.session.turns: other.accuracy for other in others}
    shared = [outcome for outcome in outcomes if outcome.session.turns in known]
    return scoring.accuracies(shared), [known[o.session.turns] for o in shared]
