"""Reading sessions, and playing them in batches."""

import os
import reprlib
from collections.abc import Iterable
from typing import Any

from fastflex_jax import catalog
from fastflex_jax.api.learners import Learner, make_learner
from fastflex_jax.engine.runner import Engine, default_width
from fastflex_jax.errors import InputError
from fastflex_jax.evaluation import adaptation, run_folders
from fastflex_jax.evaluation.methods import Method
from fastflex_jax.evaluation.outcomes import Outcome
from fastflex_jax.learners.baselines.methods import baselines
from fastflex_jax.sessions import discovery, training_data
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.turns import Session
from fastflex_jax.storage import runs
from fastflex_jax.storage.paths import PathLike, in_bucket, locate, reaching


def read_sessions(
    *paths: PathLike, split: str = "all", subset: str = "all", task: str = "blocks"
) -> list[Session]:
    """Session files, or folders of them. The options are as in `fastflex adapt`."""
    if not paths:
        raise InputError("name at least one session file or folder")
    _require_each(
        "each path", [p for p in paths if not in_bucket(p)], str | os.PathLike, "text or a Path"
    )
    with reaching():
        domain = catalog.domain_of({"task": task})
        return discovery.read_sessions(domain, map(locate, paths), split, subset)


def run_sessions(
    sessions: Iterable[Session],
    learner: Learner | None = None,
    *,
    folder: PathLike | None = None,
    overwrite: bool = False,
) -> list[Outcome]:
    """Plays each session with a fresh learner like `learner`, over all cores or devices.

    With a `folder`, it writes what `fastflex adapt` does, and the same call resumes. A learner
    that holds your own code cannot resume, since that code may have changed.
    """
    if folder is None:
        return sweep(sessions, [learner or make_learner()])[0]
    (method,) = _methods([learner or make_learner()])
    sessions = _parsed(sessions, method.domain)
    adaptation.warn([method], sessions)
    if not sessions or len(run_folders.fingerprints(sessions)) < len(sessions):
        raise InputError("a run in a folder needs sessions, with distinct names")
    if (custom := method.custom_options()) and runs.read_record(locate(folder)) and not overwrite:
        raise InputError(
            f"{folder} holds a run, and your own {custom[0]} may have changed since; choose "
            "another folder, or pass overwrite=True"
        )
    config = {
        "seed": 0,
        **method.describe(),
        **run_folders.describe_sessions(sessions, default_width()),
    }
    with runs.open_run(locate(folder), "adapt", config, overwrite=overwrite) as run:
        (played,), batches = run_folders.play(run, [method], sessions, Engine())
        if run.results is None:
            name = catalog.bundled_name(method.model) or (method.model and repr(method.model))
            run_folders.finish_adaptation(
                run, method.domain, played, name, batches, baselines(method.domain)
            )
    return played


def sweep(sessions: Iterable[Session], learners: Iterable[Learner]) -> list[list[Outcome]]:
    """`run_sessions` for each of `learners`, as one batch."""
    sessions, methods = list(sessions), _methods(learners)
    played: dict[int, list[Outcome]] = {}
    for domain in dict.fromkeys(method.domain for method in methods):
        # Domains may spell a state differently, so each gets the sessions as it parses them.
        alike = {n: method for n, method in enumerate(methods) if method.domain is domain}
        adaptation.warn(list(alike.values()), parsed := _parsed(sessions, domain))
        outcomes = adaptation.sweep(list(alike.values()), parsed, Engine())
        played.update(zip(alike, outcomes, strict=True))
    return [played[number] for number in range(len(methods))]


def _methods(learners: Iterable[Learner]) -> list[Method]:
    _require_each("each learner", learners := list(learners), Learner, "one that make_learner gave")
    if len({learner._method.domain.record.get("task") for learner in learners}) > 1:
        raise InputError("the learners of a sweep must have one task")
    return [learner._method for learner in learners]


def _parsed(sessions: Iterable[Session], domain: Domain) -> list[Session]:
    return [training_data.parsed(domain, session) for session in sessions]


def _require_each(name: str, values: Iterable[object], kind: Any, wanted: str) -> None:
    for value in values:
        if not isinstance(value, kind):
            raise InputError(f"{name} must be {wanted}, not {reprlib.repr(value)}")
