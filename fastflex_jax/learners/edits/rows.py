"""A user's rows as examples for training, and what they show of the domain."""

import collections
import dataclasses
import functools
import heapq
import itertools
import random
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from fastflex_jax.engine.learners import Example
from fastflex_jax.learners.edits import lessons, likelihood, trees
from fastflex_jax.learners.edits.codec import Context, EditsCodec
from fastflex_jax.learners.edits.likelihood import CONFIRMED
from fastflex_jax.learners.edits.listing import Listing, Trait
from fastflex_jax.learners.edits.memory import Habit, Memory
from fastflex_jax.learners.edits.model import EditsModel, domain_of
from fastflex_jax.learners.edits.words import Said
from fastflex_jax.online.padding import Arrays
from fastflex_jax.sessions import splits
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.turns import Acted, Opening, Session, Turn
from fastflex_jax.system import phases, runtime
from fastflex_jax.training import workers

_MOST_WORDS, _MOST_TRAITS, _MOST_PAIRS, _WORDS_OF_A_VALUE = 10_000, 20_000, 2_000_000, 12
_FIRST_ROWS, _CHUNK, _CHUNKS_FOR_A_WORKER = 400, 250, 4
# A habit is costly if it lists this many edits a turn. This share of the rows may be mistakes.
_COSTLY, _MISTAKEN = 8, 0.005
_TRIED_ROWS = 200
# What one speaker repeats says nothing of another, so training learns nothing about that.
_PERSONAL = frozenset({"routines", "repetition", "lexicon"})
_UNUSED_FIELDS = ("features", "feature_weights", "columns", "is_novel")


def sampled(sessions: Sequence[Session], most: int, seed: int) -> list[Session]:
    """In a random order, with at most so many rows."""
    found = []
    for session in random.Random(seed).sample(sessions, len(sessions)):
        if most > 0:
            found.append(Session(session.name, session.turns[:most]))
            most -= len(session.turns)
    return found


