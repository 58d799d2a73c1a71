"""The protocol that every learner follows on the host, and the predict-then-learn loop."""

import copy
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np

# A question, and the answer that a learner sees only after it has predicted.
Example = tuple[Any, Any]
Snapshot = Mapping[str, np.ndarray]

RECORDED_GUESSES = 5
_T = TypeVar("_T")


class Prediction(NamedTuple):
    """What any learner says at a turn. JSON must be able to hold the first three fields.

    Attributes:
      output: the predicted answer, or None if the learner has none.
      guesses: the first few (answer, probability) pairs, from a learner that ranks answers.
      details: anything else worth recording, such as what each copy did.
      assess: gives further details that need the answer, such as losses. It is called only once
        the prediction is fixed.
    """

    output: Any
    guesses: Sequence[tuple[Any, float]] | None = None
    details: Mapping[str, Any] | None = None
    assess: Callable[[Any], Mapping[str, Any]] | None = None

    def recorded(self, answer: Any) -> "Prediction":
        """Assessed, and passed through JSON, so that it equals one read back from a journal."""
        details = {**(self.details or {}), **self.assess(answer)} if self.assess else self.details
        return Prediction(**json.loads(json.dumps(self._replace(details=details).to_json())))

    def to_json(self) -> Any:
        return {"output": self.output, "guesses": self.guesses, "details": self.details}


def best_of(guesses: Sequence[tuple[Any, float]]) -> Prediction:
    """Predicts the first of these ranked (answer, probability) pairs, and records the top few."""
    if not guesses:
        return Prediction(None)
    output, confidence = guesses[0]
    return Prediction(output, guesses[:RECORDED_GUESSES], {"confidence": confidence})


class OnlineLearner(Protocol):
    def predict(self, question: Any, /) -> Prediction:
        """Asking changes nothing."""

    def learn(self, question: Any, answer: Any, /) -> None: ...

    def snapshot(self) -> Snapshot:
        """Whatever `restore` cannot cheaply rebuild from the examples."""

    def restore(self, examples: Sequence[Example], snapshot: Snapshot, /) -> None:
        """Makes a new learner into the one that learned `examples` and then gave `snapshot`."""

    def copy(self) -> Self | None:
        """A learner that stays as this one is now, or None if only learning again can make one."""


def copy_with(original: _T, *attributes: str) -> _T:
    """A shallow copy that has its own `copy()` of these attributes, which learning alters."""
    twin = copy.copy(original)
    for name in attributes:
        setattr(twin, name, getattr(original, name).copy())
    return twin


class ReplayingLearner(OnlineLearner):
    """A learner that can be restored with no snapshot, by learning its examples again."""

    def warm_up(self, question: Any, vocabulary: int, /) -> None:
        """Most such learners have nothing to compile."""

    def snapshot(self) -> Snapshot:
        return {}

    def restore(self, examples: Sequence[Example], snapshot: Snapshot, /) -> None:
        for question, answer in examples:
            self.learn(question, answer)


def predict_then_learn(learner: OnlineLearner, examples: Sequence[Example]) -> Iterator[Prediction]:
    """Yields the prediction for each example, once the learner has gone on to learn from it.

    The last example is not learned, since no prediction follows it.
    """
    for number, (question, answer) in enumerate(examples, start=1):
        prediction = learner.predict(question).recorded(answer)
        if number < len(examples):
            learner.learn(question, answer)
        yield prediction
