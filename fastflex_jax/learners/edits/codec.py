"""Between a session's requests and answers, and the arrays that the model takes."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastflex_jax.domains.json import states as json_states
from fastflex_jax.domains.json.json_schemas import JsonSchema
from fastflex_jax.engine import codecs
from fastflex_jax.engine.learners import RECORDED_GUESSES, Example, Prediction, best_of
from fastflex_jax.errors import InputError
from fastflex_jax.learners.edits import (
    decoding,
    encoding,
    history,
    lessons,
    outlines,
    text_trees,
    trees,
    wording,
)
from fastflex_jax.learners.edits.candidates import Candidates, Choice
from fastflex_jax.learners.edits.encoding import Arrays, Encoded, Vocabulary
from fastflex_jax.learners.edits.families import own
from fastflex_jax.learners.edits.history import History, Remembered
from fastflex_jax.learners.edits.lessons import Derivations
from fastflex_jax.learners.edits.likelihood import CONFIRMED, REJECTED, SKIPPED
from fastflex_jax.learners.edits.memory import Memory, Need
from fastflex_jax.learners.edits.semantics import Semantics
from fastflex_jax.learners.edits.tokens import Tokens, code_of
from fastflex_jax.learners.edits.trees import Node
from fastflex_jax.learners.edits.view import Edit, View
from fastflex_jax.online.padding import Shape
from fastflex_jax.sessions.codecs import RequestCodec
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.turns import Acted, Guess, Opening, Rejected, Request, State
from fastflex_jax.system import blas

# Given a state and an utterance, pairs of a state that it may lead to and that edit's traits.
OwnFamily = Callable[[Any, str], Iterable[tuple[Any, Iterable[str]]]]
_MOST_REJECTED = 256


class Note(NamedTuple):
    """What listing a turn's edits showed. With it, a session is rebuilt without listing them again.

    Its fields are as in `Memory`, `Past` and `Remembered`.
    """

    is_explained: bool
    needs: Sequence[Need]
    parts: Sequence[int]
    plain: Sequence[str]
    names: Sequence[str]
    spans: Sequence[tuple[str, int, int]]
    gists: Sequence[str]
    buffer_index: int


class Rejection(NamedTuple):
    """The texts of a state and of a wrong result, and the parts of an edit that gives it."""

    state: str
    words: tuple[str, ...]
    result: str
    parts: frozenset[int]


class Context(NamedTuple):
    """A session so far.

    Attributes:
      candidates, encoded: for the question that it was last asked.
      note: of the answer that it was last given.
    """

    memory: Memory
    history: History = History()
    rejections: tuple[Rejection, ...] = ()
    candidates: Candidates | None = None
    encoded: Encoded | None = None
    note: Note | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class EditsCodec(RequestCodec):
    """`start` is the memory with which a session starts. Only the `domain` checks the `schema`."""

    domain: Domain
    vocabulary: Vocabulary
    start: Memory = dataclasses.field(default_factory=Memory)
    without: frozenset[str] = frozenset()
    own_families: Sequence[OwnFamily] = ()
    valid: Callable[[Any], object] | None = None
    schema: JsonSchema | None = None
    semantics: Semantics | None = None

    def encode(self, context: Context | None, question: Request) -> tuple[Context, Arrays]:
        context = context or Context(self.start)
        candidates = self.listed(context, question)
        with blas.one_thread():
            encoded = encoding.inputs(candidates, context.history, self.vocabulary, self.semantics)
        return context._replace(candidates=candidates, encoded=encoded), encoded.arrays

    def encode_answer(
        self, context: Context, question: Request, answer: Any
    ) -> tuple[Context, Arrays]:
        assert context.candidates and context.encoded
        view, kind = context.candidates.view, kind_of(answer)
        target = self.target(answer, view.memory)
        asked = lessons.derivations(context.candidates, target)
        hindsight = lessons.in_hindsight(asked, target) if kind == CONFIRMED else None
        found = [asked, hindsight] if hindsight else [asked]
        note = _note(found, target, context.history.next_index())
        arrays = encoding.answer(context.encoded, asked, hindsight, kind, note.buffer_index)
        return after(context, view, target, kind, note), arrays

    def grown(self, last: Shape, longest: Shape) -> Shape:
        return encoding.padding_for(longest)

    def stacked_examples(self, examples: Sequence[Example]) -> codecs.Encoded:
        """A session's inputs and answers, padded, with a first axis of turns."""
        turns = self.encode_session(examples).turns
        shape = encoding.padding_for(codecs.longest(turns, [encoding.shape()]))
        return codecs.Template.holding(turns, shape).stack(turns)

    def view(self, context: Context, request: Request) -> View:
        memory = (
            context.memory._replace(past=()) if isinstance(request, Opening) else context.memory
        )
        state = self.tree(request.state, memory)
        if (style := memory.style.having_seen(state)) != memory.style:
            state = self.tree(request.state, memory := memory._replace(style=style))
        tokens = Tokens(request.utterance)
        is_doubted = any(each.words == tokens.words for each in context.rejections)
        given = context.history.heard, self.without, self.schema, is_doubted
        return View(state, tokens, memory, *given)

    def listed(self, context: Context, request: Request) -> Candidates:
        view = self.view(context, request)
        return Candidates(view, self._own_edits(view, request))

    def tree(self, state: State, memory: Memory) -> Node:
        if isinstance(state, str):
            return text_trees.read(outlines.unnumbered(state, memory.style), memory.style)
        return trees.from_json(state)

    def target(self, answer: Any, memory: Memory) -> Node:
        return self.tree(answer if kind_of(answer) == CONFIRMED else answer.state, memory)

    def decoding_context(self, context: Context) -> Context:
        """A wide batch would hold every turn's candidates, so it lists them again instead."""
        return context._replace(candidates=None, encoded=None)

    def results(
        self, context: Context, request: Request, info: Any, limit: int
    ) -> list[decoding.Result]:
        """The likeliest distinct states that are valid and were not rejected."""
        candidates = context.candidates or self.listed(context, request)
        view = candidates.view
        own = [each for each in context.rejections if each.words == view.tokens.words]
        wrong = {each.result for each in own if each.state == view.state.text}

        def allowed(node: Node) -> State | None:
            return None if node.text in wrong else self._state_of(node, request)

        def was_rejected(choice: Choice) -> bool:
            """Whether the same edit was rejected for these words, in whatever state."""
            every = candidates.parts_of(candidates.edits[choice[0]])
            parts = {code_of(part.meaning) for part in every if part.meaning[0] != "traits"}
            return not choice[1] and any(parts <= each.parts for each in own)

        is_open = own and view.tokens.words not in view.memory.usages
        return decoding.results(candidates, info, allowed, limit, was_rejected if is_open else None)

    def rank(
        self, context: Context, request: Request, probabilities: np.ndarray, info: Any, limit: int
    ) -> list[Guess]:
        return [Guess(*result[:2]) for result in self.results(context, request, info, limit)]

    def decode(
        self, context: Context, question: Request, probabilities: np.ndarray, info: Any
    ) -> Prediction:
        candidates = context.candidates or self.listed(context, question)
        context = context._replace(candidates=candidates)
        guesses = self.rank(context, question, probabilities, info, RECORDED_GUESSES)

        def assess(answer: State) -> dict[str, bool]:
            target = self.tree(answer, candidates.view.memory)
            return {"expressible": bool(lessons.derivations(candidates, target))}

        prediction = best_of(guesses) if guesses else Prediction(None, details={"confidence": 0.0})
        return prediction._replace(assess=assess)

    def _own_edits(self, view: View, request: Request) -> Iterable[Edit]:
        for family in self.own_families:
            for result, names in family(self.domain.exported(request.state), request.utterance):
                tree = self.tree(self.domain.parse_state(result), view.memory)
                names = [names] if isinstance(names, str) else names
                yield own.edit(view, getattr(family, "__name__", "own"), tree, names)

    def _state_of(self, node: Node, request: Request) -> State | None:
        try:
            is_json = self.domain.task == json_states.TASK
            state = self.domain.parse_state(
                trees.to_json(node) if is_json else outlines.numbered(node.text, request.state)
            )
        except InputError:
            return None
        return state if self.valid is None or self.valid(self.domain.exported(state)) else None


