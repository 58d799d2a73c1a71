"""The supervised loop. It knows no model and no task."""

import contextlib
import dataclasses
import math
import threading
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import PyTree

from fastflex_jax.errors import FastflexError, StoppedError, require_range
from fastflex_jax.system import compilation, hosts
from fastflex_jax.training.mesh import Placement
from fastflex_jax.training.pools import Pools
from fastflex_jax.training.steps import Losses, Stepper, Total

# The host waits for the devices only this often, to check the loss and the request to stop.
_STEPS_BETWEEN_CHECKS = 10


class Problem(Losses, Protocol):
    """An objective with its data. `score` is pure too."""

    def score(self, params: PyTree, batch: PyTree) -> tuple[Total, Total]:
        """The accuracy and the loss, without dropout."""

    @property
    def training_batch(self) -> Callable[[int], PyTree[np.ndarray]] | Pools:
        """A pure function of the step, or `Pools` if a batch is costly to make."""

    def validation_batches(self) -> Iterable[PyTree[np.ndarray]]: ...


@dataclasses.dataclass(frozen=True)
class Schedule:
    """With `micro_batches`, a step's gradient is summed over that many parts, one at a time."""

    steps: int
    validate_every: int
    seed: int = 0
    min_sharded_size: int = 2**18
    micro_batches: int = 1

    def __post_init__(self) -> None:
        require_range("steps", self.steps, 1, 10**9)
        require_range("validate_every", self.validate_every, 1, 10**9)
        require_range("seed", self.seed, 0, 2**32 - 1)
        require_range("micro_batches", self.micro_batches, 1, 2**20)


class Validation(NamedTuple):
    step: int
    accuracy: float
    loss: float

    def merit(self) -> tuple[float, float]:
        """Higher is better. The loss breaks ties."""
        return self.accuracy, -self.loss


class Trained(NamedTuple):
    """`validated` counts the examples that each validation scored."""

    params: PyTree[np.ndarray]
    best: Validation
    history: list[Validation]
    validated: int = 0


class Hooks(NamedTuple):
    """
    Attributes:
      stop: once it is set on any host, the run saves a checkpoint and raises `StoppedError`.
      on_progress: called every few steps with their `step` and mean `loss`, and after a validation
        with `validation_accuracy` and `validation_loss` too.
      on_best: called with the weights whenever they do better on validation than any before.
      workers: the processes that make costly batches, if not the default. They change no result.
    """

    stop: threading.Event | None = None
    on_progress: Callable[[dict[str, float]], object] | None = None
    on_best: Callable[[PyTree[np.ndarray]], object] | None = None
    workers: int | None = None


NO_HOOKS = Hooks()


def train(
    task: Problem,
    optimizer: optax.GradientTransformation,
    schedule: Schedule,
    checkpoint_folder: Path,
    hooks: Hooks = NO_HOOKS,
    params: PyTree[np.ndarray] | None = None,
    patience: int | None = None,
    by_loss: bool = False,
    kind: compilation.Kind = "training",
    may_keep_start: bool = True,
) -> Trained:
    """Trains, or resumes from `checkpoint_folder`, and returns the best weights on validation.

    Args:
      params: weights to start from, in place of random ones. They are validated as step 0.
      patience: stop early, once this many validations in a row have not beaten the best.
      may_keep_start: the given `params` compete with the trained ones on validation.
      by_loss: the best has the lowest loss, which on few examples is steadier than accuracy.
    """
    # Orbax is slow to import, and a live learner has no use for it.
    from fastflex_jax.training.checkpoints import Checkpoints

    placement = Placement.over_all_devices(schedule.min_sharded_size)
    stepper = Stepper(task, optimizer, placement, schedule.seed, schedule.micro_batches, kind)
    options = compilation.options(kind)
    score = jax.jit(task.score, out_shardings=placement.replicated, compiler_options=options)
    copy = jax.jit(lambda tree: jax.tree.map(jnp.copy, tree))  # The next step overwrites a state.

    validated = 0

    def validate(params: PyTree, step: int) -> Validation:
        nonlocal validated
        batches = map(placement.put_batch, task.validation_batches())
        accuracy, loss, validated = _mean_scores(score(params, batch) for batch in batches)
        return Validation(step, accuracy, _finite(loss, step))

    def best(history: list[Validation]) -> Validation:
        return max(history, key=lambda each: each.merit()[by_loss:])

    with contextlib.ExitStack() as stack:
        checkpoints = stack.enter_context(contextlib.closing(Checkpoints(checkpoint_folder)))
        if restored := checkpoints.restore(
            {"state": stepper.shapes, "best": stepper.shapes.params}
        ):
            state, best_params = restored[0]["state"], restored[0]["best"]
            history = [Validation(*row) for row in restored[1]["history"]]
            # An earlier release may have scored other rows, so its scores would be no fair rivals.
            again = validate(best_params, best(history).step) if history else None
            if again and not math.isclose(again.loss, best(history).loss, rel_tol=0.01):
                history = [again]
        else:
            state = stepper.start(params)
            best_params = copy(state.params)
            history = [] if params is None or not may_keep_start else [validate(state.params, 0)]
        losses, steps = [], range(int(state.step), schedule.steps)
        if isinstance(source := task.training_batch, Pools):
            own = placement.own_rows(source.batch_size, schedule.micro_batches)
            batches = source.batches(steps, own, hooks.workers)
        else:
            batches = (source(step) for step in steps)
        stack.callback(batches.close)
        for step in range(steps.start + 1, steps.stop + 1):
            if patience and history[:-patience] and best(history) in history[:-patience]:
                break
            state, loss = stepper.update(state, stepper.put_batch(next(batches)))
            losses.append(loss)
            validating = step % schedule.validate_every == 0 or step == schedule.steps
            if not validating and step % _STEPS_BETWEEN_CHECKS:
                continue
            metrics = {"step": step, "loss": _finite(float(np.mean(jax.device_get(losses))), step)}
            losses.clear()
            if validating:
                history.append(latest := validate(state.params, step))
                metrics |= {"validation_accuracy": latest.accuracy, "validation_loss": latest.loss}
                if best(history).step == step:
                    best_params = copy(state.params)
                    if hooks.on_best:
                        hooks.on_best(placement.to_host(best_params))
            stopping = hosts.any_host(hooks.stop is not None and hooks.stop.is_set())
            if hooks.on_progress:
                hooks.on_progress(metrics)
            if validating or stopping:
                checkpoints.save(step, {"state": state, "best": best_params}, {"history": history})
            if stopping:
                raise StoppedError(f"stopped and saved at step {step}")
    return Trained(placement.to_host(best_params), best(history), history, validated)


def _mean_scores(scores: Iterable[tuple[Total, Total]]) -> tuple[float, float, int]:
    """The mean accuracy and loss, and the count of examples, from each batch's `Problem.score`."""
    accuracy, loss = np.array(jax.device_get(list(scores)), np.float64).sum(axis=0)
    return float(accuracy[0] / accuracy[1]), float(loss[0] / loss[1]), int(accuracy[1])


def _finite(loss: float, step: int) -> float:
    if not math.isfinite(loss):
        raise FastflexError(
            f"the loss is non-finite ({loss}) by step {step}; lower the learning rate"
        )
    return loss
