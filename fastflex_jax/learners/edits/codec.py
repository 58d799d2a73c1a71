"""Lists a turn's candidates as arrays for the algorithm, and ranks their results."""

import dataclasses
import functools
import itertools
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastflex_jax.domains.json import states as json_states
from fastflex_jax.engine.learners import RECORDED_GUESSES, Prediction, best_of
from fastflex_jax.errors import InputError
from fastflex_jax.learners.edits import families, lessons, lexicon, text_trees, traits, trees
from fastflex_jax.learners.edits.algorithm import COLUMNS, NEW_ACTION, TAUGHT, Scored
from fastflex_jax.learners.edits.families import own
from fastflex_jax.learners.edits.likelihood import (
    CONFIRMED,
    COUNT_ROWS,
    MOST_EDITS,
    MOST_SLOTS,
    REJECTED,
    SKIPPED,
)
from fastflex_jax.learners.edits.listing import MAX_PARTS, Listing, Trait
from fastflex_jax.learners.edits.memory import Memory
from fastflex_jax.learners.edits.trees import Change, Leaf, Node
from fastflex_jax.learners.edits.values import Values
from fastflex_jax.learners.edits.words import Said
from fastflex_jax.online import padding
from fastflex_jax.online.padding import Arrays, Shape
from fastflex_jax.sessions.codecs import RequestCodec
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.turns import Acted, Guess, Opening, Rejected, Request, State

# Given a state and an utterance, pairs of a state that it may lead to and that edit's traits.
OwnFamily = Callable[[Any, str], Iterable[tuple[Any, Iterable[str]]]]
PARTS = (*families.FAMILIES, "several", *traits.PLACE_TRAITS, *traits.OTHER_TRAITS)
_LENGTHS = {
    **dict.fromkeys(("candidates", "slots", "is_novel", "roles"), 256),
    **dict.fromkeys(("priors", "columns", "rows"), 384),
    **dict.fromkeys(("entries", "amounts"), 1280),
}
SHAPE: Shape = {**_LENGTHS, **{TAUGHT + name: length for name, length in _LENGTHS.items()}}
_FEATURES, _WORDS = 64, 40
# In a session's first turns every word is unheard, so that is no reason for doubt.
_FIRST_TURNS = 2
# The least probability of a listing's `settled` candidate.
_SETTLED = 0.8
_NO_WORDS = np.zeros(_WORDS, np.int32)
# The results of this many of the best edits are added up, and so many may be made together.
_SUMMED, _COMBINED, _MOST_REJECTED = 48, 7, 256
_PRIORS: dict[Trait, traits.Prior] = {
    (): traits.Prior(0, 0, 0),
    **{(kind,): prior for kind, prior in traits.PRIORS.items()},
}


class Vocabulary(NamedTuple):
    """The rows that a trained model has for words and for traits. Row 1 is any unknown word."""

    words: Mapping[str, int]
    traits: Mapping[Trait, int]

    def row_of(self, trait: Trait) -> int:
        return self.traits.get(trait, NEW_ACTION if trait[:1] == ("action",) else 0)

    def rows_of(self, words: Sequence[str]) -> np.ndarray:
        return np.array([self.words.get(word, 1) for word in words[:_WORDS]], np.int32)


class Context(NamedTuple):
    """A session so far, and the candidates for the question that it was last asked.

    Attributes:
      columns: of the traits of the turns that it has learned.
      rejected: the texts of a state and of a result, with the words between them.
    """

    memory: Memory
    columns: Mapping[Trait, int] = {(): 0}
    rejected: tuple[tuple[str, tuple[str, ...], str], ...] = ()
    listing: Listing | None = None


class Result(NamedTuple):
    """`edits` are the candidates that together are its likeliest explanation."""

    state: State
    probability: float
    edits: tuple[int, ...]