def kind_of(answer: Any) -> int:
    if isinstance(answer, Acted):
        return SKIPPED
    return REJECTED if isinstance(answer, Rejected) else CONFIRMED


def after(context: Context, view: View, target: Node, kind: int, note: Note) -> Context:
    """The session once this turn has had its answer."""
    memory, past, rejections, tokens = view.memory, context.history, context.rejections, view.tokens
    turn, parts = (view.state.text, tokens.words, target.text), frozenset(note.parts)
    if kind == CONFIRMED:
        memory = memory.with_needs(note.needs)
        memory = memory.learned(tokens, view.state, target, note.is_explained)
        rejections = tuple(each for each in rejections if each[:3] != turn)
    if kind == REJECTED:
        rejection = Rejection(*turn, frozenset() if note.spans else parts)
        rejections = (*rejections[-_MOST_REJECTED:], rejection)
    else:
        memory = memory.after(view.state, target, parts)
    if kind != SKIPPED:
        is_tagged = kind == CONFIRMED and note.is_explained
        features = history.features_of(tokens)[: None if is_tagged else 0]
        spans, gists = (note.spans, note.gists) if is_tagged else ((), ())
        remembered = Remembered(
            past.total + 1, tokens, frozenset(note.plain), note.names, features, spans, gists
        )
        past = past.with_turn(note.buffer_index, remembered)
    return Context(memory, past, rejections, note=note)


