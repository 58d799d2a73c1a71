"""A user's own task or algorithm, on sessions of plain arrays: live, or through the engine."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from typing import Any

import flax.errors
import jax
import numpy as np
from jaxtyping import Float, PyTree

from fastflex_jax.engine import job_keys
from fastflex_jax.engine.codecs import Codec, Template, as_arrays
from fastflex_jax.engine.ensemble_program import EnsembleProgram
from fastflex_jax.engine.journal import Journal
from fastflex_jax.engine.learners import Example, Prediction, Snapshot
from fastflex_jax.engine.live import LiveLearner
from fastflex_jax.engine.programs import Layout, Program
from fastflex_jax.engine.runner import Engine, Job, default_width
from fastflex_jax.errors import InputError, require_range
from fastflex_jax.online.algorithm import Algorithm, Fields
from fastflex_jax.online.ensemble import PredictInfo
from fastflex_jax.online.padding import Shape
from fastflex_jax.online.settings import Settings
from fastflex_jax.online.task import TaskSpec
from fastflex_jax.online.weights import merge
from fastflex_jax.storage import paths, sharing

Session = Sequence[tuple[Fields, Fields]]
Folder = str | os.PathLike[str] | None


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Task(TaskSpec):
    __doc__ = TaskSpec.__doc__

    def learner(self, settings: Settings | None = None) -> "TaskLearner":
        return TaskLearner(self, settings or Settings())

    def run(
        self,
        sessions: Sequence[Session],
        settings: Settings | None = None,
        *,
        folder: Folder = None,
        tile_width: int | None = None,
    ) -> list[list[Any]]:
        """A fresh learner's prediction for each (inputs, answer), made before it learns from it.

        Args:
          folder: keeps progress, so that the same call resumes. Several hosts need to share one.
          tile_width: the sessions that each device runs side by side.
        """
        return run_task(self, sessions, settings or Settings(), _engine(folder, tile_width))


class TaskLearner:
    """k copies of a task's adapted weights, and the examples so far. `Task.learner` makes one."""

    def __init__(self, task: Task, settings: Settings) -> None:
        self._codec = _TaskCodec(task)
        self._learner = LiveLearner(EnsembleProgram.of(task, settings, self._codec))

    def probabilities(self, inputs: Fields) -> Float[np.ndarray, "*outputs classes"] | None:
        """As the selection rule mixes the copies, or None if those that it chose have diverged."""
        return self._codec.unpadded(inputs, *self._learner.infer(inputs))

    def predict(self, inputs: Fields) -> Any:
        """The likeliest class, or nested lists of them. For regression, the numbers themselves."""
        return self._learner.predict(inputs).output

    def learn(self, inputs: Fields, answer: Fields) -> None:
        self._learner.learn(inputs, answer)

    def snapshot(self) -> dict[str, np.ndarray]:
        """The adapted weights by path, with a first axis of copies."""
        program = self._learner.program
        taken = self._learner.snapshot()
        return dict(taken or program.snapshot(program.fresh_state(Layout(Template({}, {}), 0))))

    def restore(self, lessons: Sequence[Example], snapshot: Snapshot) -> None:
        """Makes a new learner into one that learned these (inputs, answer)s and gave `snapshot`."""
        self._learner.restore(lessons, snapshot)


def run_task(
    task: Task, sessions: Sequence[Session], settings: Settings, engine: Engine
) -> list[list[Any]]:
    program = EnsembleProgram.of(task, settings, _TaskCodec(task))
    make = functools.partial(LiveLearner, program)
    wide = program if _can_restart_in_a_lane(task) else None
    keys = _keys(program, sessions, engine)
    return _outputs([Job(*pair, make, wide) for pair in zip(keys, sessions, strict=True)], engine)


def run_algorithm(
    algorithm: Algorithm,
    params: PyTree,
    sessions: Sequence[Session],
    *,
    seed: int = 0,
    shapes: Sequence[Shape] = ({},),
    folder: Folder = None,
    tile_width: int | None = None,
) -> list[np.ndarray]:
    """Plays sessions of any lengths over all devices and hosts. It gives each one's probabilities.

    `init` is given the key of `seed`, and shapes with room for at least the session's turns.
    `shapes`, `folder` and `tile_width` are as for a `Task`, but outputs keep their padding.
    """
    require_range("seed", seed, 0, 2**32 - 1)
    engine, program = _engine(folder, tile_width), Program(algorithm, params, seed, shapes, Codec())
    keys = _keys(program, sessions, engine)
    jobs = [Job(key, session, None, program) for key, session in zip(keys, sessions, strict=True)]
    return list(map(np.array, _outputs(jobs, engine)))


def _outputs(jobs: Sequence[Job], engine: Engine) -> list[list[Any]]:
    return [[prediction.output for prediction in session] for session in engine.run(jobs)]


class _TaskCodec(Codec):
    def __init__(self, task: Task) -> None:
        self._task = task

    def decode(
        self, context: None, question: Fields, probabilities: np.ndarray, info: PredictInfo
    ) -> Prediction:
        if (output := self.unpadded(question, probabilities, info)) is None:
            return Prediction(None)
        is_final = self._task.regression or self._task.decode
        return Prediction((output if is_final else output.argmax(-1)).tolist())

    def unpadded(self, inputs: Fields, mixed: np.ndarray, info: PredictInfo) -> np.ndarray | None:
        if not info.weights.any():
            return None
        if not self._task.shapes[-1]:
            return mixed
        forms = tuple((name, a.shape, a.dtype) for name, a in as_arrays(inputs).items())
        return mixed[tuple(map(slice, _output_shape(self._task, forms)))]


@functools.lru_cache(maxsize=4096)
def _output_shape(task: Task, forms: tuple[tuple[str, tuple, np.dtype], ...]) -> tuple[int, ...]:
    """What the model would give for inputs with no padding. Empty if it only takes padded ones."""

    def output(params: PyTree, inputs: Fields) -> Any:
        key, adapted = jax.random.key(0), {}
        if task.observe:
            adapted = task.observe(params, task.first_weights(params, key), inputs, key)
        return jax.tree.leaves((task.decode or task.logits)(merge(params, adapted), inputs))[0]

    inputs = {name: jax.ShapeDtypeStruct(shape, dtype) for name, shape, dtype in forms}
    try:
        return jax.eval_shape(output, task.params, inputs).shape
    # It has run on these inputs when they were padded, so it can only be refusing their shapes.
    except (TypeError, ValueError, IndexError, AssertionError, flax.errors.ScopeParamShapeError):
        return ()


def _engine(folder: Folder, width: int | None) -> Engine:
    journal = None
    if folder is not None:
        sharing.require_shared(place := paths.locate(folder))
        journal = Journal(place)
    return Engine(default_width() if width is None else width, journal)


def _can_restart_in_a_lane(task: Task) -> bool:
    try:
        jax.eval_shape(task.restart or (lambda _: None), jax.random.key(0))
    except jax.errors.JAXTypeError:
        return False
    return True


def _keys(program: Program, sessions: Sequence[Session], engine: Engine) -> Sequence[str | None]:
    for session in sessions:
        if not all(isinstance(turn, Sequence) and len(turn) == 2 for turn in session):
            raise InputError("a session must be a list of (inputs, answer) pairs")
    if engine.journal is None or not any(sessions):
        return [None] * len(sessions)
    return job_keys.of_sessions(program, sessions, engine.tile_width)
