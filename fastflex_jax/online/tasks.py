"""Any model and any data, through the k-copy engine."""

import dataclasses
import functools
import hashlib
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
from flax import traverse_util
from jaxtyping import Array, Float, PRNGKeyArray

from fastflex_jax.errors import InputError
from fastflex_jax.online.engine import Engine, Job
from fastflex_jax.online.ensemble import Ensemble
from fastflex_jax.online.loop import Lesson
from fastflex_jax.online.padding import Shape
from fastflex_jax.online.settings import Settings
from fastflex_jax.online.steps import Fields
from fastflex_jax.online.tiles import Shared, Tiler

Params = Mapping[str, Any]
# Sessions start in many threads at once, and can share a tile only if they share their weights.
_starting = threading.Lock()


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    """A trained model, its loss, and which of its weights adapt. Examples are dicts of arrays.

    Attributes:
      params: a nested dict of weights, as Flax makes them.
      logits: `(params, inputs) -> scores` for one example. The last axis is classes.
      loss: `(scores, example) -> number`. The example holds the inputs and the answer.
      adapts: given a weight's path, such as "params/Dense_0/kernel", whether it is trained online.
      restart: `key -> params`. If given, each copy takes its adapted weights from its own call.
      shapes: for fields whose first axis varies, lengths to pad them to with zeros, such as
        `[{"words": 8}, {"words": 32}]`. The last doubles if it must.
    """

    params: Params
    logits: Callable[[Params, Fields], Float[Array, "*outputs classes"]]
    loss: Callable[[Array, Fields], Float[Array, ""]]
    adapts: Callable[[str], bool]
    restart: Callable[[PRNGKeyArray], Params] | None = None
    shapes: Sequence[Shape] = ({},)

    def __post_init__(self) -> None:
        if not self._part(self.params, adapted=True):
            raise InputError(f"adapts chose none of the weights: {', '.join(_flat(self.params))}")

    def learner(self, settings: Settings | None = None) -> "TaskLearner":
        return TaskLearner(self, settings or Settings(), None)

    def run(
        self, sessions: Sequence[Sequence[Lesson]], settings: Settings | None = None
    ) -> list[list[Any]]:
        """A fresh learner's prediction for each (inputs, answer), made before it learns from it."""
        return Engine().run(jobs(self, sessions, settings or Settings(), ""))

    def _part(self, params: Params, *, adapted: bool) -> dict[str, Any]:
        return {path: w for path, w in _flat(params).items() if bool(self.adapts(path)) == adapted}

    @functools.cached_property
    def _frozen(self) -> Shared:
        return Shared(self._part(self.params, adapted=False))


@dataclasses.dataclass(frozen=True)
class _Objective:
    task: Task

    @property
    def shapes(self) -> Sequence[Shape]:
        return self.task.shapes

    def logits(self, frozen: Params, adapted: Params, inputs: Fields) -> Array:
        return self.task.logits(traverse_util.unflatten_dict({**frozen, **adapted}, "/"), inputs)

    def loss(self, logits: Array, example: Fields) -> Array:
        return self.task.loss(logits, example)


class TaskLearner:
    """k copies of a task's adapted weights, and the examples so far. `Task.learner` makes one."""

    def __init__(self, task: Task, settings: Settings, tiler: Tiler | None) -> None:
        keys = (
            jax.random.fold_in(jax.random.key(settings.seed), n) for n in range(settings.copies)
        )
        starts = [task.restart(key) if task.restart else task.params for key in keys]
        parts = [task._part(start, adapted=True) for start in starts]
        copies = {path: np.stack([part[path] for part in parts]) for path in parts[0]}
        with _starting:
            frozen = task._frozen
        self._ensemble = Ensemble(_Objective(task), frozen, copies, settings, tiler or Tiler(1))

    def probabilities(self, inputs: Fields) -> Float[np.ndarray, "*outputs classes"] | None:
        """As the selection rule mixes the copies, or None if those that it chose have diverged."""
        return self._ensemble.predict(_arrays(inputs))

    def predict(self, inputs: Fields) -> Any:
        """The likeliest class, or nested lists of them."""
        probabilities = self.probabilities(inputs)
        return None if probabilities is None else probabilities.argmax(-1).tolist()

    def learn(self, inputs: Fields, answer: Fields) -> None:
        self._ensemble.learn(_arrays({**inputs, **answer}))

    def snapshot(self) -> dict[str, np.ndarray]:
        """The adapted weights by path, with a first axis of copies."""
        return jax.device_get(self._ensemble.copies)

    def restore(self, lessons: Sequence[Lesson], snapshot: Mapping[str, np.ndarray]) -> None:
        """Makes a new learner into the one that learned `lessons` and then gave `snapshot`."""
        for inputs, answer in lessons:
            self._ensemble.remember(_arrays({**inputs, **answer}))
        self._ensemble.copies = dict(snapshot)


def jobs(
    task: Task, sessions: Sequence[Sequence[Lesson]], settings: Settings, name: str
) -> list[Job]:
    """`name` tells this task and these sessions from any others in the same journal."""
    make = functools.partial(TaskLearner, task, settings)
    prefix = hashlib.sha256(f"{name} {settings.describe()}".encode()).hexdigest()[:16]
    return [Job(f"{prefix}-{number}", make, lessons) for number, lessons in enumerate(sessions)]


def _flat(params: Params) -> dict[str, Any]:
    return traverse_util.flatten_dict(params, sep="/")


def _arrays(fields: Fields) -> dict[str, np.ndarray]:
    return {name: np.asarray(value) for name, value in fields.items()}
