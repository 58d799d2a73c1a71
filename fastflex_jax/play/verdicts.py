"""What a game's turns show of its learner. The page claims nothing else."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from fastflex_jax.play.games import Played
from fastflex_jax.sessions.turns import State
from fastflex_jax.sessions.utterances import split_words

# One or two right guesses may be luck.
_FEWEST_RIGHT, _SURE, _LATELY = 3, 0.7, 6


class Use(NamedTuple):
    """A confirmed turn. Its first guess was not right if the player rejected one before it."""

    words: list[str]
    state: State
    is_right: bool
    confidence: float | None


def uses(played: Sequence[Played]) -> list[Use]:
    found, rejected = [], set()
    for each in played:
        if each.rejected:
            rejected.add(each.turn.request)
            continue
        is_right = each.predicted == each.turn.target and each.turn.request not in rejected
        found.append(
            Use(split_words(each.turn.utterance), each.turn.state, is_right, each.confidence)
        )
        rejected.clear()
    return found


def evidence(played: Sequence[Played]) -> dict[str, Any]:
    """About the last turn's instruction, and about all of the latest turns."""
    every = uses(played)
    own = [use for use in every if use.words == every[-1].words]
    return {
        "has_learned": _has_learned(own),
        "is_withdrawn": not own[-1].is_right
        and any(
            _has_learned(own[:end])
            for end in range(len(own) - 1, 0, -1)[:_FEWEST_RIGHT]
            if all(u.is_right for u in own[end:-1])
        ),
        "uses": len(own),
        "right_uses": sum(use.is_right for use in own),
        "is_unreliable": _is_unreliable(own),
        "misses": _count_while(not use.is_right for use in own[::-1]),
        "all_misses": _count_while(not use.is_right for use in every[::-1]),
    }


def _has_learned(own: Sequence[Use]) -> bool:
    """Its latest guesses were right on new states, at least as often as it has ever missed."""
    start = len(own) - _count_while(use.is_right for use in own[::-1])
    new_states = {use.state for use in own[start:]} - {use.state for use in own[:start]}
    needed = max(_FEWEST_RIGHT, sum(not use.is_right for use in own))
    return len(new_states) >= needed and (own[-1].confidence or 0) >= _SURE


def _is_unreliable(own: Sequence[Use]) -> bool:
    """It has missed three times, and twice lately since it was first right."""
    since = list(itertools.dropwhile(lambda use: not use.is_right, own))[-_LATELY:]
    misses = [sum(not use.is_right for use in each) for each in (own, since)]
    return misses[0] >= _FEWEST_RIGHT and misses[1] > 1


def _count_while(flags: Iterable[bool]) -> int:
    return sum(itertools.takewhile(bool, flags))
