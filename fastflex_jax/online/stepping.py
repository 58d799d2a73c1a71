"""Any algorithm as a learner of one live session, if its turns are cheap to learn again."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from fastflex_jax.online import padding
from fastflex_jax.online.algorithm import shapes_of
from fastflex_jax.online.learners import Prediction, ReplayingLearner
from fastflex_jax.online.programs import CAPACITIES, Encoded, Program, Template


class SteppingLearner(ReplayingLearner):
    """Its shapes follow from its turns so far. When they must grow, it learns those turns again.

    The program's codec must give `any_answer`.
    """

    def __init__(self, program: Program) -> None:
        self.program = program
        self._context: Any = None
        self._turns: list[Encoded] = []
        self._longest: padding.Shape = {}
        self._layout: tuple[Template, int] | None = None
        self._state: PyTree = None

    def infer(self, question: Any) -> tuple[np.ndarray, PyTree]:
        example = question, self.program.codec.any_answer(question)
        _, turn = self.program.encode_turn(self._context, example)
        (template, _), state = self._with_room_for(turn, len(self._turns))
        predict, inputs = self.program.algorithm.predict, _padded(template, turn)[0]
        return jax.device_get(_predict(predict, self.program.params, state, inputs))

    def predict(self, question: Any) -> Prediction:
        return self.program.decode(question, *self.infer(question))

    def learn(self, question: Any, answer: Any) -> None:
        self._context, turn = self.program.encode_turn(self._context, (question, answer))
        self._layout, state = self._with_room_for(turn, len(self._turns) + 1)
        self._state = self._learned(state, self._layout[0], [turn])
        self._longest = padding.envelope([self._longest, self.program.longest([turn])])
        self._turns.append(turn)

    def _with_room_for(self, turn: Encoded, turns: int) -> tuple[tuple[Template, int], PyTree]:
        program = self.program
        longest = padding.envelope([self._longest, program.longest([turn])])
        template = Template.holding([turn], padding.doubled_to_fit(program.shapes[-1], longest))
        layout = template, padding.bucket(turns, CAPACITIES)
        if layout == self._layout:
            return layout, self._state
        session = shapes_of(*layout)
        fresh = program.algorithm.init(program.params, jax.random.key(program.seed), *session)
        return layout, self._learned(fresh, template, self._turns)

    def _learned(self, state: PyTree, template: Template, turns: Sequence[Encoded]) -> PyTree:
        for turn in turns:
            learn = self.program.algorithm.learn
            state = _learn(learn, self.program.params, state, *_padded(template, turn))
        return state


def _padded(template: Template, turn: Encoded) -> Encoded:
    return jax.tree.map(lambda rows: rows[0], template.stack([turn]))


@jax.jit
def _predict(predict: Callable[..., Any], *arguments: Any) -> Any:
    return predict(*arguments)


@functools.partial(jax.jit, donate_argnums=2)
def _learn(learn: Callable[..., Any], *arguments: Any) -> PyTree:
    return learn(*arguments)[0]
