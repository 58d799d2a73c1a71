"""Algorithm 1 on the host: as a program for wide batches, and as a learner of one live session.

XLA's rounding depends on the compiled shape, and online training amplifies it. So a live learner's
shapes follow from its own turns so far, and never from later turns or from other sessions.
"""

import dataclasses
import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from fastflex_jax.errors import InputError
from fastflex_jax.online import padding, replay, selection
from fastflex_jax.online.algorithm import Algorithm, Fields, shapes_of
from fastflex_jax.online.ensemble import PredictInfo, State, ensemble, ensemble_for_cpu
from fastflex_jax.online.learners import Example, Prediction, Snapshot
from fastflex_jax.online.padding import Shape
from fastflex_jax.online.programs import CAPACITIES, Codec, Encoded, Program, Template
from fastflex_jax.online.settings import Settings
from fastflex_jax.online.task import Task

_OPTIMIZER = "optimizer state "
_CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    # Compiles in three quarters of the time, and runs as fast.
    "xla_backend_optimization_level": 1,
    # Finds more of the weight updates that can be done in place.
    "xla_cpu_copy_insertion_use_region_analysis": True,
}


@dataclasses.dataclass(frozen=True, eq=False)
class EnsembleProgram(Program):
    """A user's NumPy rule is applied on the host, to what the device reports about each copy."""

    task: Task
    settings: Settings

    @classmethod
    def of(cls, task: Task, settings: Settings, codec: Codec) -> "EnsembleProgram":
        algorithm = ensemble(task, _without_callbacks(settings))
        return cls(algorithm, task.params, settings.seed, task.shapes, codec, task, settings)

    def encode_turn(self, context: Any, example: Example) -> tuple[Any, Encoded]:
        context, (inputs, answer) = super().encode_turn(context, example)
        fields = {**inputs, **answer}
        if missing := [name for name in self.shapes[0] if np.ndim(fields.get(name, 0)) == 0]:
            raise InputError(f"shapes names {missing[0]!r}, but an example has no such sequence")
        lengths = np.array([len(fields[name]) for name in self.shapes[0]], np.int32)
        return context, (inputs, {**answer, replay.LENGTHS: lengths})

    def select(self, probabilities: np.ndarray, info: PredictInfo) -> tuple[np.ndarray, Any]:
        if selection.runs_on_device(rule := self.settings.rule):
            return probabilities, info
        weights = selection.weigh_on_host(rule, info.buffer_losses, info.buffer_size)
        probabilities, weights, _ = selection.mix(info.probabilities, weights)
        return probabilities, info._replace(weights=weights)

    def decode(
        self, context: Any, question: Any, probabilities: np.ndarray, info: PyTree
    ) -> Prediction:
        return super().decode(context, question, *self.select(probabilities, info))

    def snapshot(self, state: State) -> Snapshot:
        """The copies and any optimiser state. The buffer and the key can be rebuilt."""
        moments = enumerate(jax.tree.leaves(state.optimizer))
        arrays = {**state.copies, **{f"{_OPTIMIZER}{n}": leaf for n, leaf in moments}}
        return {name: np.array(array) for name, array in arrays.items()}

    def restore(self, fresh: State, turns: Sequence[Encoded], snapshot: Snapshot) -> State:
        def stored(name: str, like: Any) -> Any:
            array = np.asarray(snapshot.get(name, ()))
            if array.shape[:1] != like.shape[:1] or array.ndim != like.ndim:
                raise InputError(f"the snapshot has no {name} for {like.shape[0]} copies")
            if array.shape != like.shape and self.task.observe is None:
                raise InputError(f"the snapshot's {name} is {array.shape}, not {like.shape}")
            return padding.resize(array, like)

        if not turns:  # Then `observe` has added nothing, and no optimiser has run.
            known = {path: stored(path, fresh.copies[path]) for path in self.task._adapted_paths}
            return fresh._replace(copies=fresh.copies | known)
        moments, structure = jax.tree.flatten(fresh.optimizer)
        moments = [stored(f"{_OPTIMIZER}{n}", like) for n, like in enumerate(moments)]
        columns = {**fresh.buffer.examples, replay.LENGTHS: fresh.buffer.lengths}
        row = {name: jax.ShapeDtypeStruct(c.shape[1:], c.dtype) for name, c in columns.items()}
        rows = dict(padding.stack([{**x, **y} for x, y in turns], row, len(fresh.buffer.lengths)))
        lengths = rows.pop(replay.LENGTHS)
        return fresh._replace(
            copies={path: stored(path, like) for path, like in fresh.copies.items()},
            optimizer=jax.tree.unflatten(structure, moments),
            buffer=replay.Buffer(rows, lengths, np.int32(len(turns))),  # type: ignore[arg-type]
        )


