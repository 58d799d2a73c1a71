"""The supervised loop. It knows no model and no task."""

import contextlib
import dataclasses
import functools
import math
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from fastflex_jax import hosts
from fastflex_jax.errors import FastflexError, StoppedError, require_range
from fastflex_jax.training.checkpoints import Checkpoints
from fastflex_jax.training.mesh import Placement

# The host waits for the devices only this often, to check the loss and the request to stop.
_STEPS_BETWEEN_CHECKS = 10


class Total(NamedTuple):
    """A sum over a batch, and how many things it sums. Rows of zeros must add to neither."""

    value: Float[Array, ""]
    weight: Float[Array, ""]


class Task(Protocol):
    """A model with its data. `initial_params`, `loss` and `score` are pure and are jitted."""

    def initial_params(self, key: PRNGKeyArray) -> PyTree: ...

    def loss(self, params: PyTree, batch: PyTree, key: PRNGKeyArray) -> Total: ...

    def score(self, params: PyTree, batch: PyTree) -> tuple[Total, Total]:
        """The accuracy and the loss, without dropout."""

    def training_batch(self, step: int) -> PyTree[np.ndarray]: ...

    def validation_batches(self) -> Iterable[PyTree[np.ndarray]]: ...


@dataclasses.dataclass(frozen=True)
class Schedule:
    steps: int
    validate_every: int
    seed: int = 0
    min_sharded_size: int = 2**18

    def __post_init__(self) -> None:
        require_range("steps", self.steps, 1, 10**9)
        require_range("validate_every", self.validate_every, 1, 10**9)
        require_range("seed", self.seed, 0, 2**32 - 1)


class Validation(NamedTuple):
    step: int
    accuracy: float
    loss: float


class Trained(NamedTuple):
    params: PyTree[np.ndarray]
    best: Validation
    history: list[Validation]


class Hooks(NamedTuple):
    """
    Attributes:
      stop: once it is set on any host, the run saves a checkpoint and raises `StoppedError`.
      on_progress: called every few steps with the step, the loss and the validations so far.
      on_best: called with the weights whenever they do better on validation than any before.
    """

    stop: threading.Event | None = None
    on_progress: Callable[[int, float, list[Validation]], object] | None = None
    on_best: Callable[[PyTree[np.ndarray]], object] | None = None


NO_HOOKS = Hooks()


class _State(NamedTuple):
    params: PyTree
    optimizer: optax.OptState
    step: Array


def train(
    task: Task,
    optimizer: optax.GradientTransformation,
    schedule: Schedule,
    checkpoint_folder: Path,
    hooks: Hooks = NO_HOOKS,
) -> Trained:
    """Trains, or resumes from `checkpoint_folder`, and returns the best weights on validation."""
    placement = Placement.over_all_devices(schedule.min_sharded_size)
    start = functools.partial(_initial_state, task, optimizer, schedule.seed)
    shardings = placement.of_state(jax.eval_shape(start))
    update = jax.jit(
        functools.partial(_update, task, optimizer, schedule.seed),
        out_shardings=(shardings, placement.replicated),
    )
    score = jax.jit(task.score, out_shardings=placement.replicated)
    state = jax.jit(start, out_shardings=shardings)()
    best_params = state.params
    history: list[Validation] = []

    with contextlib.closing(Checkpoints(checkpoint_folder)) as checkpoints:
        if restored := checkpoints.restore({"state": state, "best": best_params}):
            state, best_params = restored[0]["state"], restored[0]["best"]
            history = [Validation(*row) for row in restored[1]["history"]]
        losses = []
        for step in range(int(state.step) + 1, schedule.steps + 1):
            state, loss = update(state, placement.put_batch(task.training_batch(step - 1)))
            losses.append(loss)
            validating = step % schedule.validate_every == 0 or step == schedule.steps
            if not validating and step % _STEPS_BETWEEN_CHECKS:
                continue
            mean_loss = _finite(float(np.mean(jax.device_get(losses))), step)
            losses.clear()
            if validating:
                batches = map(placement.put_batch, task.validation_batches())
                accuracy, held_out_loss = _mean_scores(score(state.params, b) for b in batches)
                history.append(Validation(step, accuracy, _finite(held_out_loss, step)))
                if _best(history).step == step:
                    best_params = state.params
                    if hooks.on_best:
                        hooks.on_best(placement.to_host(best_params))
            stopping = hosts.any_host(hooks.stop is not None and hooks.stop.is_set())
            if validating or stopping:
                checkpoints.save(step, {"state": state, "best": best_params}, {"history": history})
            if hooks.on_progress:
                hooks.on_progress(step, mean_loss, history)
            if stopping:
                raise StoppedError(f"stopped and saved at step {step}")
    return Trained(placement.to_host(best_params), _best(history), history)


def _mean_scores(scores: Iterable[tuple[Total, Total]]) -> tuple[float, float]:
    """The mean accuracy and loss over what `Task.score` gave for each batch."""
    accuracy, loss = np.array(jax.device_get(list(scores)), np.float64).sum(axis=0)
    return float(accuracy[0] / accuracy[1]), float(loss[0] / loss[1])


def _initial_state(task: Task, optimizer: optax.GradientTransformation, seed: int) -> _State:
    params = task.initial_params(jax.random.fold_in(jax.random.key(seed), 0))
    return _State(params, optimizer.init(params), jnp.zeros((), jnp.int32))


def _update(
    task: Task, optimizer: optax.GradientTransformation, seed: int, state: _State, batch: PyTree
) -> tuple[_State, Float[Array, ""]]:
    def mean_loss(params: PyTree) -> Array:
        total = task.loss(params, batch, jax.random.fold_in(jax.random.key(seed), state.step + 1))
        return total.value / total.weight

    loss, gradients = jax.value_and_grad(mean_loss)(state.params)
    updates, optimizer_state = optimizer.update(gradients, state.optimizer, state.params)
    return _State(optax.apply_updates(state.params, updates), optimizer_state, state.step + 1), loss


def _best(history: list[Validation]) -> Validation:
    return max(history, key=lambda validation: (validation.accuracy, -validation.loss))


def _finite(loss: float, step: int) -> float:
    if not math.isfinite(loss):
        raise FastflexError(
            f"the loss is non-finite ({loss}) by step {step}; lower the learning rate"
        )
    return loss
