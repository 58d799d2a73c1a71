"""What `adapt` writes in its folder, from the command line or from Python."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from fastflex_jax.engine.journal import Journal
from fastflex_jax.engine.runner import Engine
from fastflex_jax.evaluation import adaptation, outcomes, page, report
from fastflex_jax.evaluation.methods import Method
from fastflex_jax.evaluation.outcomes import Outcome
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.turns import Session
from fastflex_jax.storage import runs


def fingerprints(sessions: Sequence[Session]) -> dict[str, str]:
    return {session.name: session.fingerprint() for session in sessions}


def describe_sessions(
    sessions: Sequence[Session], tile_width: int | None, **selection: Any
) -> dict[str, Any]:
    """The part of a run's configuration that says what is played, and how wide."""
    played = {"split": "all", "subset": "all", **selection, "sessions": fingerprints(sessions)}
    return {"tile_width": tile_width, **played}


def play(
    run: runs.Run, methods: Sequence[Method], sessions: Sequence[Session], engine: Engine
) -> tuple[list[list[Outcome]], dict[str, Any]]:
    """Plays or resumes, with progress in the run's folder. Also gives any batches' figures."""
    journal = Journal(run.begin())
    played = adaptation.sweep(methods, sessions, dataclasses.replace(engine, journal=journal))
    return played, journal.figures()


def finish_adaptation(
    run: runs.Run,
    domain: Domain,
    played: Sequence[Outcome],
    model_name: str | None,
    more: Mapping[str, Any],
    baselines: Mapping[str, Method],
    beside: Mapping[str, Sequence[Outcome]] | None = None,
) -> dict[str, Any]:
    """`beside` has other learners' outcomes on the same sessions. The baselines join them."""
    figures = {
        **more,
        **({"model_name": model_name} if model_name else {}),
        **outcomes.figures(played),
    }
    sections = report.adaptation_sections(domain, played, run.config, model_name)
    name, beside = run.config["learner"], dict(beside or {})
    for baseline, method in baselines.items():
        if baseline != name:
            beside[baseline] = [adaptation.played_here(method, each.session) for each in played]
    figures["beside"] = {other: outcomes.figures(each) for other, each in beside.items()}
    curves = report.banded_curves({n: [each] for n, each in {name: played, **beside}.items()})
    table = report.beside_table(name, figures, figures["beside"])
    sections.insert(1, page.Section("Beside other learners", [table, *curves]))
    shown = page.report(f"fastflex {run.command}", sections)
    return run.finish(figures, shown, outcomes.prediction_rows(played))