def _note(found: Sequence[Derivations], target: Node, buffer_index: int) -> Note:
    """From the edits that were listed, and then any that were found in hindsight."""
    view = found[0].candidates.view
    chosen = [(each, c) for each in found for group in each.explanations() for c in group]
    edits = [(each.candidates.edits[number], span) for each, (number, span) in chosen]
    parts = [part for each, choice in chosen for part in encoding.parts_in(each, choice)]
    spans = sorted({(edit.blank.field, *span) for edit, span in edits if edit.blank and span})
    # Words that name the edit's place or fill its blank say nothing of what it does.
    used = {word for _, start, end in spans for word in range(start, end)}
    claimed = {word for edit, _ in edits if edit.claim for word in range(*edit.claim)}
    used |= claimed & view.places.naming.keys()
    by_action: dict[str, Any] = {}
    # An edit often happens to restore an earlier state, so that is its least likely gist.
    for (each, choice), (edit, _) in sorted(
        zip(chosen, edits, strict=True), key=lambda pair: pair[1][0].action == "restore"
    ):
        by_action.setdefault(edit.action, (each.candidates, choice))
    names = (n for n, places in view.places.naming.items() if any(p.rank > 0.5 for p in places))
    readings = [trait for part in parts for trait in part.traits if trait[0] == "reading"]
    needs = [need for edit, _ in edits for need in edit.needs]
    needs += view.places.needs(trees.changes(view.state, target)) if chosen else ()
    return Note(
        bool(chosen),
        list(dict.fromkeys([*needs, *readings])),
        sorted({code_of(part.meaning) for part in parts}),
        sorted({word for n, word in enumerate(view.tokens.words) if n not in used}),
        sorted({view.tokens.words[n] for n in names}),
        spans,
        list(dict.fromkeys(gist for each in by_action.values() for gist in wording.gists(*each))),
        buffer_index,
    )
