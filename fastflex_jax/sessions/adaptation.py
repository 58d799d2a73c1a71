"""Methods, which are learners with their settings, and running them over sessions."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, Protocol

from fastflex_jax.engine.codecs import Codec
from fastflex_jax.engine.ensemble_program import EnsembleProgram
from fastflex_jax.engine.learners import OnlineLearner, Prediction, predict_then_learn
from fastflex_jax.engine.programs import Program
from fastflex_jax.engine.runner import Engine, Job
from fastflex_jax.online.settings import CUSTOM, Settings, custom_fields
from fastflex_jax.online.task import TaskSpec
from fastflex_jax.sessions.baselines import Frozen, Unchanged
from fastflex_jax.sessions.codecs import NeuralLearner
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.outcomes import Outcome
from fastflex_jax.sessions.outside import OutsideLearner
from fastflex_jax.sessions.regimes import Regime
from fastflex_jax.sessions.turns import Guess, Meaning, Request, Session
from fastflex_jax.storage import files, records


class SessionLearner(OnlineLearner, Protocol):
    def rank(self, request: Request, limit: int, /) -> list[Guess]: ...

    def meanings(self) -> dict[str, Meaning]: ...

    def warm_up(self, request: Request, vocabulary: int, /) -> None:
        """Compiles for requests of up to this size, and for this many distinct words in all."""


class Method:
    """A kind of learner with its settings."""

    model: Any
    # Whether several of its learners may run at once, on threads.
    is_thread_safe = True
    # Whether `warnings` has anything to say of a session that it would not say of a lone turn.
    warns_of_whole_sessions = False

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "program"}

    @property
    def domain(self) -> Domain:
        raise NotImplementedError

    def describe(self) -> dict[str, Any]:
        """All that decides its predictions, as JSON."""
        raise NotImplementedError

    def learner(self) -> SessionLearner:
        assert self.program
        return NeuralLearner(self.program)

    @property
    def program(self) -> Program | None:
        """The same learner as pure functions, if it can run in wide batches."""
        return None

    def custom_options(self) -> list[str]:
        """The options that hold a user's code, which `describe` cannot tell from other code."""
        return []

    def warnings(self, session: Session) -> Iterator[str]:
        """What a user should know about how this learner treats the session."""
        return iter(())


@dataclasses.dataclass(frozen=True)
class Ensemble(Method):
    """Algorithm 1, on any model that has a `task`."""

    model: Any
    regime: Regime
    settings: Settings

    def __post_init__(self) -> None:
        self.model.task(self.regime.reuse, self.regime.adapt)  # It refuses what cannot work.

    def describe(self) -> dict[str, Any]:
        return {
            "learner": "ensemble",
            **self.domain.record,
            "model": self.model.fingerprint(),
            "architecture": self.model.module.architecture.describe(),
            "reuse": self.regime.reuse,
            "adapt": CUSTOM if callable(self.regime.adapt) else self.regime.adapt,
            **self.settings.describe(),
        }

    @functools.cached_property
    def program(self) -> EnsembleProgram:
        task = self.model.task(self.regime.reuse, self.regime.adapt)
        kind = self.model.module, self.regime, task.adapted_paths, str(task.shapes)
        first = _first_task_of(kind).setdefault("task", task)
        return EnsembleProgram.of(first, self.settings, self._codec(), task.params_on_device)

    def custom_options(self) -> list[str]:
        adapt = ["adapt"] * callable(self.regime.adapt)
        return [*adapt, *custom_fields(self.settings)]

    def _codec(self) -> Codec:
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class OutsideMethod(Method):
    """A user's learner. `source` is a digest of its code, if that is known.

    Its randomness is its own, so it runs anew for each `seed`, which it is given if it takes one.
    """

    parsed_by: Domain
    make: Callable[..., Any]
    name: str
    source: str | None = None
    seed: int = 0
    model: None = None
    is_thread_safe = False

    @property
    def domain(self) -> Domain:
        return self.parsed_by

    def describe(self) -> dict[str, Any]:
        seed = {"seed": self.seed} if self.seed else {}
        return {"learner": self.name, **self.domain.record, "source": self.source, **seed}

    def learner(self) -> SessionLearner:
        takes_seed = self.source and "seed" in inspect.signature(self.make).parameters
        return OutsideLearner(self.domain, self.make(seed=self.seed) if takes_seed else self.make())

    def custom_options(self) -> list[str]:
        return [] if self.source else ["learner"]


@dataclasses.dataclass(frozen=True)
class Baseline(Method):
    """A built-in learner that has no model and no settings."""

    parsed_by: Domain
    name: str
    make: Callable[[], SessionLearner]
    model: None = None

    @property
    def domain(self) -> Domain:
        return self.parsed_by

    def describe(self) -> dict[str, Any]:
        return {"learner": self.name, **self.domain.record}

    def learner(self) -> SessionLearner:
        return self.make()


@dataclasses.dataclass(frozen=True)
class FrozenMethod(Method):
    """The model of another method, which never learns."""

    inner: Method

    @property
    def model(self) -> Any:
        return self.inner.model

    @property
    def domain(self) -> Domain:
        return self.inner.domain

    def describe(self) -> dict[str, Any]:
        return {"learner": "frozen", **self.domain.record, "model": self.model.fingerprint()}

    def learner(self) -> SessionLearner:
        return Frozen(self.inner.learner)

    def custom_options(self) -> list[str]:
        return self.inner.custom_options()


def baselines(domain: Domain) -> dict[str, Baseline]:
    """Those that every report shows beside its learner."""
    makers = {"memory": domain.memory, "unchanged": Unchanged}
    return {name: Baseline(domain, name, make) for name, make in makers.items()}


@functools.lru_cache(maxsize=32)
def _first_task_of(kind: Hashable) -> dict[str, TaskSpec]:
    """Models that differ only in their weights share one task, and so its compiled programs."""
    return {}


def warn(methods: Sequence[Method], sessions: Sequence[Session]) -> None:
    """Says what these learners cannot do in these sessions, in a library as in a command."""
    for note in dict.fromkeys(n for m in methods for s in sessions for n in m.warnings(s)):
        files.warn(note)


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
        (session.fingerprint(), [(turn.request, turn.target) for turn in session.turns])
        for session in sessions
    ]
    found = []
    for method in methods:
        prefix = records.digest([method.describe(), width], sort_keys=True)
        for session, (fingerprint, examples) in zip(sessions, contents, strict=True):
            key = None if method.custom_options() else f"{prefix}-{fingerprint}"
            make, program = method.learner, method.program
            if session.studied is not None:
                studied = [(turn.request, turn.target) for turn in session.studied]
                make, program = functools.partial(Frozen, make, studied), None
            found.append(Job(key, examples, make, program, method.is_thread_safe))
    return found
