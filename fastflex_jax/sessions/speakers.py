"""The speakers that an in-context learner trains on: simulated ones, real ones, or both."""

import hashlib
import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from fastflex_jax.errors import InputError
from fastflex_jax.sessions import invented_words, splits
from fastflex_jax.sessions.turns import Session, Simulator
from fastflex_jax.training import pools

# Of the sessions that fine-tuning draws.
SIMULATED, _SHARE_REPLACED = 0.25, 0.35
_HELD_OUT_SHARE, _MOST_HELD_OUT, _MOST_SKIPPED = 0.1, 32, 10_000

# The shapes of batches are chosen from the sessions of up to this many columns of a pool.
SAMPLED_COLUMNS = 4
# Given a number and a count, so many sessions. The same arguments give the same sessions.
Draw = Callable[[int, int], list[Session]]


class Speakers(NamedTuple):
    """`note` tells a report's reader what was held out, and `record` names the data in a run.

    If it `is_stream`, `draw` reads a user's iterator, and its numbers must rise.
    """

    draw: Draw
    validation: Sequence[Session]
    test: Sequence[Session]
    note: str
    record: Mapping[str, Any]
    is_stream: bool = False


def simulated(simulator: Simulator, turns: int, size: int, seed: int) -> Speakers:
    """Sessions are made as training needs them, so none repeats."""

    def some(name: str, count: int) -> list[Session]:
        return list(itertools.islice(numbered(simulator(name, turns)), count))

    return Speakers(
        lambda number, count: some(f"train {seed} {number}", count),
        some("validation", size),
        some("test", size),
        "Both splits are further simulated speakers.",
        {"held_out_size": size},
    )


def held_out(
    sessions: Sequence[Session], validation: Sequence[Session], seed: int
) -> tuple[Sequence[Session], Sequence[Session], str]:
    """Sessions to train on, other speakers unless `validation` names them, and a note on those."""
    train, are_apart = splits.apart_from(sessions, validation)
    if not validation:
        are_apart = len(people := splits.people(train)) > 1
        # One person's model is validated on that person's other sessions.
        if not are_apart and len(people := splits.people(train, by_speaker=False)) < 2:
            raise InputError(
                "training needs at least two speakers, so that one can be held out; add a speaker "
                "column, or give validation sessions"
            )
        count = min(max(round(_HELD_OUT_SHARE * len(people)), 1), _MOST_HELD_OUT)
        chosen = {
            id(each) for person in random.Random(seed).sample(people, count) for each in person
        }
        validation = [session for session in train if id(session) in chosen]
        train = [session for session in train if id(session) not in chosen]
    note = (
        f"{splits.what_was_held_out(are_apart)} They chose the checkpoint, and are also the test."
    )
    return train, validation, note


def real(
    sessions: Sequence[Session], validation: Sequence[Session], turns: int, seed: int
) -> Speakers:
    train, validation, note = held_out(sessions, validation, seed)
    ends = list(itertools.accumulate(max(len(session.turns), turns) for session in train))

    def draw(number: int, count: int) -> list[Session]:
        rng = random.Random(f"{seed} {number}")
        return [excerpt(rng, each, turns) for each in rng.choices(train, cum_weights=ends, k=count)]

    record = {"data": digest(train), "validation": digest(validation), "speakers": len(train)}
    (scored,), more = splits.unseen(train, validation)
    return Speakers(draw, scored, scored, f"{note} {more}".strip(), record)


def streamed(
    stream: Iterator[Session], validation: Sequence[Session], turns: int, size: int
) -> Speakers:
    """The first sessions are held out. A resumed run skips as many as it had already taken."""
    validation = validation or list(itertools.islice(stream, size))
    stream = _without(stream, validation)
    first = list(itertools.islice(stream, SAMPLED_COLUMNS * pools.SIZE))  # They are drawn twice.
    numbered_rest = enumerate(stream, start=len(first))

    def session(wanted: int) -> Session:
        if wanted < len(first):
            return first[wanted]
        if found := next((each for number, each in numbered_rest if number == wanted), None):
            return found
        raise InputError("the iterator of sessions ended; pass a list if it is not endless")

    def draw(number: int, count: int) -> list[Session]:
        rng = random.Random(number)
        return [excerpt(rng, session(number * count + n), turns) for n in range(count)]

    note = "The first speakers of the stream were held out, for validation and for the test."
    record = {"data": digest([*validation, *first[:1]])}
    return Speakers(draw, validation, validation, note, record, is_stream=True)


def _without(stream: Iterator[Session], validation: Sequence[Session]) -> Iterator[Session]:
    """An iterator that goes round a list comes back to the speakers who were held out."""
    turns, speakers = {s.turns for s in validation}, {s.speaker for s in validation} - {None}
    skipped = 0
    for session in stream:
        skipped = skipped + 1 if session.turns in turns or session.speaker in speakers else 0
        if skipped > _MOST_SKIPPED:
            raise InputError("the iterator only repeats the speakers held out; pass a list instead")
        if not skipped:
            yield session


def mixed(
    speakers: Speakers, simulator: Simulator | None, share: float, turns: int, seed: int
) -> Speakers:
    """Some speakers get invented words, and simulated ones join, so that it forgets neither."""

    def draw(number: int, count: int) -> list[Session]:
        rng, others = random.Random(f"{seed} mixed {number}"), []
        if simulator:
            stream = simulator(f"mixed {seed} {number}", turns)
            others = list(itertools.islice(stream, int(share * count + rng.random())))
        own = speakers.draw(number, count)[: count - len(others)]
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
