"""Ways to play a session other than learning each turn in full. Each wraps any learner."""

from collections.abc import Callable, Sequence
from typing import Any, Self

from fastflex_jax.engine.learners import Example, Prediction, ReplayingLearner, copy_with
from fastflex_jax.sessions.turns import (
    FREE_RUNNING,
    YES_NO,
    Acted,
    Guess,
    Meaning,
    Opening,
    Rejected,
    Request,
    Session,
    State,
)


def is_conversational(learner: Any) -> bool:
    """Whether its answers may be `Acted` or `Rejected`."""
    return getattr(learner, "is_conversational", False)


def player(make: Callable[[], Any], session: Session) -> Any:
    """A fresh learner that plays the session's turns as the session asks."""
    learner, studied = make(), session.examples()[: len(session.studied or ())]
    if session.rejected and session.protocol != FREE_RUNNING:
        learner = _Rejecting(learner, session)
    for example in studied:
        learner.learn(*example)
    if session.protocol == FREE_RUNNING:
        return _FreeRunning(learner)
    if session.studied is not None:
        return Frozen(learner)
    return _YesOrNo(learner) if session.protocol == YES_NO else learner


class _Wrapper(ReplayingLearner):
    def __init__(self, inner: Any) -> None:
        self._inner = inner

    def predict(self, request: Request) -> Prediction:
        return self._inner.predict(request)

    def copy(self) -> Self | None:
        return None

    def _tell(self, request: Request, answer: Acted | Rejected) -> None:
        if is_conversational(self._inner) and answer.state is not None:
            self._inner.learn(request, answer)


class Frozen(_Wrapper):
    """It learns nothing more, though it follows the conversation."""

    def learn(self, request: Request, target: State) -> None:
        self._tell(request, Acted(target))

    def rank(self, request: Request, limit: int) -> list[Guess]:
        return self._inner.rank(request, limit)

    def warm_up(self, request: Request, vocabulary: int) -> None:
        self._inner.warm_up(request, vocabulary)

    def meanings(self) -> dict[str, Meaning]:
        return self._inner.meanings()

    def copy(self) -> Self:
        return copy_with(self, "_inner") if is_conversational(self._inner) else self


class _FreeRunning(_Wrapper):
    """Within a conversation it goes on from its own last answer. It never reads a target."""

    _state: State = None

    def predict(self, request: Request) -> Prediction:
        own = self._own(request)
        prediction = self._inner.predict(own)
        details = {**(prediction.details or {}), "given_state": own.state}
        self._last = request, prediction.output
        return prediction._replace(details=details, assess=None)

    def learn(self, request: Request, target: State) -> None:
        own, answer = self._own(request), self._last[1]
        self._tell(own, Acted(answer))
        self._state = own.state if answer is None else answer

    def restore(self, examples: Sequence[Example], snapshot: Any) -> None:
        _replay(self, examples)

    def _own(self, request: Request) -> Request:
        is_first = self._state is None or isinstance(request, Opening)
        return request if is_first else Request(self._state, request.utterance)


class _YesOrNo(_Wrapper):
    """The learner is told only whether its guess was right."""

    def predict(self, request: Request) -> Prediction:
        self._guess = (prediction := self._inner.predict(request)).output
        return prediction._replace(assess=None)

    def learn(self, request: Request, target: State) -> None:
        if self._guess is not None and self._guess == target:
            self._inner.learn(request, self._guess)
        else:
            self._tell(request, Rejected(self._guess))

    def restore(self, examples: Sequence[Example], snapshot: Any) -> None:
        _replay(self, examples)


class _Rejecting(_Wrapper):
    """Before each turn, it tells the learner of the results that the speaker rejected."""

    def __init__(self, inner: Any, session: Session) -> None:
        super().__init__(inner)
        self.is_conversational = is_conversational(inner)
        self._session, self._turn = session, 0
        self._reject()

    def learn(self, request: Request, target: State) -> None:
        self._inner.learn(request, target)
        self._turn += 1
        self._reject()

    def _reject(self) -> None:
        for index, turn, opens in self._session.rejected:
            if index == self._turn:
                self._tell((Opening if opens else Request)(*turn.request), Rejected(turn.target))


def _replay(learner: _Wrapper, examples: Sequence[Example]) -> None:
    for request, target in examples:
        learner.predict(request)
        learner.learn(request, target)
