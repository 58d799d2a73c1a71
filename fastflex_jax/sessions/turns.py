"""Turns and sessions, in any domain."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from fastflex_jax.errors import InputError

MAX_TURNS = 10_000

# A tuple of piles in the blocks world, and a string in the text task.
State = Any


class Request(NamedTuple):
    """All that a learner may see before it predicts."""

    state: State
    utterance: str


class Turn(NamedTuple):
    state: State
    utterance: str
    target: State

    @property
    def request(self) -> Request:
        return Request(self.state, self.utterance)


class Guess(NamedTuple):
    state: State
    probability: float


class Meaning(NamedTuple):
    """What a learner takes a word to mean, and how strongly, from 0 to 1."""

    text: str
    strength: float


@dataclasses.dataclass(frozen=True)
class Session:
    """One speaker's turns, in order.

    Attributes:
      live_ranks: for each turn of a game log, the rank that the game's own parser gave to the
        target. It is for reports, and is kept apart from the turns so that no learner sees it.
      skipped: a message for each entry of the file that was no turn.
      studied: if given, a learner learns these turns unscored, and then learns none of `turns`.
      speaker: who spoke, if a person has several sessions. `pretrain` holds them out together.
    """

    name: str
    turns: tuple[Turn, ...]
    live_ranks: tuple[int, ...] | None = None
    skipped: tuple[str, ...] = ()
    studied: tuple[Turn, ...] | None = dataclasses.field(default=None, repr=False)
    speaker: str | None = dataclasses.field(default=None, repr=False, compare=False)

    def fingerprint(self) -> str:
        """A digest of the turns alone."""
        turns = self.turns if self.studied is None else {"": [self.studied, self.turns]}
        return hashlib.sha256(json.dumps(turns).encode()).hexdigest()[:16]

    def live_accuracy(self) -> float | None:
        if not self.live_ranks:
            return None
        return self.live_ranks.count(0) / len(self.live_ranks)

    def paper_subset(self) -> "Session":
        """The turns of the blocks world that the paper keeps: at most 6 piles, at most 3 high."""
        kept = [
            index
            for index, turn in enumerate(self.turns)
            if len(turn.state) <= 6 and max(map(len, turn.state + turn.target)) <= 3
        ]
        ranks = self.live_ranks and tuple(self.live_ranks[index] for index in kept)
        turns = tuple(self.turns[index] for index in kept)
        return dataclasses.replace(self, turns=turns, live_ranks=ranks)


# Given a seed and a count of turns, an endless stream of simulated speakers.
Simulator = Callable[[int | str, int], Iterator[Session]]


def after_studying(session: Session, count: int) -> Session:
    """With its first `count` turns as those that are `studied`."""
    if len(session.turns) <= count:
        raise InputError(
            f"--study {count} leaves nothing to predict in {session.name}, which has "
            f"{len(session.turns)} turns"
        )
    ranks, turns = session.live_ranks and session.live_ranks[count:], session.turns
    return dataclasses.replace(
        session, turns=turns[count:], live_ranks=ranks, studied=turns[:count]
    )
