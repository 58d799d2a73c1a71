"""The live driver: one session of any algorithm, a turn at a time.

XLA's rounding depends on the compiled shape, and online training amplifies it. So a live learner's
shapes follow from its own turns so far, and never from later turns or from other sessions.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax
from jaxtyping import PyTree

from fastflex_jax.engine import codecs
from fastflex_jax.engine.codecs import Encoded, Template
from fastflex_jax.engine.learners import Example, Prediction, Snapshot, copy_with
from fastflex_jax.engine.programs import Layout, Output, Program
from fastflex_jax.online import padding
from fastflex_jax.online.padding import Arrays, Shape


class _Asked(NamedTuple):
    """The last question, so that learning its answer, or asking again, repeats no work."""

    question: Any
    context: Any
    inputs: Arrays
    layout: Layout
    output: Output
    prepared: PyTree


class LiveLearner:
    """Holds a session's state on the device, between calls to the algorithm's pure functions."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.context: Any = None
        self._turns: list[Encoded] = []
        self.longest: Shape = {}
        # The first turn decides the state's shapes. Without a state, `_restored` stands for it.
        self._layout = Layout(Template({}, {}), 0)
        self._state: PyTree = None
        self._restored: Snapshot = {}
        self._asked: _Asked | None = None

    def infer(self, question: Any) -> Output:
        """What the algorithm's `predict` gives, with its padding."""
        return self._ask(question).output

    def predict(self, question: Any) -> Prediction:
        asked = self._ask(question)
        return self.program.codec.decode(asked.context, question, *asked.output)

    def learn(self, question: Any, answer: Any) -> None:
        codec, asked = self.program.codec, self._last_asked(question)
        context, inputs = asked[1:3] if asked else codec.encode(self.context, question)
        context, encoded = codec.encode_answer(context, question, answer)
        turn = self.program.add_lengths((inputs, encoded))
        longest = self._longest_with(turn)
        layout = self._layout_for([turn], self.padding_for(longest), len(self._turns) + 1)
        prepared = asked.prepared if asked and asked.layout == layout else None
        state = self._state_in(layout)
        self._state = self.program.learned(state, layout.template.pad(turn), prepared)
        self.context, self.longest, self._layout, self._asked = context, longest, layout, None
        self._turns.append(turn)
        jax.block_until_ready(self._state)

    def snapshot(self) -> Snapshot:
        return self._restored if self._state is None else self.program.snapshot(self._state)

    def restore(self, examples: Sequence[Example], snapshot: Snapshot) -> None:
        context, turns, _ = self.program.encode(examples)
        longest = codecs.longest(turns, self.program.shapes)
        if turns:
            template = Template.holding(turns, self.padding_for(longest))
            self._layout = Layout.for_turns(template, len(turns))
            self._state = self.program.restore(self._layout, turns, snapshot)
        self.context, self._turns, self.longest = context, turns, longest
        self._restored, self._asked = {} if turns else dict(snapshot), None

    def copy(self) -> Self:
        """Learning reuses the state's memory, so the copy keeps a snapshot in its place."""
        twin = copy_with(self, "_turns")
        twin._state, twin._restored, twin._asked = None, self.snapshot(), None
        return twin

    def padding_for(self, longest: Shape) -> Shape:
        """The first shape while it holds every turn, as it is quick to compile. Then the last."""
        first, last = self.program.shapes[0], self.program.shapes[-1]
        grown = self.program.codec.grown(last, longest)
        return {**grown, **first} if padding.holds(first, longest) else grown

    def compile_for(self, question: Any, shape: Shape) -> None:
        """Runs a turn that is all padding, on a state of its own."""
        turns = self.program.encode([(question, self.program.codec.any_answer(question))]).turns
        layout = Layout.for_turns(Template.holding(turns, shape), len(self._turns) + 1)
        state, turn = self.program.fresh_state(layout), layout.template.pad(({}, {}))
        self.program.predicted(state, turn[0])
        self.program.restore(layout, [], self.program.snapshot(self.program.learned(state, turn)))

    def _ask(self, question: Any) -> _Asked:
        if asked := self._last_asked(question):
            return asked
        program, codec = self.program, self.program.codec
        context, inputs = codec.encode(self.context, question)
        # With an answer's shapes, the first prediction compiles what later ones will use.
        answer = self._turns[-1][1] if self._turns else {}
        if not self._turns and (stand_in := codec.any_answer(question)) is not None:
            answer = program.encode([(question, stand_in)]).turns[0][1]
        shape = self.padding_for(self._longest_with((inputs, {})))
        layout = self._layout_for([(inputs, answer)], shape, len(self._turns))
        if not answer and not self._turns:
            layout = layout._replace(capacity=0)
        padded = layout.template.pad((inputs, {}))[0]
        predicted = program.predicted(self._state_in(layout), padded)
        self._asked = _Asked(question, context, inputs, layout, *predicted)
        return self._asked

    def _last_asked(self, question: Any) -> _Asked | None:
        """Only a tuple is recognised, since a dict of arrays may have been changed in place."""
        last = self._asked and self._asked.question
        is_same = isinstance(question, tuple) and type(last) is type(question)
        return self._asked if is_same and repr(last) == repr(question) else None

    def _longest_with(self, turn: Encoded) -> Shape:
        return padding.envelope([self.longest, codecs.longest([turn], self.program.shapes)])

    def _layout_for(self, turns: list[Encoded], shape: Shape, count: int) -> Layout:
        """It keeps the types of earlier turns, so that 0 is taken as 0.0 was."""
        earlier: list[Any] = [self._layout.template] if self._turns else []
        return Layout.for_turns(Template.holding([*earlier, *turns], shape), count)

    def _state_in(self, layout: Layout) -> PyTree:
        if self._turns and layout != self._layout and self.program.pads_state_with_zeros:
            return self.program.padded_state(self._state_in(self._layout), layout)
        if not self._turns or layout != self._layout:
            return self.program.restore(layout, self._turns, self.snapshot())
        if self._state is None:
            self._state, self._restored = (
                self.program.restore(layout, self._turns, self._restored),
                {},
            )
        return self._state
