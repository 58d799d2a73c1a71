"""A learner that makes one guess, and the one that changes nothing."""

import collections
from collections.abc import Hashable
from typing import Self

from fastflex_jax.engine.learners import Prediction, ReplayingLearner, copy_with
from fastflex_jax.sessions.turns import Guess, Meaning, Request, State


class OneGuess(ReplayingLearner):
    """Its confidence is how often its guesses of the same sort have been right in this session."""

    def __init__(self) -> None:
        self._right, self._made = collections.Counter[Hashable](), collections.Counter[Hashable]()

    def guess(self, request: Request) -> tuple[State, bool]:
        """A state, and whether it rests on an earlier use of these very words."""
        raise NotImplementedError

    def remember(self, request: Request, target: State) -> None:
        pass

    def predict(self, request: Request) -> Prediction:
        ((state, confidence),) = self.rank(request)
        return Prediction(state, details={"confidence": confidence})

    def rank(self, request: Request, limit: int | None = None) -> list[Guess]:
        state, is_repeat = self.guess(request)
        right, made = (
            self._right[is_repeat] + (1.2 if is_repeat else 0.2),
            self._made[is_repeat] + 2,
        )
        return [Guess(state, right / made)]

    def learn(self, request: Request, target: State) -> None:
        state, is_repeat = self.guess(request)
        self._right[is_repeat] += state == target
        self._made[is_repeat] += 1
        self.remember(request, target)

    def copy(self) -> Self:
        return copy_with(self, "_right", "_made")

    def meanings(self) -> dict[str, Meaning]:
        """It has none, since it knows no single words."""
        return {}


class Unchanged(OneGuess):
    def guess(self, request: Request) -> tuple[State, bool]:
        return request.state, False
