"""The predict-then-learn loop, and what it asks of a learner."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

# A question, and the answer that a learner sees only after it has predicted.
Lesson = tuple[Any, Any]


class Learner(Protocol):
    def predict(self, question: Any, /) -> Any:
        """An answer that JSON can hold. Asking changes nothing."""

    def learn(self, question: Any, answer: Any, /) -> None: ...

    def snapshot(self) -> Mapping[str, np.ndarray]:
        """Whatever `restore` cannot cheaply rebuild from the lessons."""

    def restore(self, lessons: Sequence[Lesson], snapshot: Mapping[str, np.ndarray], /) -> None:
        """Makes a new learner into the one that learned `lessons` and then gave `snapshot`."""


class ReplayingLearner(Learner):
    """A learner so quick that it needs no snapshot: it is restored by learning again."""

    def snapshot(self) -> Mapping[str, np.ndarray]:
        return {}

    def restore(self, lessons: Sequence[Lesson], snapshot: Mapping[str, np.ndarray], /) -> None:
        for question, answer in lessons:
            self.learn(question, answer)


def predict_then_learn(learner: Learner, lessons: Sequence[Lesson]) -> Iterator[Any]:
    """Yields the prediction for each lesson, once the learner has gone on to learn from it.

    The last lesson is not learned, since no prediction follows it.
    """
    for number, (question, answer) in enumerate(lessons, start=1):
        prediction = learner.predict(question)
        if number < len(lessons):
            learner.learn(question, answer)
        yield prediction
