"""Choosing online settings on validation sessions, from the values of section 4.2."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastflex_jax.engine.learners import Prediction
from fastflex_jax.engine.runner import Engine
from fastflex_jax.evaluation import adaptation, outcomes
from fastflex_jax.evaluation.outcomes import Outcome
from fastflex_jax.learners.ensemble.codec import BlocksCodec, likeliest_state
from fastflex_jax.learners.ensemble.method import EnsembleMethod
from fastflex_jax.online import selection
from fastflex_jax.online.settings import Settings
from fastflex_jax.sessions.turns import Request, Session

_GAIN_WORTH_MORE_STEPS = 0.02


@dataclasses.dataclass(frozen=True)
class Grid:
    """The values to search. The first of each is where a staged search starts."""

    optimizer: tuple[str, ...] = ("sgd", "adam")
    learning_rate: tuple[float, ...] = (1e-2, 1e-1, 1e-3)
    l2: tuple[float, ...] = (1e-4, 0.0, 1e-3, 1e-2)
    select: tuple[str, ...] = ("greedy", "one_out")
    steps: tuple[int, ...] = (100, 200, 500)


class Trial(NamedTuple):
    settings: Settings
    accuracy: float


class Search(NamedTuple):
    best: Trial
    trials: list[Trial]


def full_search(
    method: EnsembleMethod, grid: Grid, sessions: Sequence[Session], engine: Engine
) -> Search:
    """Tries every combination."""
    trials = _try(method, _vary(method.settings, grid, *vars(grid)), sessions, engine)
    return Search(trials[0], trials)


def staged_search(
    method: EnsembleMethod, grid: Grid, sessions: Sequence[Session], engine: Engine
) -> Search:
    """A search for a few percent of the cost of trying every combination.

    Optimiser and learning rate are searched together, and halved once: all pairs play the first
    third of each session, and the best two play on. L2 and selection then vary in turn. Last, the
    steps rise for as long as each rise gains two points, since they multiply every run's time.
    """
    start = dataclasses.replace(method.settings, **{name: v[0] for name, v in vars(grid).items()})
    openings = [Session(s.name, s.turns[: -(-len(s.turns) // 3)]) for s in sessions]
    pairs = _try(method, _vary(start, grid, "optimizer", "learning_rate"), openings, engine)
    trials = _try(method, [trial.settings for trial in pairs[:2]], sessions, engine)
    for name in ("l2", "select"):
        others = _vary(trials[0].settings, grid, name)[1:]
        trials = _ranked(trials + _try(method, others, sessions, engine))
    best = trials[0]
    for longer in _vary(best.settings, grid, "steps")[1:]:
        trials += _try(method, [longer], sessions, engine)
        if trials[-1].accuracy < best.accuracy + _GAIN_WORTH_MORE_STEPS:
            break
        best = trials[-1]
    return Search(best, _ranked(trials))


def with_and_without_vote(
    method: EnsembleMethod, sessions: Sequence[Session], engine: Engine
) -> tuple[list[Outcome], list[Outcome]]:
    """The method's outcomes, and those with `select="vote"`. One run serves if they train alike."""
    if method.settings.rule.held_out:
        voting = dataclasses.replace(method.settings, select="vote")
        methods = [method, dataclasses.replace(method, settings=voting)]
        selected, voted = adaptation.sweep(methods, sessions, engine)
        return selected, voted
    method = _AlsoVoting(method.model, method.regime, method.settings)
    played = list(zip(sessions, adaptation.run_methods([method], sessions, engine)[0], strict=True))
    selected, voted = (
        [
            Outcome.of(session, [Prediction(p.output[rule]) for p in both])
            for session, both in played
        ]
        for rule in (0, 1)
    )
    return selected, voted


def _vary(settings: Settings, grid: Grid, *names: str) -> list[Settings]:
    choices = itertools.product(*(getattr(grid, name) for name in names))
    return [dataclasses.replace(settings, **dict(zip(names, c, strict=True))) for c in choices]


def _try(
    method: EnsembleMethod,
    candidates: Sequence[Settings],
    sessions: Sequence[Session],
    engine: Engine,
) -> list[Trial]:
    methods = [dataclasses.replace(method, settings=settings) for settings in candidates]
    scores = map(outcomes.online_accuracy, adaptation.sweep(methods, sessions, engine))
    return _ranked(list(map(Trial, candidates, scores)))


def _ranked(trials: list[Trial]) -> list[Trial]:
    """A tie goes to the earlier trial, which is never the slower."""
    return sorted(trials, key=lambda trial: -trial.accuracy)


class _AlsoVoting(EnsembleMethod):
    """Its output at each turn is a pair: the rule's prediction, and that of the copies' vote."""

    def describe(self) -> dict[str, Any]:
        return {**super().describe(), "also": "vote"}

    def _codec(self) -> BlocksCodec:
        return _AlsoVotingCodec(self.model, self.regime)


class _AlsoVotingCodec(BlocksCodec):
    def decode(
        self, context: Any, question: Request, probabilities: np.ndarray, info: Any
    ) -> Prediction:
        voted = selection.mix(info.probabilities, np.ones_like(info.weights))[0]
        return Prediction([likeliest_state(question, each) for each in (probabilities, voted)])
