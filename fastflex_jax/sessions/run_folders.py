"""What `adapt` and `pretrain` write in their folders, from the command line or from Python."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from fastflex_jax import hosts
from fastflex_jax.engine.journal import Journal
from fastflex_jax.engine.runner import Engine
from fastflex_jax.models import folders
from fastflex_jax.reports import page
from fastflex_jax.sessions import adaptation, outcomes, report
from fastflex_jax.sessions.adaptation import Method
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.outcomes import Outcome
from fastflex_jax.sessions.turns import Session
from fastflex_jax.storage import runs
from fastflex_jax.training import logs, loop

PRETRAINING_OUTPUTS = (runs.PREDICTIONS, *folders.FILES, *logs.FILES)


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
    for baseline, method in adaptation.baselines(domain).items():
        if baseline != name:
            beside[baseline] = [adaptation.played_here(method, each.session) for each in played]
    figures["beside"] = {other: outcomes.figures(each) for other, each in beside.items()}
    curves = report.banded_curves({n: [each] for n, each in {name: played, **beside}.items()})
    table = report.beside_table(name, figures, figures["beside"])
    sections.insert(1, page.Section("Beside other learners", [table, *curves]))
    shown = page.report(f"fastflex {run.command}", sections)
    return run.finish(figures, shown, outcomes.prediction_rows(played))


class Training(Protocol):
    """An offline phase, whatever the kind of model. `inputs` are the files that it reads."""

    @property
    def held_out_note(self) -> str: ...

    @property
    def estimates_accuracy(self) -> bool:
        """Whether validation judges each answer from its scores, and makes no real prediction."""

    @property
    def domain(self) -> Domain: ...

    @property
    def inputs(self) -> Sequence[Path]: ...

    @property
    def schedule(self) -> loop.Schedule: ...

    def describe_run(self) -> dict[str, Any]: ...

    def train(self, checkpoints: Path, hooks: loop.Hooks, /) -> loop.Trained: ...

    def model(self, params: Any, /) -> folders.Stored: ...

    def test(self, model: Any, /) -> list[Outcome]: ...


def pretrain(run: runs.Run, training: Training, hooks: loop.Hooks) -> dict[str, Any]:
    """Trains or resumes. The folder holds the best model so far, even if the run stops early."""

    def keep(params: dict) -> None:
        if hosts.is_first():
            training.model(params).write(run.folder)

    checkpoints = run.begin()
    with logs.logging_to(run.folder, hooks._replace(on_best=keep)) as logged:
        params, best, history = training.train(checkpoints, logged)
    keep(params)
    test = training.test(training.model(params))
    figures = {
        "accuracy": outcomes.online_accuracy(test),
        "turns": sum(len(outcome.predictions) for outcome in test),
        "validation_accuracy": best.accuracy,
        "validation_accuracy_is_estimate": training.estimates_accuracy,
        "held_out": training.held_out_note,
        "best_step": best.step,
        "history": [validation._asdict() for validation in history],
    }
    notes = training.held_out_note, training.estimates_accuracy
    sections = report.pretraining_sections(training.domain, history, best, test, run.config, *notes)
    shown = page.report("fastflex pretrain", sections)
    return run.finish(figures, shown, outcomes.prediction_rows(test))
