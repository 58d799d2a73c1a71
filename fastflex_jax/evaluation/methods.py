"""A method is a kind of learner with its settings. It makes a fresh learner for each session."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Hashable, Iterator
from typing import Any, Protocol

from fastflex_jax.engine.codecs import Codec
from fastflex_jax.engine.ensemble_program import EnsembleProgram
from fastflex_jax.engine.learners import OnlineLearner
from fastflex_jax.engine.programs import Program
from fastflex_jax.evaluation.outside import OutsideLearner
from fastflex_jax.online.regimes import Regime
from fastflex_jax.online.settings import CUSTOM, Settings, custom_fields
from fastflex_jax.online.task import TaskSpec
from fastflex_jax.sessions.codecs import NeuralLearner
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.turns import Guess, Meaning, Request, Session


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
    # Whether most of a turn is work for the host, so that only a chosen width makes a wide batch.
    is_host_bound = False
    # Whether `warnings` has anything to say of a session that it would not say of a lone turn.
    warns_of_whole_sessions = False
    # Whether its learners follow conversations, and learn from rejections.
    is_conversational = False
    # Whether a learner's snapshot also restores it to any earlier turn.
    rewinds = False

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

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process makes its own `program`."""
        return type(self), (self.model, self.regime, self.settings)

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


@functools.lru_cache(maxsize=32)
def _first_task_of(kind: Hashable) -> dict[str, TaskSpec]:
    """Models that differ only in their weights share one task, and so its compiled programs."""
    return {}
