"""Ways to play a session other than learning each turn in full."""

from collections.abc import Callable, Sequence
from typing import Any, Self

from fastflex_jax.engine.learners import Example, Prediction, Snapshot
from fastflex_jax.sessions.turns import Guess, Meaning, Request, State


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
