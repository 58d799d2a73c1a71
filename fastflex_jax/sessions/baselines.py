"""Learners that show how much of a score needs no learning, or only recall."""

import collections
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self

from fastflex_jax.engine.learners import Example, Prediction, ReplayingLearner, Snapshot, copy_with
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


class Frozen:
    """A learner that learns the `studied` examples, and nothing after them."""

    def __init__(self, make: Callable[[], Any], studied: Sequence[Example] = ()) -> None:
        self._inner = make()
        for example in studied:
            self._inner.learn(*example)

    def predict(self, request: Request) -> Prediction:
        return self._inner.predict(request)

    def rank(self, request: Request, limit: int) -> list[Guess]:
        return self._inner.rank(request, limit)

    def warm_up(self, request: Request, vocabulary: int) -> None:
        self._inner.warm_up(request, vocabulary)

    def meanings(self) -> dict[str, Meaning]:
        return self._inner.meanings()

    def learn(self, request: Request, target: State) -> None:
        pass

    def snapshot(self) -> Snapshot:
        return {}

    def restore(self, examples: Sequence[Example], snapshot: Snapshot) -> None:
        pass

    def copy(self) -> Self:
        return self
