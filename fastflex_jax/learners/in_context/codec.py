"""Between turns and the network's arrays. Each task supplies the `Encoding` of its states."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Bool

from fastflex_jax.domains.text import alignment
from fastflex_jax.domains.text.alignment import Change, Segmented, Tokens
from fastflex_jax.domains.text.edit_history import History
from fastflex_jax.engine.learners import RECORDED_GUESSES, Prediction, best_of
from fastflex_jax.learners.in_context import associations, proposals
from fastflex_jax.learners.in_context.proposals import Recalled
from fastflex_jax.online.padding import Arrays, Shape
from fastflex_jax.sessions.codecs import RequestCodec, ranked
from fastflex_jax.sessions.turns import Guess, Request, State
from fastflex_jax.sessions.utterances import split_words

# The hand-made parts that `without` can switch off.
PARTS = ("proposals", "composition", "lexicon", "classes")
# The fields that have a row for each cell.
_BY_CELL = ("labels", "cell_keys", "effects", "proposed_effects")


class Context(NamedTuple):
    """A session so far, and the question that it was last asked.

    Attributes:
      codec_state: whatever else the task's codec remembers.
      asked: the task's own form of the question.
      proposed: the state that each proposal gives, or None where that is no valid state.
    """

    history: History = History()
    codec_state: Any = None
    asked: Any = None
    proposed: Sequence[State | None] = ()
    inputs: Any = None


class Encoding(Protocol):
    """A task's own arrays."""

    def tokens_of(self, codec_state: Any, state: State) -> Tokens: ...

    def state_of(self, codec_state: Any, tokens: Tokens) -> State | None: ...

    def update_token_kind(self, codec_state: Any, state: State) -> Any:
        """`Context.codec_state`, once it has seen this state or target."""

    def encode_request(
        self, codec_state: Any, request: Request, offered: Sequence[str]
    ) -> tuple[Any, Any, Arrays]:
        """The new `codec_state`, `Context.asked`, and the inputs. Earlier turns wrote `offered`."""

    def encode_target(
        self, context: Context, request: Request, target: State, written: set[str]
    ) -> tuple[Any, Arrays, Bool[np.ndarray, " cells"]]:
        """`Context.codec_state`, the answer, and which cells hold one of the `written` tokens."""

    def mark(self, effects: Bool[np.ndarray, "cells 2"], state: Segmented, change: Change) -> None:
        """Marks the cells that the change removes from, and the one that it adds to."""

    def states_of(self, asked: Any, request: Request, answers: np.ndarray) -> list[State | None]:
        """What the head's answers stand for."""

    def grown(self, last: Shape, longest: Shape) -> Shape:
        """As in `Codec`."""


@dataclasses.dataclass(frozen=True)
class InContextCodec(RequestCodec):
    """Adds proposals and their evidence to a task's own arrays, if the network `uses_proposals`."""

    encoding: Encoding
    uses_proposals: bool
    without: tuple[str, ...] = ()

    def grown(self, last: Shape, longest: Shape) -> Shape:
        return self.encoding.grown(last, longest)

    def encode(self, context: Context | None, question: Request) -> tuple[Context, Arrays]:
        history, codec_state = (context or Context())[:2]
        codec_state, recalled = (
            self.encoding.update_token_kind(codec_state, question.state),
            Recalled([], []),
        )
        if self.uses_proposals:
            recalled = proposals.propose(
                history,
                _words(question),
                self._parse(codec_state, question.state),
                "composition" not in self.without,
            )
        if "proposals" in self.without:
            recalled = recalled._replace(proposals=[])
        codec_state, asked, inputs = self.encoding.encode_request(
            codec_state, question, recalled.tokens
        )
        proposed = [
            self.encoding.state_of(codec_state, each.result.tokens) for each in recalled.proposals
        ]
        if self.uses_proposals:
            features = np.zeros((proposals.PROPOSALS, proposals.FEATURES), np.float32)
            effects = np.zeros((len(inputs["cells"]), proposals.PROPOSALS, 2), bool)
            for number, (result, evidence) in enumerate(recalled.proposals):
                if proposed[number] is not None:
                    features[number] = list(evidence.values())
                    for change in result.changes:
                        self.encoding.mark(effects[:, number], result.state, change)
            inputs = {**inputs, "proposals": features, "proposed_effects": effects}
        return Context(history, codec_state, asked, proposed, inputs), inputs

    def encode_answer(
        self, context: Context, question: Request, answer: State
    ) -> tuple[Context, Arrays]:
        if not self.uses_proposals:
            return Context(), self.encoding.encode_target(context, question, answer, set())[1]
        before, after = (
            self._parse(context.codec_state, each) for each in (question.state, answer)
        )
        state, changes = alignment.align(before, after)
        written = {token for change in changes for token in change.new}
        codec_state, fields, is_source = self.encoding.encode_target(
            context, question, answer, written
        )
        effects = np.zeros((len(is_source), 3), bool)
        effects[:, 2] = is_source
        for change in changes:
            self.encoding.mark(effects, state, change)
        matches = np.zeros(proposals.PROPOSALS, bool)
        matches[: len(context.proposed)] = [each == answer for each in context.proposed]
        table = associations.cell_table(context.inputs["cell_keys"], effects)
        fields = {**fields, "matches": matches, "effects": effects[:, :2], "cell_table": table}
        history = context.history.learned(_words(question), before, after)
        return Context(history, self.encoding.update_token_kind(codec_state, answer)), fields

    def decoding_context(self, context: Context) -> Context:
        return Context(asked=context.asked, proposed=context.proposed)

    def rank(
        self, context: Context, request: Request, probabilities: np.ndarray, info: Any, limit: int
    ) -> list[Guess]:
        """The head's answers and the proposals. Where several give one state, they add up."""
        states = [*self.encoding.states_of(context.asked, request, info), *context.proposed]
        return ranked(states, probabilities)[:limit] or [Guess(request.state, 0.0)]

    def decode(
        self, context: Context, question: Request, probabilities: np.ndarray, info: Any
    ) -> Prediction:
        return best_of(self.rank(context, question, probabilities, info, RECORDED_GUESSES))

    def _parse(self, codec_state: Any, state: State) -> Segmented:
        return alignment.parse(self.encoding.tokens_of(codec_state, state))


def with_cell_fields(shape: Shape) -> Shape:
    return {**shape, **dict.fromkeys(_BY_CELL, shape["cells"])}


def _words(request: Request) -> tuple[str, ...]:
    return tuple(split_words(request.utterance))
