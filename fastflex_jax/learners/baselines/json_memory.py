"""The baseline that only remembers, for JSON.

>>> _merged({"a": 1, "b": [1]}, {"a": 2, "b": [1, 2]}, {"a": 5, "b": [], "c": 0})
{'a': 2, 'b': [2], 'c': 0}
"""

import contextlib
from typing import Any, Self

from fastflex_jax.domains.json import states
from fastflex_jax.engine.learners import copy_with
from fastflex_jax.errors import InputError
from fastflex_jax.learners.baselines.one_guess import OneGuess
from fastflex_jax.sessions.turns import Request, State
from fastflex_jax.sessions.utterances import split_words


class MemoryLearner(OneGuess):
    """Makes again the changes last made under the same utterance. A new one changes nothing."""

    def __init__(self) -> None:
        super().__init__()
        self._last: dict[tuple[str, ...], tuple[State, State]] = {}

    def guess(self, request: Request) -> tuple[State, bool]:
        if last := self._last.get(tuple(split_words(request.utterance))):
            with contextlib.suppress(InputError):
                return states.parse_state(_merged(*last, request.state)), True
        return request.state, False

    def remember(self, request: Request, target: State) -> None:
        self._last[tuple(split_words(request.utterance))] = request.state, target

    def copy(self) -> Self:
        return copy_with(super().copy(), "_last")


def _merged(old: Any, new: Any, now: Any) -> Any:
    """`now`, with the changes that made `new` from `old`."""
    if _is_same(old, new):
        return now
    if all(isinstance(each, dict) for each in (old, new, now)):
        kept = {key: value for key, value in now.items() if key in new or key not in old}
        changed = (key for key in new if key not in old or not _is_same(old[key], new[key]))
        return kept | {
            k: _merged(old[k], new[k], now[k]) if k in old and k in now else new[k] for k in changed
        }
    if _is_same(old, now) or not all(isinstance(each, list) for each in (old, new, now)):
        return new
    if len(old) == len(new):
        return [*map(_merged, old, new, now), *now[len(old) :]]
    if _is_same(old[: len(new)], new[: len(old)]):
        return [*now[: max(len(now) - len(old[len(new) :]), 0)], *new[len(old) :]]
    return [item for item in now if item in new or item not in old]


def _is_same(first: Any, second: Any) -> bool:
    return next(states.differences(first, second), None) is None