class EnsembleLearner:
    """Holds a session's state on the device, between calls to the algorithm's pure functions."""

    def __init__(self, program: EnsembleProgram) -> None:
        self.program = program
        self.context: Any = None
        self._turns: list[Encoded] = []
        self._longest: Shape = {}
        self._size_classes: frozenset[int] = frozenset()
        # The first example decides the state's shapes. Until then `_restored` holds any snapshot.
        self._template = Template({}, {})
        self._state: State | None = None
        self._restored: Snapshot = {}

    def infer(self, question: Any) -> tuple[np.ndarray, PredictInfo]:
        """The mixed probabilities, with their padding, and what each copy did."""
        return self.program.select(*self._infer(question))

    def predict(self, question: Any) -> Prediction:
        return self.program.decode(self.context, question, *self._infer(question))

    def learn(self, question: Any, answer: Any) -> None:
        context, turn = self.program.encode_turn(self.context, (question, answer))
        longest = padding.envelope([self._longest, self.program.longest([turn])])
        classes = self._size_classes | {self._size_class(turn)}
        state, count = self._state, len(self._turns)
        earlier: list[Any] = [self._template] if state else []
        template = Template.holding([*earlier, turn], _padded(self.program.shapes, longest))
        if state is None or template != self._template or count == len(state.buffer.lengths):
            carried = self.snapshot() if state else self._restored
            state = self._rebuilt(template, count + 1, carried)
        self._state = _compiled(_learn)(
            self._algorithm(cpu_branches(self.program.shapes, classes)).learn,
            self._params,
            state,
            *template.pad(turn),
        )
        self.context, self._longest, self._size_classes = context, longest, classes
        self._template = template
        self._turns.append(turn)
        jax.block_until_ready(self._state)

    def snapshot(self) -> Snapshot:
        state = self._state or self._rebuilt(self._template, 0, self._restored)
        return self.program.snapshot(state)

    def restore(self, examples: Sequence[Example], snapshot: Snapshot) -> None:
        self.context, self._turns = self.program.encode(examples)
        self._longest = self.program.longest(self._turns)
        self._size_classes = frozenset(map(self._size_class, self._turns))
        self._state, self._template, self._restored = None, Template({}, {}), dict(snapshot)
        if self._turns:
            shape = _padded(self.program.shapes, self._longest)
            self._template = Template.holding(self._turns, shape)
            self._state = self._rebuilt(self._template, len(self._turns), snapshot)

    def _infer(self, question: Any) -> tuple[np.ndarray, PredictInfo]:
        program, codec = self.program, self.program.codec
        _, inputs = codec.encode(self.context, question)
        longest = program.longest([(inputs, {})])
        if (state := self._state) is None:
            # With a stand-in for the answer, the first turn compiles what later turns will use.
            answer = codec.any_answer(question)
            turn = (
                (inputs, {}) if answer is None else program.encode_turn(None, (question, answer))[1]
            )
            template = Template.holding([turn], _padded(program.shapes, program.longest([turn])))
            state = self._rebuilt(template, int(answer is not None), self._restored)
        # With the types of earlier inputs, so that 0 is taken as 0.0 was.
        earlier = [self._template.inputs] if self._template.inputs.keys() == inputs.keys() else []
        like = padding.template(
            [*earlier, inputs], padding.tightest(_coarse(program.shapes), longest)
        )
        padded = {name: rows[0] for name, rows in padding.stack([inputs], like).items()}
        return jax.device_get(_compiled(_predict)(self._predictor, self._params, state, padded))

    def _rebuilt(self, template: Template, turns: int, snapshot: Snapshot) -> State:
        """A state with room for `turns` turns, that holds those so far."""
        program = self.program
        session = shapes_of(template, turns and padding.bucket(turns, CAPACITIES))
        state = program.algorithm.init(self._params, jax.random.key(program.seed), *session)
        return jax.device_put(program.restore(state, self._turns, snapshot)) if snapshot else state

    def _size_class(self, turn: Encoded) -> int:
        return int(padding.first_fit(self.program.shapes[:-1], turn[1][replay.LENGTHS]))

    def _algorithm(self, branches: Sequence[Shape]) -> Algorithm:
        program = self.program
        if jax.default_backend() != "cpu":
            return program.algorithm
        return ensemble_for_cpu(program.task, _without_callbacks(program.settings), branches)

    @functools.cached_property
    def _predictor(self) -> Callable[..., Any]:
        """Scoring is a small part of a turn, so every other shape is enough for it."""
        return self._algorithm([*self.program.shapes[1:-1:2], {}]).predict

    @property
    def _params(self) -> PyTree:
        return self.program.task._params_on_device


def cpu_branches(shapes: Sequence[Shape], size_classes: Collection[int]) -> list[Shape]:
    """The shapes to compile gradient steps for, once examples of these size classes have come.

    Each takes seconds to compile, so a session that keeps to one pair of shapes gets only those.
    The empty shape stands for the buffer's own, which holds every example.

    >>> shapes = [{"x": 2}, {"x": 4}, {"x": 8}]
    >>> cpu_branches(shapes, {0}), cpu_branches(shapes, {0, 2})
    ([{'x': 2}, {'x': 4}], [{'x': 2}, {'x': 4}, {}])
    """
    branches = [*shapes[:-1], {}]
    first = min(size_classes) // 2 * 2
    if max(size_classes) > first + 1 or first + 2 >= len(shapes):
        return branches
    return [shapes[first], padding.envelope(shapes[first : first + 2])]


def _coarse(shapes: Sequence[Shape]) -> Sequence[Shape]:
    """One shape for all usual inputs, and the last for the rest."""
    return [padding.envelope(shapes[:-1]), shapes[-1]] if len(shapes) > 1 else shapes


def _padded(shapes: Sequence[Shape], longest: Shape) -> Shape:
    if jax.default_backend() == "cpu":  # Gradient steps skip the padding there.
        return padding.doubled_to_fit(shapes[-1], longest)
    return padding.tightest(shapes, longest)


def _without_callbacks(settings: Settings) -> Settings:
    return dataclasses.replace(settings, select=selection.deferred(settings.rule))


def _predict(predict: Callable[..., Any], params: PyTree, state: State, inputs: Fields) -> Any:
    return predict(params, state, inputs)


def _learn(learn: Callable[..., Any], params: PyTree, state: State, *turn: Fields) -> State:
    return learn(params, state, *turn)[0]


@functools.cache
def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    optimises = not jax.config.values["jax_disable_most_optimizations"]
    options = _CPU_OPTIONS if optimises and jax.default_backend() == "cpu" else None
    return jax.jit(function, donate_argnums=(2,) * (function is _learn), compiler_options=options)