def share_listed(domain: Domain, sessions: Sequence[Session]) -> float | None:
    """How often a row's target is among its candidates, once some rows have shown the domain."""
    examples = splits.joined("", sampled(sessions, _TRIED_ROWS, 0)).examples()
    if len(examples) < _TRIED_ROWS // 2:
        return None
    turns = EditsCodec(domain).encode_session(examples).turns
    return float(np.mean([answer["roles"].any() for _, answer in turns[len(turns) // 2 :]]))


def encode_training(
    start: EditsModel, sessions: Sequence[Session], worker_count: int | None = None
) -> tuple[EditsModel, list[Arrays]]:
    """Each row is listed with the memory of the rows before it, so new values are new, as in use.

    The first rows decide the kinds of edit. The others are then listed in worker processes.
    """
    codec, memory = EditsCodec(start.domain, without=_PERSONAL), start.memory
    examples = splits.joined("", sessions).examples()
    for request, target in phases.track(examples[:_FIRST_ROWS], "finding the kinds of edit"):
        listing = codec.listed(request, memory)
        memory = codec.taught(listing, request, codec.tree(target, memory))[1]
    habits = _needed_habits(codec, memory, examples[:_FIRST_ROWS])
    memory = start.memory._replace(habits=habits, style=memory.style)

    def chunks() -> Iterator[tuple[Memory, Sequence[Example]]]:
        nonlocal memory
        for first in range(0, len(examples), _CHUNK):
            yield memory, (chunk := examples[first : first + _CHUNK])
            for request, target in chunk:
                memory = memory._replace(past=()) if isinstance(request, Opening) else memory
                before, after = (codec.tree(state, memory) for state in (request.state, target))
                is_one_edit = len(trees.changes(before, after)) < 2
                memory = memory.learned(
                    Said(request.utterance), before, after, frozenset(), is_one_edit
                )

    calls = -(-len(examples) // _CHUNK)
    if worker_count is None:
        worker_count = min(runtime.usable_cores(), calls // _CHUNKS_FOR_A_WORKER)
    listed = workers.map_ahead(
        functools.partial(_listed_chunk, start.task, start.tokens), chunks(), calls, 1, worker_count
    )
    numbers: dict[Trait, int] = {}
    encoded, words = [], collections.Counter[str]()
    for own_traits, chunk in phases.track(listed, "listing edits", calls):
        renumbered = np.array(
            [numbers.setdefault(trait, len(numbers)) for trait in own_traits], np.int32
        )
        encoded += [(example, renumbered[traits], said) for example, traits, said in chunk]
        words.update(word for _, _, said in chunk for word in said)
    uses = np.bincount(np.concatenate([traits for _, traits, _ in encoded] or [[0]]))
    least = 2 if start.width else 1
    traits = [
        t
        for t, n in sorted(numbers.items(), key=lambda pair: -uses[pair[1]])
        if t and uses[n] >= least
    ]
    all_traits = _extended(start.traits, traits, _MOST_TRAITS)
    most_words = _MOST_WORDS if start.width else _MOST_PAIRS // max(len(all_traits), 1)
    all_words = _extended(
        start.words, [w for w, n in words.most_common() if n >= least], most_words
    )
    model = dataclasses.replace(start, words=all_words, traits=all_traits, memory=_shared(memory))
    rows = np.array([model.vocabulary.traits.get(trait, 0) for trait in numbers], np.int32)
    return model, [
        {**example, "rows": rows[traits], "words": model.vocabulary.rows_of(said)}
        for example, traits, said in encoded
    ]


def encode_held_out(
    model: EditsModel, sessions: Sequence[Session], scored: Collection[Turn]
) -> list[Arrays]:
    """Nothing is learned from these, so a row that needs a new value has no right candidate."""
    codec, whole = (
        EditsCodec(model.domain, model.memory, model.vocabulary, _PERSONAL),
        splits.joined("", sessions),
    )

    def examples() -> Iterator[Arrays]:
        context = Context(model.memory)
        for request, target in whole.examples():
            context, _ = codec.encode(context, request)
            listing: Any = context.listing
            yield _example(
                codec, listing, lessons.roles_in(listing, codec.tree(target, listing.memory))
            )
            context, _ = codec.encode_answer(context, request, Acted(target))

    return list(itertools.compress(examples(), (turn in scored for turn in whole.turns)))


def _listed_chunk(
    task: str, tokens: str | None, memory: Memory, examples: Sequence[Example]
) -> tuple[list[Trait], list[tuple]]:
    """Its traits, and each row that an edit explains, with its traits' numbers and its words."""
    codec, numbers, found = (
        EditsCodec(domain_of(task, tokens), without=_PERSONAL),
        dict[Trait, int](),
        [],
    )
    for request, state in examples:
        listing, target = (
            codec.listed(request, memory._replace(usages={})),
            codec.tree(state, memory),
        )
        roles, memory = lessons.roles_in(listing, target), listing.memory
        if not roles:
            hinted = memory.with_hints(listing.said, trees.changes(listing.state, target))
            roles = lessons.roles_in(listing := codec.listed(request, hinted), target)
        memory = memory.learned(
            listing.said, listing.state, target, lessons.parts_of(listing, roles), True
        )
        if roles:
            traits = [numbers.setdefault(trait, len(numbers)) for trait in listing.traits]
            found.append((_example(codec, listing, roles), np.array(traits), listing.said.words))
    return list(numbers), found


def _needed_habits(
    codec: EditsCodec, memory: Memory, examples: Sequence[Example]
) -> dict[Habit, int]:
    """Without those that list many edits and that hardly any row needs, the costliest first."""
    costs, needs = collections.Counter[Habit](), []
    for request, state in examples if len(examples) == _FIRST_ROWS else ():
        listing, target = codec.listed(request, memory), codec.tree(state, memory)
        memory = listing.memory.after(listing.state, target, frozenset())
        costs.update(habit for each in listing.candidates for habit in each.habits)
        roles = lessons.roles_in(listing, target)
        ways = [
            {*listing.candidates[n].habits}
            for n, role in roles.items()
            if role == likelihood.GIVES_THE_ANSWER
        ]
        needs.append(
            ways
            or [{lessons.SEVERAL, *(h for n in roles for h in listing.candidates[n].habits)}]
            * bool(roles)
        )
    costs[lessons.SEVERAL], dropped = _COSTLY * len(needs), set[Habit]()
    for habit, cost in costs.most_common() if needs else ():
        left = [ways for row in needs if (ways := [way for way in row if habit not in way])]
        if cost >= _COSTLY * len(examples) and sum(map(bool, needs)) - len(left) <= _MISTAKEN * len(
            examples
        ):
            needs = left
            dropped.add(habit)
    return {habit: count for habit, count in memory.habits.items() if habit not in dropped}


def _example(codec: EditsCodec, listing: Listing, roles: lessons.Roles) -> Arrays:
    example = codec.example(listing, roles, CONFIRMED, {})
    return {name: field for name, field in example.items() if name not in _UNUSED_FIELDS}


def _extended(old: Sequence, new: Sequence, most: int) -> tuple:
    return tuple(dict.fromkeys([*old, *new]))[: max(most, len(old))]


def _shared(memory: Memory) -> Memory:
    """What every user of the model starts with. It has no row's state."""

    def telling(words: dict[str, int]) -> dict[str, int]:
        best = heapq.nlargest(
            _WORDS_OF_A_VALUE, words, key=lambda w: words[w] / (memory.heard.get(w, 0) + 1)
        )
        return {word: words[word] for word in best}

    usages = {
        words: usage._replace(
            routines=usage.routines[:1],
            state="",
            target=None,
            parts=frozenset(),
        )
        for words, usage in memory.usages.items()
        if usage.routines[0].is_needed and usage.routines[0].uses > 2
    }
    values = {
        key: value._replace(words=telling(dict(value.words)))
        for key, value in memory.values.items()
    }
    return memory._replace(usages=usages, values=values, referred={}, past=(), uses=())
