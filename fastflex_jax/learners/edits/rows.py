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
from fastflex_jax.learners.edits import batches, lessons, trees
from fastflex_jax.learners.edits.candidates import UNLISTED
from fastflex_jax.learners.edits.codec import Context, EditsCodec
from fastflex_jax.learners.edits.likelihood import CONFIRMED
from fastflex_jax.learners.edits.memory import Memory, Need, Value
from fastflex_jax.learners.edits.model import EditsModel
from fastflex_jax.learners.edits.tokens import Tokens
from fastflex_jax.learners.edits.view import Trait
from fastflex_jax.online.padding import Arrays
from fastflex_jax.sessions import splits
from fastflex_jax.sessions.turns import Acted, Request, Session, Turn
from fastflex_jax.system import phases, runtime
from fastflex_jax.training import workers

_MOST_WORDS, _MOST_TRAITS, _WORDS_OF_A_VALUE = 10_000, 20_000, 12
_FIRST_ROWS, _CHUNK, _CHUNKS_FOR_A_WORKER = 400, 250, 4
# A need is costly if it lists this many edits a turn. This share of the rows may be mistakes.
_COSTLY, _MISTAKEN = 8, 0.005


def sampled(sessions: Sequence[Session], most: int, seed: int) -> list[Session]:
    """In a random order, with at most so many rows."""
    found = []
    for session in random.Random(seed).sample(sessions, len(sessions)):
        if most > 0:
            found.append(Session(session.name, session.turns[:most]))
            most -= len(session.turns)
    return found


