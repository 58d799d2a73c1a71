"""The speakers that an in-context learner trains on: simulated ones, real ones, or both."""

import hashlib
import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from fastflex_jax.errors import InputError
from fastflex_jax.sessions import invented_words
from fastflex_jax.sessions.in_context import Simulator
from fastflex_jax.sessions.turns import Session
from fastflex_jax.storage import files

# Of the sessions that fine-tuning draws.
SIMULATED, _SHARE_REPLACED = 0.25, 0.35
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.1, 32
HELD_OUT_NOTE = "Whole speakers were held out. They chose the checkpoint, and are also the test."

# Given the number of a pool of batches, and how many sessions it needs, those sessions.
Draw = Callable[[int, int], list[Session]]


class Speakers(NamedTuple):
    """`note` tells a report's reader what was held out, and `record` names the data in a run."""

    draw: Draw
    validation: Sequence[Session]
    test: Sequence[Session]
    note: str
    record: Mapping[str, Any]


def simulated(simulator: Simulator, turns: int, size: int, seed: int) -> Speakers:
    """Sessions are made as training needs them, so none repeats."""

    def some(name: str, count: int) -> list[Session]:
        return list(itertools.islice(numbered(simulator(name, turns)), count))

    return Speakers(
        lambda pool, count: some(f"train {seed} {pool}", count),
        some("validation", size),
        some("test", size),
        "Both splits are further simulated speakers.",
        {"held_out_size": size},
    )


def held_out(
    sessions: Sequence[Session], validation: Sequence[Session], seed: int
) -> tuple[Sequence[Session], Sequence[Session]]:
    """Sessions to train on, and whole other speakers, unless `validation` already names those."""
    named = {session.turns for session in validation}
    distinct = {session.turns: session for session in sessions if session.turns not in named}
    if repeats := len(sessions) - len(distinct):
        files.warn(f"left out {repeats:,} of the sessions, which repeat others or validation's")
    train = list(distinct.values())
    names = list(dict.fromkeys(session.name for session in train))
    if len(names) < (1 if validation else 2):
        raise InputError(
            "training needs at least two speakers, so that one can be held out; add a speaker "
            "column, or give validation sessions"
        )
    if not validation:
        count = min(max(round(_HELD_OUT_SHARE * len(names)), 1), _MOST_HELD_OUT)
        chosen = random.Random(seed).sample(names, count)
        validation = [session for session in train if session.name in chosen]
        train = [session for session in train if session.name not in chosen]
    return train, validation


def real(
    sessions: Sequence[Session], validation: Sequence[Session], turns: int, seed: int
) -> Speakers:
    train, validation = held_out(sessions, validation, seed)
    ends = list(itertools.accumulate(max(len(session.turns), turns) for session in train))

    def draw(pool: int, count: int) -> list[Session]:
        rng = random.Random(f"{seed} {pool}")
        return [excerpt(rng, each, turns) for each in rng.choices(train, cum_weights=ends, k=count)]

    record = {"data": digest(train), "validation": digest(validation), "speakers": len(train)}
    return Speakers(draw, validation, validation, HELD_OUT_NOTE, record)


def streamed(
    stream: Iterator[Session], validation: Sequence[Session], turns: int, size: int
) -> Speakers:
    """The first sessions are held out. A resumed run skips as many as it had already taken."""
    validation = validation or list(itertools.islice(stream, size))
    first = list(itertools.islice(stream, 1))
    stream, taken, first_pool = itertools.chain(first, stream), [0], dict[int, list[Session]]()

    def draw(pool: int, count: int) -> list[Session]:
        if pool in first_pool:
            return first_pool[pool]
        skipped, taken[0] = pool * count - taken[0], (pool + 1) * count
        if len(found := list(itertools.islice(stream, skipped, skipped + count))) < count:
            raise InputError("the iterator of sessions ended; pass a list if it is not endless")
        rng = random.Random(pool)
        found = [excerpt(rng, each, turns) for each in found]
        return first_pool.setdefault(pool, found) if pool == 0 else found

    note = "The first speakers of the stream were held out, for validation and for the test."
    return Speakers(draw, validation, validation, note, {"data": digest([*validation, *first])})


def mixed(
    speakers: Speakers, simulator: Simulator | None, share: float, turns: int, seed: int
) -> Speakers:
    """Some speakers get invented words, and simulated ones join, so that it forgets neither."""

    def draw(pool: int, count: int) -> list[Session]:
        rng, others = random.Random(f"{seed} mixed {pool}"), []
        if simulator:
            stream = simulator(f"mixed {seed} {pool}", turns)
            others = list(itertools.islice(stream, int(share * count)))
        own = speakers.draw(pool, count - len(others))
        replaced = round(_SHARE_REPLACED * count)
        own = [
            *(invented_words.replace_words(s, rng.getrandbits(32)) for s in own[:replaced]),
            *own[replaced:],
        ]
        return rng.sample([*own, *others], count)

    both = [*speakers.validation, *map(invented_words.replace_words, speakers.validation)]
    note = f"{speakers.note} Validation has each of them twice, once with invented words."
    record = {**speakers.record, "simulated": share if simulator else 0}
    return speakers._replace(draw=draw, validation=both, note=note, record=record)


def excerpt(rng: random.Random, session: Session, turns: int) -> Session:
    """Consecutive turns. They are often the first, since a learner meets those in every session."""
    start = rng.randrange(max(len(session.turns) - turns, 0) + 1) * (rng.random() < 0.7)
    return Session(session.name, session.turns[start : start + turns])


def numbered(sessions: Iterable[Session]) -> Iterator[Session]:
    """With distinct names."""
    return (Session(f"{n}: {each.name}", each.turns) for n, each in enumerate(sessions, start=1))


def digest(sessions: Iterable[Session]) -> str:
    fingerprints = "".join(session.fingerprint() for session in sessions)
    return hashlib.sha256(fingerprints.encode()).hexdigest()[:16]
