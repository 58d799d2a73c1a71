"""Algorithm 1 of The Fast and the Flexible: k copies of a model train on the examples so far."""

from typing import Any, NamedTuple

import jax
from jax.tree_util import Partial
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from fastflex_jax.online import replay, selection
from fastflex_jax.online.algorithm import Algorithm, Fields
from fastflex_jax.online.inner_loop import InnerLoop
from fastflex_jax.online.settings import Settings
from fastflex_jax.online.task import Copies, TaskSpec


class State(NamedTuple):
    """`optimizer` is None unless the settings keep its state from turn to turn."""

    copies: Copies
    optimizer: PyTree
    buffer: replay.Buffer
    key: PRNGKeyArray


class PredictInfo(NamedTuple):
    """What each copy made of a turn's inputs.

    Attributes:
      weights: each copy's share of the prediction.
      buffer_losses: on the newest examples, oldest first, if the selection rule scores any. Only
        the last `buffer_size` columns hold examples, and the others are zero.
      confidences: the probability that each copy gives its own output, if `decode` reports one.
    """

    probabilities: Float[Array, "copies *outputs"]
    weights: Float[Array, " copies"]
    diverged: Bool[Array, " copies"]
    buffer_losses: Float[Array, "copies scored"]
    buffer_size: Int[Array, ""]
    confidences: Float[Array, " copies"] | None = None


class LearnInfo(NamedTuple):
    """The losses on a turn before training on it: of the prediction, and of each copy."""

    loss: Float[Array, ""]
    copy_losses: Float[Array, " copies"]


def init(loop: InnerLoop, params: PyTree, key: Array, inputs: Fields, answers: Fields) -> State:
    copies = loop.first_copies(params, key, inputs)
    buffer = replay.empty({**inputs, **answers}, loop.task.shapes)
    # Copy n has used `fold_in(key, n)`.
    return State(copies, loop.first_optimizer(copies), buffer, jax.random.fold_in(key, 2**31 - 1))


def predict(loop: InnerLoop, params: PyTree, state: State, inputs: Fields) -> tuple[Array, Any]:
    """Weighs the copies by their losses on earlier turns, and mixes their predictions."""
    losses = loop.score(params, state.copies, state.buffer)
    weights = selection.weigh(loop.rule, losses, state.buffer.size)
    each = loop.predict(params, loop.observe(params, state.copies, inputs, state.key), inputs)
    each, confidences = each if isinstance(each, tuple) else (each, None)
    mixed, weights, diverged = selection.mix(each, weights)
    return mixed, PredictInfo(each, weights, diverged, losses, state.buffer.size, confidences)


def update(loop: InnerLoop, params: PyTree, state: State, inputs: Fields, answer: Fields) -> State:
    """Adds the example to the buffer, and trains each copy on its own draws from the buffer."""
    copies = loop.observe(params, state.copies, inputs, state.key)
    buffer = replay.add(state.buffer, {**inputs, **answer}, loop.task.shapes)
    key = jax.random.fold_in(state.key, buffer.size + buffer.dropped)
    copies, optimizer = loop.train(params, copies, state.optimizer, buffer, key)
    return State(copies, optimizer, buffer, state.key)


def learn(
    loop: InnerLoop, params: PyTree, state: State, inputs: Fields, answer: Fields
) -> tuple[State, LearnInfo]:
    """`update`, and the losses of the prediction that came before it."""
    weights = predict(loop, params, state, inputs)[1].weights
    copies = loop.observe(params, state.copies, inputs, state.key)
    losses = loop.losses(params, copies, {**inputs, **answer}, weights)
    return update(loop, params, state, inputs, answer), LearnInfo(*losses)


def ensemble(task: TaskSpec, settings: Settings | None = None) -> Algorithm:
    """Algorithm 1 for a task. Its randomness comes from `init`'s key, not from `settings.seed`."""
    loop = InnerLoop.of(task, settings or Settings())
    return Algorithm(*(Partial(function, loop) for function in (init, predict, learn)))