@dataclasses.dataclass(frozen=True, eq=False)
class EditsCodec(RequestCodec):
    """`start` is the memory with which a session starts."""

    domain: Domain
    start: Memory = dataclasses.field(default_factory=Memory)
    vocabulary: Vocabulary | None = None
    without: frozenset[str] = frozenset()
    own_families: Sequence[OwnFamily] = ()
    valid: Callable[[Any], object] | None = None

    def encode(self, context: Context | None, question: Request) -> tuple[Context, Arrays]:
        context = context or Context(self.start)
        listing = self.listed(question, context.memory)
        return context._replace(listing=listing), self.arrays(listing, context.columns)

    def encode_answer(
        self, context: Context, question: Request, answer: Any
    ) -> tuple[Context, Arrays]:
        listing, columns, rejected = context.listing, context.columns, context.rejected
        assert listing
        target = self.tree(
            answer.state if isinstance(answer, Acted | Rejected) else answer, listing.memory
        )
        taught, roles = listing, lessons.roles_in(listing, target)
        taught_roles, turn = roles, (listing.state.text, listing.said.words, target.text)
        if isinstance(answer, Acted):
            kind, memory = SKIPPED, listing.memory
            memory = memory.after(listing.state, target, lessons.parts_of(listing, roles))
        elif isinstance(answer, Rejected):
            kind, memory, rejected = (
                REJECTED,
                listing.memory,
                (*rejected[-_MOST_REJECTED:], turn),
            )
        else:
            lesson, memory = self.taught(listing, question, target, roles)
            taught, taught_roles = lesson.listing, lesson.roles
            kind, rejected = CONFIRMED, tuple(each for each in rejected if each != turn)
        if kind != SKIPPED and len(columns) < COLUMNS:
            new = [trait for trait in taught.traits if trait not in columns]
            columns = {**columns, **dict(zip(new, range(len(columns), COLUMNS), strict=False))}
        example = self.example(taught, taught_roles, kind, columns)
        fields = {TAUGHT + name: field for name, field in example.items() if name != "is_novel"}
        fields |= {"roles": _marked(listing, roles), "kind": example["kind"]}
        return Context(memory, columns, rejected), fields

    def example(
        self, listing: Listing, roles: lessons.Roles, kind: int, columns: Mapping[Trait, int]
    ) -> Arrays:
        answer = {"roles": _marked(listing, roles), "kind": np.array(kind, np.int8)}
        return {**self.arrays(listing, columns), **answer}

    def taught(
        self, listing: Listing, question: Request, target: Node, roles: Any = None
    ) -> tuple[lessons.Lesson, Memory]:
        """A confirmed turn's lesson, and the memory after it."""
        lesson = self.lesson(listing, question, target, roles)
        style = lesson.memory.style.having_seen(listing.state).having_seen(target)
        turn = listing.said, listing.state, target, lesson.parts, lesson.is_one_edit
        memory = lesson.memory._replace(style=style)
        if "lexicon" not in self.without and (possible := lessons.possible_traits(lesson)):
            memory = memory._replace(
                uses=lexicon.with_use(memory.uses, listing.said.words, possible)
            )
        return lesson, memory.learned(*turn)

    def lesson(
        self, listing: Listing, question: Request, target: Node, roles: Any = None
    ) -> lessons.Lesson:
        roles = lessons.roles_in(listing, target) if roles is None else roles
        return lessons.lesson(listing, roles, target, functools.partial(self.listed, question))

    def tree(self, state: State, memory: Memory) -> Node:
        return (
            text_trees.read(state, memory.style)
            if isinstance(state, str)
            else trees.from_json(state)
        )

    def listed(
        self, request: Request, memory: Memory, hints: Sequence[Change] | None = None
    ) -> Listing:
        memory = memory._replace(past=()) if isinstance(request, Opening) else memory
        state = self.tree(request.state, memory)
        if (style := memory.style.having_seen(state)) != memory.style:
            state = self.tree(request.state, memory._replace(style=style))
        listing = Listing(
            state, Said(request.utterance), memory, self.without, traits.describe_place, hints
        )
        listing.add("nothing", (), ())
        for family in self.own_families:
            for result, names in family(self.domain.exported(request.state), request.utterance):
                tree = self.tree(self.domain.parse_state(result), memory)
                names = [names] if isinstance(names, str) else names
                own.add(listing, getattr(family, "__name__", "own"), tree, names)
        values = Values(listing)
        for name, built_in in families.FAMILIES.items():
            if name not in self.without:
                built_in(listing, values)
        listing.counts = [_count_part(listing, count) for count in range(2, MOST_EDITS + 1)]
        return listing

    def arrays(self, listing: Listing, columns: Mapping[Trait, int]) -> dict[str, np.ndarray]:
        if listing.arrays is None:
            listing.arrays = self._arrays(listing)
        is_full = len(columns) == COLUMNS
        found = [
            columns.get(t) or (_shared_column(t) if is_full and t else 0) for t in listing.traits
        ]
        return {**listing.arrays, "columns": np.array(found, np.int32)}

    def decoding_context(self, context: Context) -> Context:
        """Listing the turn again is cheap, and keeping every turn's candidates is not."""
        return context._replace(listing=None)

    def results(
        self, context: Context, request: Request, scored: Scored, limit: int
    ) -> list[Result]:
        """The likeliest distinct states that are valid and were not rejected."""
        listing = context.listing or self.listed(request, context.memory)
        totals: dict[str, list[Any]] = {}
        found: list[Result] = []
        edits, asked = _best_edits(listing, scored), (listing.state.text, listing.said.words)
        while len(found) < limit and (batch := list(itertools.islice(edits, _SUMMED))):
            known = len(totals)
            for probability, numbers in batch:
                if node := listing.result_of(numbers):
                    totals.setdefault(node.text, [0.0, node, numbers])[0] += probability
            new = sorted(list(totals.values())[known:], key=lambda each: -each[0])
            for total, node, numbers in new:
                is_wanted = len(found) < limit and (*asked, node.text) not in context.rejected
                if is_wanted and (state := self._allowed(node)) is not None:
                    found.append(Result(state, min(total, 1.0), numbers))
        return found

    def rank(
        self, context: Context, request: Request, probabilities: np.ndarray, info: Any, limit: int
    ) -> list[Guess]:
        return [Guess(*result[:2]) for result in self.results(context, request, info, limit)]

    def decode(
        self, context: Context, question: Request, probabilities: np.ndarray, info: Any
    ) -> Prediction:
        listing = context.listing or self.listed(question, context.memory)
        guesses = self.rank(
            context._replace(listing=listing), question, probabilities, info, RECORDED_GUESSES
        )

        def assess(answer: State) -> dict[str, bool]:
            target = self.tree(answer, listing.memory)
            return {"expressible": bool(lessons.roles_in(listing, target))}

        prediction = best_of(guesses) if guesses else Prediction(None, details={"confidence": 0.0})
        return prediction._replace(assess=assess)

    def _allowed(self, node: Node) -> State | None:
        try:
            state = self.domain.parse_state(
                trees.to_json(node) if self.domain.record["task"] == json_states.TASK else node.text
            )
        except InputError:
            return None
        return state if self.valid is None or self.valid(self.domain.exported(state)) else None

    def _arrays(self, listing: Listing) -> dict[str, np.ndarray]:
        candidates, said = listing.candidates, listing.said
        parts = [
            *((part,) for part in listing.counts),
            *(each.parts[:MAX_PARTS] for each in candidates),
        ]
        zeros = (0,) * MAX_PARTS
        arguments = _arguments(listing)
        unheard = [
            n
            for n, word in enumerate(said.words)
            if n not in arguments and word not in listing.memory.heard
        ]
        if listing.memory.turns < _FIRST_TURNS:
            unheard = []
        is_novel = [
            bool(unheard)
            and not (c.span and c.span.start <= unheard[0] and unheard[-1] < c.span.end)
            for c in candidates
        ]
        # The algorithm takes the count of entries as a bound on the count of parts.
        entries = np.array(
            [*listing.entries, *[(0, 0, 0)] * (len(listing.parts) - len(listing.entries))],
            np.float32,
        )
        shares = [listing.memory.heard.get(w, 0) / (listing.memory.turns + 4) for w in said.words]
        features = list(said.features(arguments, shares).items())[:_FEATURES]
        hashes, weights = zip(*features, *[(0, 0)] * (_FEATURES - len(features)), strict=True)
        arrays: dict[str, np.ndarray] = {
            "candidates": np.array([(*each, *zeros[len(each) :]) for each in parts], np.int16),
            "slots": np.array([0] * COUNT_ROWS + slots_of(listing), np.int8),
            "is_novel": np.array([False] * COUNT_ROWS + is_novel),
            "entries": entries[:, :2].astype(np.int16),
            "amounts": entries[:, 2].copy(),
            "priors": np.array([_PRIORS[trait[:1]] for trait in listing.traits], np.float32),
            "features": np.array(hashes, np.int32),
            "feature_weights": np.array(weights, np.float32),
        }
        if self.vocabulary:
            arrays["words"] = padding.resize(self.vocabulary.rows_of(said.words), _NO_WORDS)
            arrays["rows"] = np.array(
                [self.vocabulary.row_of(trait) for trait in listing.traits], np.int32
            )
        return arrays