def encode_training(
    start: EditsModel, sessions: Sequence[Session], worker_count: int | None = None
) -> tuple[EditsModel, list[Arrays]]:
    """Each row is listed with the memory of the rows before it, so new values are new, as in use.

    The first rows decide the kinds of edit. The others are then listed in worker processes.
    """
    examples = splits.joined("", sessions).examples()
    said = collections.Counter(
        w for request, _ in examples for w in Tokens(request.utterance).words
    )
    model = dataclasses.replace(start, words=_extended(start.words, said, _MOST_WORDS), params={})
    codec = model.codec(model.domain)
    memory = _with_needs(codec, examples[:_FIRST_ROWS])

    def chunks() -> Iterator[tuple[Memory, Sequence[Example]]]:
        nonlocal memory
        for first in range(0, len(examples), _CHUNK):
            yield memory, (chunk := examples[first : first + _CHUNK])
            for request, state in chunk:
                view, target = codec.view(Context(memory), request), codec.tree(state, memory)
                is_one_edit = len(trees.changes(view.state, target)) < 2
                memory = view.memory.learned(view.tokens, view.state, target, is_one_edit)

    calls = -(-len(examples) // _CHUNK)
    if worker_count is None:
        worker_count = min(runtime.usable_cores(), calls // _CHUNKS_FOR_A_WORKER)
    listed = workers.map_ahead(functools.partial(_listed, model), chunks(), calls, 1, worker_count)
    made, uses = list(phases.track(listed, "listing edits", calls)), collections.Counter[Any]()
    for traits, rows in made:
        counts = np.bincount(np.concatenate([row["trait_rows"] for row in rows]))
        uses.update(dict(zip(traits[1:], counts[1:].tolist(), strict=True)))
    traits = _extended(start.traits, uses, _MOST_TRAITS)
    model = dataclasses.replace(model, traits=traits, memory=_shared(memory))
    for traits, rows in made:
        numbers = np.array([model.vocabulary.traits.get(trait, 0) for trait in traits], np.int16)
        for row in rows:
            row["trait_rows"] = numbers[row["trait_rows"]]
    return model, [row for _, rows in made for row in rows]


def encode_held_out(
    model: EditsModel, sessions: Sequence[Session], scored: Collection[Turn]
) -> list[Arrays]:
    """Nothing is learned from these, so a row that needs a new value has no right candidate."""
    codec, whole, rows = model.codec(model.domain), splits.joined("", sessions), []
    memory = model.memory
    for request, target in whole.examples():
        _, memory, row = _row(codec, memory, request, target)
        rows.append(row)
    return list(itertools.compress(rows, (turn in scored for turn in whole.turns)))


def _row(
    codec: EditsCodec, memory: Memory, request: Request, target: Any
) -> tuple[Any, Memory, Arrays]:
    """The context that listed it, the memory with this as its last turn, and the row."""
    asked, inputs = codec.encode(Context(memory), request)
    context, answer = codec.encode_answer(asked, request, Acted(target))
    return (
        asked,
        context.memory,
        batches.trimmed(inputs, {**answer, "kind": np.array(CONFIRMED, np.int8)}),
    )


def _listed(
    model: EditsModel, memory: Memory, examples: Sequence[Example]
) -> tuple[tuple[Trait, ...], list[Arrays]]:
    """The traits of these rows, and the rows, whose `trait_rows` index those traits."""
    codec, numbers, rows = model.codec(model.domain), dict[Trait, int]({(): 0}), list[Arrays]()
    for request, state in examples:
        # What one speaker's nickname does says nothing of another's.
        memory, target = memory._replace(usages={}), codec.tree(state, memory)
        asked, after, row = _row(codec, memory, request, state)
        view = asked.candidates.view
        if row["gives"][UNLISTED]:
            hinted = memory.with_hints(view.tokens, view.state, trees.changes(view.state, target))
            asked, after, row = _row(codec, hinted, request, state)
        memory = after.learned(view.tokens, view.state, target, True)
        own = [numbers.setdefault(trait, len(numbers)) for trait in asked.encoded.traits]
        rows.append({**row, "trait_rows": np.pad(own, (0, len(row["traits"]) - len(own)))})
    return tuple(numbers), rows


def _with_needs(codec: EditsCodec, examples: Sequence[Example]) -> Memory:
    """The first memory, with these rows' needs but for the costly ones that hardly any row has."""
    context, costs, rows = Context(codec.start), collections.Counter[Need](), []
    for request, target in phases.track(examples, "finding the kinds of edit"):
        asked = codec.encode(Context(context.memory._replace(usages={})), request)[0]
        context = codec.encode_answer(asked, request, target)[0]
    memory = learned = context.memory._replace(usages={})
    for request, state in examples if len(examples) == _FIRST_ROWS else ():
        candidates, target = codec.listed(Context(memory), request), codec.tree(state, memory)
        memory = candidates.view.memory.after(candidates.view.state, target, frozenset())
        costs.update(need for edit in candidates.edits for need in edit.needs)
        found = lessons.derivations(candidates, target)
        ways = [[choice] for choice in found.whole] or [[each[0] for each in found.several]]
        rows.append([{need for n, _ in way for need in candidates.edits[n].needs} for way in ways])
    needs = dict(learned.needs)
    for need, cost in costs.most_common():
        left = [kept for row in rows if (kept := [way for way in row if need not in way])]
        if cost >= _COSTLY * len(examples) and len(rows) - len(left) <= _MISTAKEN * len(examples):
            rows = left
            needs.pop(need, None)
    return codec.start._replace(needs=needs, style=learned.style)


def _extended(old: Sequence, uses: collections.Counter, most: int) -> tuple:
    """With the commonest of those that are used more than once."""
    new = (each for each, count in uses.most_common() if count > 1)
    return tuple(dict.fromkeys([*old, *new]))[: max(most, len(old))]


def _shared(memory: Memory) -> Memory:
    """What every user of the model starts with. It has no row's state."""

    def telling(value: Value) -> dict[str, int]:
        worth = {word: count * memory.lift(value, word) for word, count in value.words.items()}
        best = heapq.nlargest(_WORDS_OF_A_VALUE, worth, key=worth.__getitem__)
        return {word: value.words[word] for word in best}

    usages = {
        words: usage._replace(routines=usage.routines[:1], state="", target=None)
        for words, usage in memory.usages.items()
        if usage.routines[0].is_needed and usage.routines[0].uses > 2
    }
    values = {key: each._replace(words=telling(each)) for key, each in memory.values.items()}
    return memory._replace(usages=usages, values=values, past=())
