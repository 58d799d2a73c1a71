"""Holding some of a user's sessions out of training, so that no person or row is on both sides."""

import itertools
import random
import statistics
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastflex_jax.errors import InputError
from fastflex_jax.sessions.turns import Session, Turn
from fastflex_jax.storage import files
from fastflex_jax.training import held_out

Sessions = Sequence[Session]
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.05, 1000
_FEWEST_REQUESTS, _ENOUGH_SESSIONS, _FEWEST_PEOPLE = 3, 40, 4
# Sessions that share fewer rows than this may do so by chance.
_FEWEST_COPIED_ROWS = 3
# A row that is in more sessions than this, and in over a quarter of all, recurs by its nature.
_MOST_COPIES, _MOST_COMPARED = 4, 256


class Splits(NamedTuple):
    train: Sessions
    validation: Sessions
    test: Sessions
    by_speaker: bool


def hold_out(sessions: Sessions, validation: Sessions, seed: int) -> Splits:
    """Whole speakers if there are many, and otherwise requests. Given `validation` is kept."""
    sessions, are_apart = apart_from(sessions, validation)
    sessions = _without_rows_of(validation, sessions)
    rng, total = random.Random(seed), _size(sessions)
    size = min(max(round(_HELD_OUT_SHARE * total), 1), _MOST_HELD_OUT)
    everyone = people(sessions) if len(sessions) >= _ENOUGH_SESSIONS else [sessions]
    # Someone with unusually many rows would take up the whole of a split, so they are trained on.
    longest = max(size, statistics.median(map(_size, everyone)))
    if len(usual := [each for each in everyone if _size(each) <= longest]) >= _FEWEST_PEOPLE:
        shuffled = rng.sample(usual, len(usual))
        count = min(max(round(size * len(usual) / sum(map(_size, usual))), 1), len(usual) // 4)
        taken = count if validation else 2 * count
        parts = [*shuffled[taken:], *(each for each in everyone if _size(each) > longest)]
        train, chosen, test = (
            list(itertools.chain(*part))
            for part in (parts, shuffled[count:taken], shuffled[:count])
        )
        return Splits(train, validation or chosen, test, are_apart)
    requests = list(dict.fromkeys(turn.request for turn in rows_of(sessions)))
    if len(requests) < _FEWEST_REQUESTS:
        raise InputError(f"training needs at least {_FEWEST_REQUESTS} different turns")
    size = max(size * len(requests) // total, 1)
    drawn = rng.sample(requests, size if validation else 2 * size)
    places = {request: 1 + (number < size) for number, request in enumerate(drawn)}
    train, chosen, test = (
        _only(sessions, lambda turn, place=place: places.get(turn.request, 0) == place)
        for place in range(3)
    )
    return Splits(train, validation or chosen, test, False)


def people(sessions: Sessions, by_speaker: bool = True) -> list[list[Session]]:
    """Groups the sessions that are near copies of each other, or that have one speaker or name."""
    from scipy.sparse import csgraph  # It is slow to import, and only training needs it.

    names = ((by_speaker and each.speaker) or each.name for each in sessions)
    speakers = _incidence([_plain(name)] for name in names)
    rows = _incidence(map(_key, each.turns) for each in sessions)
    sizes, spread = rows.sum(axis=1), rows.sum(axis=0)
    rare = rows[:, spread <= min(max(_MOST_COPIES, len(sessions) // 4), _MOST_COMPARED)]
    shared = (rare @ rare.T).tocoo()
    smaller = np.minimum(sizes[shared.row], sizes[shared.col])
    shared.data = (shared.data >= _FEWEST_COPIED_ROWS) & (2 * shared.data > smaller)
    shared.eliminate_zeros()
    count, labels = csgraph.connected_components(speakers @ speakers.T + shared)
    groups: list[list[Session]] = [[] for _ in range(count)]
    for label, session in zip(labels, sessions, strict=True):
        groups[label].append(session)
    return groups


def apart_from(sessions: Sessions, validation: Sessions) -> tuple[list[Session], bool]:
    """Each session once, without validation's speakers, and whether those could be left out."""
    distinct = {session.turns: session for session in reversed(sessions)}
    for session in validation:
        distinct.pop(session.turns, None)
    kept = [distinct.pop(each.turns) for each in sessions if each.turns in distinct]
    if not kept:
        raise InputError("--validation holds all of --data, so nothing is left to train on")
    if repeats := len(sessions) - len(kept):
        files.warn(f"left out {repeats:,} of the sessions, which repeat others or validation's")
    if not validation:
        return kept, True
    named = set(map(id, validation))
    theirs = (group for group in people([*kept, *validation]) if named & set(map(id, group)))
    excluded = set(map(id, itertools.chain(*theirs)))
    if 2 * _size(others := [each for each in kept if id(each) not in excluded]) < _size(kept):
        return kept, False  # Then validation was meant to have the same people.
    if left_out := len(kept) - len(others):
        files.warn(
            f"left {left_out:,} sessions out of training, as their speakers are in --validation"
        )
    return others, True


def what_was_held_out(by_speaker: bool) -> str:
    if by_speaker:
        return "Whole speakers were held out."
    return "Rows were held out, and their speakers may have been trained on."


def unseen(train: Sessions, *splits: Sessions) -> tuple[list[Sessions], str]:
    """Each split with only the rows that training lacks, if it has enough, and a note on that."""
    trained = set(map(_key, rows_of(train)))
    new = [_only(split, lambda turn: _key(turn) not in trained) for split in splits]
    counts = [(_size(kept), _size(split)) for kept, split in zip(new, splits, strict=True)]
    scored = [
        n if held_out.are_enough(*c) else s for n, s, c in zip(new, splits, counts, strict=True)
    ]
    notes = map(held_out.note, ("validation", "the test"), *zip(*counts, strict=True))
    return scored, " ".join(filter(None, notes))


def by_conversation(sessions: Sessions) -> list[Session]:
    """Each conversation as a session. It keeps its speaker if there are enough to hold some out."""
    has_many = len({each.speaker or each.name for each in sessions}) >= _ENOUGH_SESSIONS // 4
    found = []
    for session in sessions:
        starts = sorted({0, *session.conversations, len(session.turns)})
        speaker = (session.speaker or session.name) if has_many else None
        parts = [
            Session(f"{session.name} {start}", session.turns[start:end], speaker=speaker)
            for start, end in itertools.pairwise(starts)
        ]
        found += parts if len(parts) > 1 else [session]
    return found


def joined(name: str, sessions: Sessions) -> Session:
    """One session, in which each of these is a conversation."""
    starts = itertools.accumulate((len(each.turns) for each in sessions[:-1]), initial=0)
    return Session(name, tuple(rows_of(sessions)), conversations=tuple(starts))


def rows_of(sessions: Sessions) -> Iterator[Turn]:
    return (turn for session in sessions for turn in session.turns)


def _without_rows_of(validation: Sessions, sessions: Sessions) -> list[Session]:
    """Takes copies of validation's rows out of training. Rows that recur by nature stay."""
    rows = set(rows_of(validation))
    shared = sum(turn in rows for turn in rows_of(sessions)) if rows else 0
    if not 0 < shared <= min(2 * _size(validation), _size(sessions) / 2):
        return list(sessions)
    files.warn(f"left {shared:,} rows out of training, since they are in --validation")
    return _only(sessions, lambda turn: turn not in rows)


def _only(sessions: Sessions, keeps: Callable[..., bool]) -> list[Session]:
    kept = ((each, tuple(filter(keeps, each.turns))) for each in sessions)
    return [Session(each.name, turns, speaker=each.speaker) for each, turns in kept if turns]


def _size(sessions: Sessions) -> int:
    return sum(len(session.turns) for session in sessions)


def _key(turn: Turn) -> Hashable:
    return turn.state, _plain(turn.utterance), turn.target


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _incidence(sets: Iterable[Iterable[Hashable]]) -> Any:
    """A sparse matrix with a row for each set, and a 1 in the column of each of its members."""
    from scipy import sparse

    numbers: dict[Hashable, int] = {}
    columns = [list({numbers.setdefault(key, len(numbers)) for key in each}) for each in sets]
    ends, members = np.cumsum([0, *map(len, columns)]), np.concatenate(columns)
    return sparse.csr_array((np.ones(len(members), np.int32), members, ends))
