"""A learner's calls to `learn`, `reject` and `act`: what they add up to, and their stored form."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from fastflex_jax.engine.learners import Example
from fastflex_jax.sessions.turns import Acted, Opening, Rejected, Request, Turn
from fastflex_jax.storage import records

# An `act` that gave no answer is None.
Call = Example | None
_ANSWERS = {"acted": Acted, "rejected": Rejected}
_WITHHELD = "withheld"


def is_lesson(example: Example) -> bool:
    return not isinstance(example[1], Acted | Rejected)


def are_same(first: Example, second: Example) -> bool:
    """Whether they come from one call, and both open a conversation or neither does."""
    return first[1] is second[1] and type(first[0]) is type(second[0])


def examples(calls: Sequence[Call]) -> list[Example]:
    """What the learner is told. A rejection takes the place of the `act` that gave its answer."""
    found: list[Example] = []
    for call in filter(None, calls):
        index = _taken_back(found, call)
        found.append(call)
        # If that turn opened a conversation, then what followed it does.
        if index is not None and isinstance(found.pop(index)[0], Opening):
            for later in range(index, len(found)):
                request, answer = found[later]
                found[later] = Opening(*request), answer
                if not isinstance(answer, Rejected):
                    break
    return found


def ends_opening(told: Sequence[Example]) -> bool:
    """Whether a conversation has yet to start, since its only answers were rejected."""
    return bool(told) and isinstance(told[-1][0], Opening) and isinstance(told[-1][1], Rejected)


def stored(calls: Sequence[Call]) -> dict[str, list[Any]]:
    turns = [
        call
        and Turn(call[0].state, call[0].utterance, call[1] if is_lesson(call) else call[1].state)
        for call in calls
    ]
    return {"turns": turns, "marks": list(map(_mark, calls))}


def loaded(entry: Mapping[str, Any], parse: Callable[..., Turn]) -> list[Call]:
    pairs = zip(entry["turns"], _marks(entry), strict=True)
    return [None if mark == _WITHHELD else _example(parse(*turn), mark) for turn, mark in pairs]


def digest(entry: Mapping[str, Any]) -> str:
    """Of the calls that a stored learner holds."""
    return records.digest([entry["turns"], _marks(entry)])


def _taken_back(earlier: Sequence[Example], call: Example) -> int | None:
    """A lesson may have referred to the turns before it, so those stay."""
    if not isinstance(call[1], Rejected):
        return None
    for index in reversed(range(len(earlier))):
        if is_lesson(earlier[index]):
            break
        if earlier[index] == (call[0], Acted(call[1].state)):
            return index
    return None


def _marks(entry: Mapping[str, Any]) -> list[str]:
    return entry.get("marks") or [""] * len(entry["turns"])


def _mark(call: Call) -> str:
    if call is None:
        return _WITHHELD
    kinds = [name for name, kind in _ANSWERS.items() if isinstance(call[1], kind)]
    return " ".join(["opening"] * isinstance(call[0], Opening) + kinds)


def _example(turn: Turn, mark: str) -> Example:
    kind = _ANSWERS.get(mark.rpartition(" ")[2])
    request = (Opening if "opening" in mark else Request)(*turn.request)
    return request, kind(turn.target) if kind else turn.target
