"""The baselines as methods."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from fastflex_jax.evaluation.methods import Method, SessionLearner
from fastflex_jax.evaluation.protocols import Frozen
from fastflex_jax.learners.baselines import blocks_memory, json_memory, text_memory
from fastflex_jax.learners.baselines.one_guess import Unchanged
from fastflex_jax.sessions.domains import Domain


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
        model = {"model": self.model.fingerprint()} if self.model else {}
        return {"learner": "frozen", **self.domain.record, **model}

    def learner(self) -> SessionLearner:
        return Frozen(self.inner.learner())

    def custom_options(self) -> list[str]:
        return self.inner.custom_options()


def baselines(domain: Domain) -> dict[str, Baseline]:
    """Those that every report shows beside its learner."""
    memory: Any = {
        "blocks": blocks_memory.MemoryLearner,
        "json": json_memory.MemoryLearner,
        "text": functools.partial(text_memory.MemoryLearner, domain.record.get("tokens")),
    }[domain.task]
    makers = {"memory": memory, "unchanged": Unchanged}
    return {name: Baseline(domain, name, make) for name, make in makers.items()}
