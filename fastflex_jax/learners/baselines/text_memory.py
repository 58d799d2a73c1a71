"""A baseline that only remembers. It shows how much of a score is plain recall.

>>> learner = MemoryLearner("words")
>>> learner.learn(Request("hall off | den off", "movie time"), "hall off | den on")
>>> learner.predict(Request("hall on | den off", "Movie time")).output
'hall on | den on'
"""

from fastflex_jax.domains.text import alignment, texts
from fastflex_jax.domains.text.alignment import Segmented
from fastflex_jax.domains.text.edit_history import History
from fastflex_jax.learners.baselines.one_guess import OneGuess
from fastflex_jax.sessions.turns import Request
from fastflex_jax.sessions.utterances import MAX_CHARACTERS, split_words


class MemoryLearner(OneGuess):
    """Replays the edit last made under the same utterance. After a new one it changes nothing.

    Of the ways to describe that edit, it takes the one that best fits the utterance's earlier uses.
    Without `tokens`, they are characters until a state or target has a space, and then words.
    """

    def __init__(self, tokens: str | None = None) -> None:
        super().__init__()
        self._tokens, self._has_words, self._history = tokens, tokens == "words", History()

    def guess(self, request: Request) -> tuple[str, bool]:
        joiner, words = self._joiner(request.state), tuple(split_words(request.utterance))
        replayed = _is_short(request.state) and self._history.replayed(
            words, _parse(request.state, joiner)
        )
        if not isinstance(replayed, tuple):
            return request.state, False
        return texts.parse_state(joiner.join(replayed), self._tokens), True

    def remember(self, request: Request, target: str) -> None:
        joiner = self._joiner(request.state, target)
        self._has_words |= bool(joiner)
        if _is_short(request.state) and _is_short(target):
            states = (_parse(state, joiner) for state in (request.state, target))
            self._history = self._history.learned(tuple(split_words(request.utterance)), *states)

    def _joiner(self, *texts: str) -> str:
        """Text whose white space words would lose is taken as characters."""
        has_words = self._has_words or (self._tokens is None and " " in "".join(texts))
        return " " * (has_words and all(text == " ".join(text.split()) for text in texts))


def _is_short(text: str) -> bool:
    return len(text) <= MAX_CHARACTERS


def _parse(state: str, joiner: str) -> Segmented:
    return alignment.parse(tuple(state.split() if joiner else state))
