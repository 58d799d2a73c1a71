"""Turns and sessions, in any domain."""

import bisect
import dataclasses
import hashlib
import itertools
import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from fastflex_jax.errors import InputError, require_choice

MAX_TURNS = 10_000
PROTOCOLS = FREE_RUNNING, YES_NO = "free_running", "yes_no"

# A tuple of piles in the blocks world, a string in the text task, and a dict or list for JSON.
State = Any


class Request(NamedTuple):
    """All that a learner may see before it predicts."""

    state: State
    utterance: str


class Opening(Request):
    """A request that starts a conversation, and so refers to nothing before it."""

    __slots__ = ()


@dataclasses.dataclass(frozen=True)
class Acted:
    """In place of a target: this became the state, and nobody said that it was right."""

    state: State


@dataclasses.dataclass(frozen=True)
class Rejected:
    """In place of a target: this result was wrong."""

    state: State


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
      conversations: the index of each turn that starts a conversation. Studied turns count too.
      rejected: results that the speaker called wrong, each with the index of the turn that it came
        before, and whether it opened a conversation. A learner is told them, and is not scored.
      protocol: "free_running" or "yes_no", which are as in `fastflex adapt`.
    """

    name: str
    turns: tuple[Turn, ...]
    live_ranks: tuple[int, ...] | None = None
    skipped: tuple[str, ...] = ()
    studied: tuple[Turn, ...] | None = dataclasses.field(default=None, repr=False)
    speaker: str | None = dataclasses.field(default=None, repr=False, compare=False)
    conversations: tuple[int, ...] = dataclasses.field(default=(), repr=False)
    rejected: tuple[tuple[int, Turn, bool], ...] = dataclasses.field(default=(), repr=False)
    protocol: str | None = dataclasses.field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.protocol is not None:
            require_choice("protocol", self.protocol, PROTOCOLS)

    def examples(self) -> list[tuple[Request, State]]:
        """Each turn's request and target, from the first that is studied."""
        starts, turns = set(self.conversations), (*(self.studied or ()), *self.turns)
        return [
            ((Opening if n in starts else Request)(*turn[:2]), turn[2])
            for n, turn in enumerate(turns)
        ]

    def positions(self) -> list[int]:
        """Each turn's place in its conversation, from 1."""
        steps = (isinstance(request, Opening) for request, _ in self.examples())
        found = itertools.accumulate(steps, lambda last, opens: 1 if opens else last + 1, initial=0)
        return list(found)[-len(self.turns) :]

    def fingerprint(self) -> str:
        """A digest of the turns and of how they are played."""
        turns: Any = self.turns if self.studied is None else {"": [self.studied, self.turns]}
        if any(more := [self.conversations, self.rejected, self.protocol]):
            turns = {"": turns, "more": more}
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
        starts = tuple(dict.fromkeys(bisect.bisect_left(kept, n) for n in self.conversations))
        return dataclasses.replace(self, turns=turns, live_ranks=ranks, conversations=starts)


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