def _count_part(listing: Listing, count: int) -> int:
    """The action's weight counts once, since it is no evidence for making several such edits."""
    actions = [each.action for each in listing.candidates if each.slot is not None]
    found = {("edits", count): 1, ("further edit",): count - 1}
    found |= {("action", actions[0]): 1 - count} if len(set(actions)) == 1 else {}
    return listing.part(("traits", count), lambda: found)


def slots_of(listing: Listing) -> list[int]:
    """0 is for candidates that are made only alone."""
    numbers: dict[Any, int] = {None: 0}
    if not lessons.takes_several(listing):
        return [0] * len(listing.candidates)
    found = (numbers.setdefault(each.slot, len(numbers)) for each in listing.candidates)
    return [number * (number < MOST_SLOTS) for number in found]


def _best_edits(listing: Listing, scored: Scored) -> Iterator[tuple[float, tuple[int, ...]]]:
    """Sets of candidates with their probabilities, the likeliest first."""
    counts, scores = scored.scores[:COUNT_ROWS].tolist(), scored.scores[COUNT_ROWS:].tolist()
    order = sorted(range(len(listing.candidates)), key=lambda n: -scores[n])
    edits, slots = [(scores[n], (n,)) for n in order], slots_of(listing)
    # The best of each slot come first, or a few slots' rivals would crowd out the larger sets.
    combinable, leaders = [n for n in order if slots[n]], dict[int, int]()
    for number in combinable:
        leaders.setdefault(slots[number], number)
    best = sorted([*dict.fromkeys([*[*leaders.values()][:MOST_EDITS], *combinable])][:_COMBINED])
    for count, extra in enumerate(counts, start=2):
        for numbers in itertools.combinations(best, count):
            if len({slots[n] for n in numbers}) == count:
                edits.append((extra + sum(scores[n] for n in numbers), numbers))  # type: ignore[arg-type]
    edits.sort(key=lambda each: -each[0])
    share = 1.0
    if listing.settled is not None:
        yield _SETTLED, (listing.settled,)
        share -= _SETTLED
    for score, numbers in edits:
        yield share * float(np.exp(score - float(scored.log_total))), numbers


def _marked(listing: Listing, roles: lessons.Roles) -> np.ndarray:
    marks = np.zeros(COUNT_ROWS + len(listing.candidates), np.int8)
    marks[[COUNT_ROWS + number for number in roles]] = list(roles.values())
    return marks


def _arguments(listing: Listing) -> set[int]:
    """The words that are numbers, name a place, or have mostly been copied."""
    said, heard, copied = listing.said, listing.memory.heard, listing.memory.copied
    found = {number.word for number in said.numbers}
    for place in listing.places.likely:
        value = place.node.value if isinstance(place.node, Leaf) else None
        known = listing.memory.values.get((place.depth, place.node.text))
        for name in (place.key, None if known and known.is_setting else value):
            if isinstance(name, str) and said.match(name).share > 0.5:
                found |= said.words_naming(name)
    return found | {
        n for n, word in enumerate(said.words) if copied.get(word, 0) > 0.8 * heard.get(word, 1)
    }


def _shared_column(trait: Trait) -> int:
    """Once the columns have run out, a new trait shares one with a trait that came late."""
    return COLUMNS - 1 - zlib.crc32(repr(trait).encode()) % (COLUMNS // 2)
