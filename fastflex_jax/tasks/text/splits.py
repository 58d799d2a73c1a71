"""Holding some of a user's sessions out of training, for validation and for a test."""

import itertools
import random
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from fastflex_jax.errors import InputError
from fastflex_jax.sessions.turns import Turn
from fastflex_jax.storage import files

Sessions = Sequence[Sequence[Turn]]
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.05, 1000
_FEWEST_REQUESTS, _ENOUGH_SESSIONS = 3, 40


class Splits(NamedTuple):
    train: Sessions
    validation: Sessions
    test: Sessions
    by_speaker: bool


def hold_out(sessions: Sessions, validation: Sessions, seed: int) -> Splits:
    """Whole speakers if there are many, and otherwise requests. Given `validation` is kept."""
    sessions = _without(_once_each(sessions), validation)
    rng, total = random.Random(seed), sum(map(len, sessions))
    size = min(max(round(_HELD_OUT_SHARE * total), 1), _MOST_HELD_OUT)
    if len(sessions) >= _ENOUGH_SESSIONS:
        # An unusually long session would take up the whole of a split, so it is trained on.
        longest = max(size, statistics.median(map(len, sessions)))
        usual = [session for session in sessions if len(session) <= longest]
        shuffled: Sessions = rng.sample(usual, len(usual))
        count = min(max(round(size * len(usual) / sum(map(len, usual))), 1), len(usual) // 4)
        test, rest = shuffled[:count], shuffled[count:]
        count *= not validation
        train: Sessions = [
            *rest[count:],
            *(session for session in sessions if len(session) > longest),
        ]
        return Splits(train, validation or rest[:count], test, True)
    requests = list(dict.fromkeys(turn[:2] for turn in itertools.chain(*sessions)))
    if len(requests) < _FEWEST_REQUESTS:
        raise InputError(f"training needs at least {_FEWEST_REQUESTS} different turns")
    size = max(size * len(requests) // total, 1)
    chosen = rng.sample(requests, size if validation else 2 * size)
    places = {request: 1 + (number < size) for number, request in enumerate(chosen)}
    train, held_out, test = (
        [kept for each in sessions if (kept := [t for t in each if places.get(t[:2], 0) == place])]
        for place in range(3)
    )
    return Splits(train, validation or held_out, test, False)


def _once_each(sessions: Sessions) -> Sessions:
    """A file that is there twice would put the same session on both sides of a split."""
    distinct = list(dict.fromkeys(map(tuple, sessions)))
    if repeats := len(sessions) - len(distinct):
        files.warn(f"left out {repeats:,} of the sessions, which repeat others exactly")
    return distinct


def _without(sessions: Sessions, validation: Sessions) -> Sessions:
    """Takes copies of the validation data out of training. Rows that recur by nature stay."""
    if not validation:
        return sessions
    whole, rows = set(map(tuple, validation)), set(itertools.chain(*validation))
    kept: Sessions = [session for session in sessions if tuple(session) not in whole]
    if not kept:
        raise InputError("--validation holds all of --data, so nothing is left to train on")
    shared, total = sum(t in rows for t in itertools.chain(*kept)), sum(map(len, kept))
    if shared <= min(2 * sum(map(len, validation)), total / 2):
        kept = [rest for session in kept if (rest := [t for t in session if t not in rows])]
    else:
        files.warn(
            f"{shared / total:.0%} of the training rows also occur in --validation. They are kept, "
            "as rows that recur in this domain, so validation partly measures recall"
        )
    if removed := sum(map(len, sessions)) - sum(map(len, kept)):
        files.warn(f"left {removed:,} rows out of training, since they are in --validation")
    return kept
