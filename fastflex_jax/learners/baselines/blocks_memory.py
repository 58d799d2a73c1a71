"""A baseline that only remembers. It shows how much of a score is plain recall.

>>> learner = MemoryLearner()
>>> learner.learn(Request(((1,), (2,)), "drop red"), ((1,), ()))
>>> learner.predict(Request(((0,), (3, 3)), "drop it")).output
((0,), (3,))
"""

from typing import NamedTuple, Self

from fastflex_jax.domains.blocks.world import Pile, State
from fastflex_jax.engine.learners import copy_with
from fastflex_jax.learners.baselines.one_guess import OneGuess
from fastflex_jax.sessions.turns import Request
from fastflex_jax.sessions.utterances import split_words


class _Change(NamedTuple):
    removed: int
    added: Pile

    @classmethod
    def between(cls, before: Pile, after: Pile) -> "_Change":
        kept = max(n for n in range(len(before) + 1) if before[:n] == after[:n])
        return cls(len(before) - kept, after[kept:])

    def apply(self, pile: Pile) -> Pile:
        return pile[: max(len(pile) - self.removed, 0)] + self.added


class MemoryLearner(OneGuess):
    """Repeats, pile by pile from the left, the change that the most similar utterance made.

    Similarity is the Jaccard index of the two sets of words, and the latest wins a tie.
    """

    def __init__(self) -> None:
        super().__init__()
        self._changes: dict[frozenset[str], list[_Change]] = {}

    def guess(self, request: Request) -> tuple[State, bool]:
        if not self._changes:
            return request.state, False
        words = frozenset(split_words(request.utterance))
        closest = max(reversed(self._changes), key=lambda old: len(old & words) / len(old | words))
        changed = tuple(map(_Change.apply, self._changes[closest], request.state))
        return changed + request.state[len(changed) :], closest == words

    def remember(self, request: Request, target: State) -> None:
        words = frozenset(split_words(request.utterance))
        self._changes.pop(words, None)  # So that it moves to the end.
        self._changes[words] = list(map(_Change.between, request.state, target))

    def copy(self) -> Self:
        return copy_with(super().copy(), "_changes")
