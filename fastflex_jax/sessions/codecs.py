"""What the neural learners of every task share: their codec's duties, and a live learner."""

import collections
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastflex_jax.engine import codecs
from fastflex_jax.engine.codecs import Codec, Encoded, Template
from fastflex_jax.engine.live import LiveLearner
from fastflex_jax.errors import InputError
from fastflex_jax.online import padding
from fastflex_jax.online.padding import Shape
from fastflex_jax.sessions.turns import Guess, Meaning, Request, State, Turn

# An input that holds no data. Its padded length is the size of each copy's own table of words.
VOCABULARY = "vocabulary"
# The sizes of that table, as multiples of the usual one. Past the last, they double.
_VOCABULARY_SIZES = (1, 4, 16)


class RequestCodec(Codec):
    """Its questions are `Request`s, and its answers are states."""

    def rank(
        self, context: Any, request: Request, probabilities: np.ndarray, info: Any, limit: int
    ) -> list[Guess]:
        raise NotImplementedError

    def meanings(self, learner: LiveLearner) -> dict[str, Meaning]:
        return {}

    def any_answer(self, question: Request) -> State:
        return question.state

    def grown(self, last: Shape, longest: Shape) -> Shape:
        """All lengths grow together, so that there are few enough shapes to compile in advance."""
        lengths = {name: length for name, length in last.items() if name != VOCABULARY}
        shape = dict(padding.doubled_together(lengths, longest))
        if usual := last.get(VOCABULARY):
            sizes = [usual * times for times in _VOCABULARY_SIZES]
            shape[VOCABULARY] = padding.bucket(longest.get(VOCABULARY, 0), sizes)
        return shape

    def stacked(self, name: str, turns: Sequence[Turn], shapes: Sequence[Shape]) -> Encoded:
        """A session's inputs and answers, padded, with a first axis of turns."""
        if not turns:
            raise InputError(f"session {name!r} has no turns")
        encoded = self.encode_session([(turn.request, turn.target) for turn in turns]).turns
        return Template.tightest(encoded, shapes).stack(encoded)


class NeuralLearner(LiveLearner):
    """A live learner whose codec is a `RequestCodec`."""

    @property
    def _codec(self) -> Any:
        return self.program.codec

    def rank(self, request: Request, limit: int) -> list[Guess]:
        asked = self._ask(request)
        return self._codec.rank(asked.context, request, *asked.output, limit)

    def meanings(self) -> dict[str, Meaning]:
        return self._codec.meanings(self)

    def warm_up(self, request: Request, vocabulary: int) -> None:
        """Compiles for every padding that such a session can pass through."""
        shapes = self.program.shapes
        longest = codecs.longest(self.program.encode([(request, request.state)]).turns, shapes)
        longest = padding.envelope([longest, self.longest])
        # Halving a length, again and again, passes through every doubled padding below it.
        halved = [
            {name: n >> (words if name == "words" else rest) for name, n in longest.items()}
            for words, rest in itertools.product(range(9), range(13))
        ]
        usual = {name: min(n, shapes[-1][name]) for name, n in longest.items()}
        paddings = (
            self.padding_for({**lengths, VOCABULARY: vocabulary >> times})
            for lengths, times in itertools.product([usual, *halved], range(13))
        )
        for shape in {str(shape): shape for shape in paddings}.values():
            self.compile_for(request, shape)


def ranked(states: Sequence[State | None], probabilities: np.ndarray) -> list[Guess]:
    """Each distinct state with its total probability, the likeliest first."""
    totals = collections.defaultdict[State, float](float)
    for state, probability in zip(states, probabilities.tolist(), strict=False):
        if state is not None and probability > 0:
            totals[state] += probability
    best_first = sorted(totals.items(), key=lambda pair: -pair[1])
    return [Guess(state, min(total, 1.0)) for state, total in best_first]
