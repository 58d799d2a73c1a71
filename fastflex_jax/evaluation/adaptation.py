"""Running methods over sessions."""

import functools
from collections.abc import Sequence

from fastflex_jax.engine.learners import Prediction, predict_then_learn
from fastflex_jax.engine.runner import Engine, Job
from fastflex_jax.evaluation import protocols
from fastflex_jax.evaluation.methods import Method
from fastflex_jax.evaluation.outcomes import Outcome
from fastflex_jax.sessions.turns import YES_NO, Session
from fastflex_jax.storage import files, records


def warn(methods: Sequence[Method], sessions: Sequence[Session]) -> None:
    """Says what these learners cannot do in these sessions, in a library as in a command."""
    for note in dict.fromkeys(n for m in methods for s in sessions for n in m.warnings(s)):
        files.warn(note)
    has_rejections = any(each.rejected or each.protocol == YES_NO for each in sessions)
    for method in methods if has_rejections else ():
        if not method.is_conversational:
            files.warn(
                f"the {method.describe()['learner']} learner cannot use a rejection, "
                "so it learns only from right answers"
            )


def adapt(method: Method, sessions: Sequence[Session], engine: Engine) -> list[Outcome]:
    """A fresh learner predicts, and then learns, each turn of each session."""
    return sweep([method], sessions, engine)[0]


def sweep(
    methods: Sequence[Method], sessions: Sequence[Session], engine: Engine
) -> list[list[Outcome]]:
    """`adapt` for several methods as one batch. Those that differ only in rates share programs."""
    return [
        list(map(Outcome.of, sessions, predictions))
        for predictions in run_methods(methods, sessions, engine)
    ]


def played_here(method: Method, session: Session) -> Outcome:
    """One session on this thread, with no journal."""
    ((_, examples, make, *_),) = jobs([method], [session], None)
    assert make
    return Outcome.of(session, list(predict_then_learn(make(), examples)))


def run_methods(
    methods: Sequence[Method], sessions: Sequence[Session], engine: Engine
) -> list[list[list[Prediction]]]:
    """The engine's predictions, by method, session and turn."""
    results = iter(engine.run(jobs(methods, sessions, engine.tile_width)))
    return [[next(results) for _ in sessions] for _ in methods]


def jobs(methods: Sequence[Method], sessions: Sequence[Session], width: int | None) -> list[Job]:
    contents = [
        (session.fingerprint(), session.examples()[-len(session.turns) :]) for session in sessions
    ]
    found = []
    for method in methods:
        prefix = records.digest([method.describe(), width], sort_keys=True)
        for session, (fingerprint, examples) in zip(sessions, contents, strict=True):
            key = None if method.custom_options() else f"{prefix}-{fingerprint}"
            make = method.learner
            program = None if method.is_host_bound and width in (None, 1) else method.program
            if session.studied is not None or session.rejected or session.protocol:
                make, program = functools.partial(protocols.player, make, session), None
            found.append(Job(key, examples, make, program, method.is_thread_safe))
    return found
