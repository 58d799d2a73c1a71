"""Any algorithm as a learner of one live session, if its turns are cheap to learn again."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from fastflex_jax.online import padding
from fastflex_jax.online.algorithm import shapes_of
from fastflex_jax.online.learners import Example, Prediction, ReplayingLearner, Snapshot
from fastflex_jax.online.programs import CAPACITIES, Encoded, Program, Template

# The shapes of a padded turn, and the turns that a state has room for.
_Layout = tuple[Template, int]


class SteppingLearner(ReplayingLearner):
    """Its shapes follow from its turns so far. When they must grow, it learns those turns again.

    The program's codec must give `any_answer`.
    """

    def __init__(self, program: Program) -> None:
        self.program = program
        self._context: Any = None
        self._turns: list[Encoded] = []
        self._longest: padding.Shape = {}
        self._layout: _Layout | None = None
        self._state: PyTree = None

    def infer(self, question: Any) -> tuple[np.ndarray, PyTree]:
        example = question, self.program.codec.any_answer(question)
        _, turn = self.program.encode_turn(self._context, example)
        (template, _), state = self._with_room_for(turn, len(self._turns))
        predict, inputs = self.program.algorithm.predict, template.pad(turn)[0]
        return jax.device_get(_predict(predict, self.program.params, state, inputs))

    def predict(self, question: Any) -> Prediction:
        return self.program.decode(self._context, question, *self.infer(question))

    def learn(self, question: Any, answer: Any) -> None:
        self._context, turn = self.program.encode_turn(self._context, (question, answer))
        self._layout, state = self._with_room_for(turn, len(self._turns) + 1)
        self._state = self._learned(state, self._layout[0], [turn])
        self._longest = padding.envelope([self._longest, self.program.longest([turn])])
        self._turns.append(turn)

    def snapshot(self) -> Snapshot:
        return self.program.snapshot(self._state)

    def restore(self, examples: Sequence[Example], snapshot: Snapshot) -> None:
        if not snapshot:
            super().restore(examples, snapshot)
            return
        self._context, self._turns = self.program.encode(examples)
        self._longest = self.program.longest(self._turns)
        self._layout = self._layout_for(self._turns[-1], len(self._turns))
        restored = self.program.restore(self._fresh(self._layout), self._turns, snapshot)
        self._state = jax.tree.map(jnp.array, restored)

    def _layout_for(self, turn: Encoded, turns: int) -> _Layout:
        longest = padding.envelope([self._longest, self.program.longest([turn])])
        shape = padding.doubled_to_fit(self.program.shapes[-1], longest)
        return Template.holding([turn], shape), padding.bucket(turns, CAPACITIES)

    def _with_room_for(self, turn: Encoded, turns: int) -> tuple[_Layout, PyTree]:
        if (layout := self._layout_for(turn, turns)) == self._layout:
            return layout, self._state
        fresh = self._fresh(layout)
        same_padding = self._layout and layout[0] == self._layout[0]
        if same_padding and shapes_of(fresh) == shapes_of(self._state):
            return layout, self._state  # This algorithm's state does not grow with the session.
        return layout, self._learned(fresh, layout[0], self._turns)

    def _fresh(self, layout: _Layout) -> PyTree:
        program, key = self.program, jax.random.key(self.program.seed)
        return program.algorithm.init(program.params, key, *shapes_of(*layout))

    def _learned(self, state: PyTree, template: Template, turns: Sequence[Encoded]) -> PyTree:
        for turn in turns:
            learn = self.program.algorithm.learn
            state = _learn(learn, self.program.params, state, *template.pad(turn))
        return state


@jax.jit
def _predict(predict: Callable[..., Any], *arguments: Any) -> Any:
    return predict(*arguments)


@functools.partial(jax.jit, donate_argnums=2)
def _learn(learn: Callable[..., Any], *arguments: Any) -> PyTree:
    return learn(*arguments)[0]
