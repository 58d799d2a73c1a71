"""Runs learners over sessions."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from fastflex_jax.blocks import encoding
from fastflex_jax.blocks.ensemble import EnsembleLearner
from fastflex_jax.blocks.memory import MemoryLearner
from fastflex_jax.blocks.outcomes import GUESSES, Outcome
from fastflex_jax.blocks.parser import ParserLearner
from fastflex_jax.blocks.prior import learner as prior
from fastflex_jax.blocks.regimes import Regime
from fastflex_jax.blocks.world import Request, Session
from fastflex_jax.errors import InputError
from fastflex_jax.models.folders import Model
from fastflex_jax.models.prior import PriorModel
from fastflex_jax.online.engine import Engine, Job
from fastflex_jax.online.loop import Learner
from fastflex_jax.online.settings import Settings
from fastflex_jax.online.tiles import Tiler

BASELINES: Mapping[str, Callable[[], Learner]] = {"parser": ParserLearner, "memory": MemoryLearner}


class Method(Protocol):
    """A kind of learner with its settings."""

    def describe(self) -> dict[str, Any]:
        """All that decides its predictions, as JSON."""

    def learner(self, tiler: Tiler) -> Learner: ...


@dataclasses.dataclass(frozen=True)
class EnsembleMethod:
    model: Model
    regime: Regime
    settings: Settings

    def __post_init__(self) -> None:
        module = self.model.module
        features = len(encoding.feature_sizes(1, 1))
        if (module.classes, len(module.feature_sizes)) != (encoding.CLASSES, features):
            raise InputError("this model was not made for the blocks world")

    def describe(self) -> dict[str, Any]:
        return {
            "learner": "ensemble",
            "model": self.model.fingerprint(),
            "architecture": dataclasses.asdict(self.model.module.architecture),
            **dataclasses.asdict(self.regime),
            **self.settings.describe(),
        }

    def learner(self, tiler: Tiler) -> Learner:
        return EnsembleLearner(self.model, self.regime, self.settings, tiler)


@dataclasses.dataclass(frozen=True)
class PriorMethod:
    """Its outcomes hold the likeliest few states of each turn, with their probabilities."""

    model: PriorModel
    parts: prior.Parts = dataclasses.field(default_factory=prior.Parts)

    def __post_init__(self) -> None:
        prior.check_model(self.model)

    def describe(self) -> dict[str, Any]:
        parts = dataclasses.asdict(self.parts)
        return {"learner": "prior", "model": self.model.fingerprint(), "parts": parts}

    def learner(self, tiler: Tiler) -> Learner:
        return _Ranking(self.model, self.parts)


class _Ranking(prior.PriorLearner):
    def predict(self, request: Request) -> Any:
        return {"guesses": self.rank(request, GUESSES)}


@dataclasses.dataclass(frozen=True)
class BaselineMethod:
    name: str

    def describe(self) -> dict[str, Any]:
        return {"learner": self.name}

    def learner(self, tiler: Tiler) -> Learner:
        return BASELINES[self.name]()


def adapt(method: Method, sessions: Sequence[Session], engine: Engine) -> list[Outcome]:
    """A fresh learner predicts, and then learns, each turn of each session."""
    return sweep([method], sessions, engine)[0]


def sweep(
    methods: Sequence[Method], sessions: Sequence[Session], engine: Engine
) -> list[list[Outcome]]:
    """`adapt` for several methods as one batch. Those that differ only in rates share programs."""
    return [
        list(map(Outcome.from_json, sessions, predictions))
        for predictions in run_methods(methods, sessions, engine)
    ]


def run_methods(
    methods: Sequence[Method], sessions: Sequence[Session], engine: Engine
) -> list[list[list[Any]]]:
    """The engine's raw predictions, by method, session and turn."""
    contents = [
        (session.fingerprint(), [(turn.request, turn.target) for turn in session.turns])
        for session in sessions
    ]
    jobs = []
    for method in methods:
        described = json.dumps([method.describe(), engine.tile_width], sort_keys=True)
        prefix = hashlib.sha256(described.encode()).hexdigest()[:16]
        jobs += [Job(f"{prefix}-{key}", method.learner, lessons) for key, lessons in contents]
    results = iter(engine.run(jobs))
    return [[next(results) for _ in sessions] for _ in methods]
