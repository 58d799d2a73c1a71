"""The pure functions of Algorithm 1. The k copies are one `vmap`, and their steps one `scan`.

`frozen` weights have no axis of copies: all copies share them, and no update can reach them.
"""

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import optax
from jaxtyping import Array, Float, Int, PyTree, Shaped

from fastflex_jax.online.padding import Shape

OPTIMIZERS: Mapping[str, Callable[[Any], optax.GradientTransformation]] = {
    "adam": optax.adam,
    "sgd": optax.sgd,
}

# Arrays by name, on the host or on a device.
Fields = Mapping[str, Any]
_OnBatch = Callable[[PyTree, Fields], PyTree]


class Objective(Hashable, Protocol):
    """A model and its loss, for one example. It keys compiled programs, so it must be hashable."""

    @property
    def shapes(self) -> Sequence[Shape]:
        """Lengths to pad examples to with zeros, cheapest first. The last doubles if it must.

        Each one costs compile time. If no field varies in length, give `[{}]`.
        """

    def logits(self, frozen: PyTree, adapted: PyTree, inputs: Fields) -> Float[Array, "*outputs"]:
        """Scores whose last axis is classes. At prediction `inputs` has no target in it."""

    def loss(self, logits: Float[Array, "*outputs"], example: Fields) -> Float[Array, ""]: ...


class Rates(NamedTuple):
    """Traced, so that a sweep over them is one compiled program."""

    learning_rate: Any
    l2: Any


class _Training(NamedTuple):
    adapted: PyTree
    optimizer: optax.OptState


def train_copies(
    objective: Objective,
    optimizer: str,
    frozen: PyTree,
    copies: PyTree[Float[Array, "copies ..."]],
    examples: Mapping[str, Shaped[Array, "steps copies ..."]],
    rates: Rates,
    fits: Int[Array, " steps"] | None = None,
) -> PyTree[Float[Array, "copies ..."]]:
    """Each copy takes one gradient step on each of its own examples, with a fresh optimiser.

    Args:
      fits: for each step, the index of one of the objective's shapes that holds its examples. The
        step then skips the padding beyond it. An index past the last shape skips none.
    """
    transform = optax.chain(
        optax.add_decayed_weights(rates.l2), OPTIMIZERS[optimizer](rates.learning_rate)
    )
    gradient = jax.grad(functools.partial(_loss, objective, frozen))

    @jax.vmap
    def update(state: _Training, example: Fields) -> _Training:
        gradients = gradient(state.adapted, example)
        updates, optimizer_state = transform.update(gradients, state.optimizer, state.adapted)
        return _Training(optax.apply_updates(state.adapted, updates), optimizer_state)

    def step(state: _Training, drawn: tuple[Fields, Array | None]) -> tuple[_Training, None]:
        batch, fit = drawn
        if fit is None:
            return update(state, batch), None
        for index, branch in enumerate(_at_each_shape(objective, update)):
            state = _apply_if(fit == index, branch, state, batch)
        return state, None

    start = _Training(copies, jax.vmap(transform.init)(copies))
    return jax.lax.scan(step, start, (examples, fits))[0].adapted


def score_copies(
    objective: Objective,
    frozen: PyTree,
    copies: PyTree,
    examples: Fields,
    fit: Int[Array, ""] | None = None,
) -> Float[Array, "copies examples"]:
    """Every copy's loss on every example. `fit` is as in `train_copies`."""
    over_examples = jax.vmap(functools.partial(_loss, objective, frozen), in_axes=(None, 0))
    score = jax.vmap(over_examples, in_axes=(0, None))
    if fit is None:
        return score(copies, examples)
    return jax.lax.switch(fit, _at_each_shape(objective, score), copies, examples)


def predict_copies(
    objective: Objective, frozen: PyTree, copies: PyTree, inputs: Fields
) -> Float[Array, "copies *outputs"]:
    """Every copy's probabilities for one input."""
    logits = jax.vmap(objective.logits, in_axes=(None, 0, None))(frozen, copies, inputs)
    return jax.nn.softmax(logits)


def _loss(objective: Objective, frozen: PyTree, adapted: PyTree, example: Fields) -> Array:
    return objective.loss(objective.logits(frozen, adapted, example), example)


def _at_each_shape(objective: Objective, function: _OnBatch) -> list[_OnBatch]:
    """`function` on a batch cut down to each of the objective's shapes, and then on all of it."""

    def at(shape: Shape, state: PyTree, batch: Fields) -> PyTree:
        trimmed = {name: batch[name][:, :length] for name, length in shape.items()}
        return function(state, {**batch, **trimmed})

    return [*(functools.partial(at, shape) for shape in objective.shapes), function]


def _apply_if(condition: Array, function: _OnBatch, state: PyTree, batch: Fields) -> PyTree:
    """A loop of one round or none. It updates `state` in place, where `lax.cond` would copy it."""

    def once(count: Array, state: PyTree) -> PyTree:
        # The barrier keeps XLA from hoisting work on the batch out of loops that do not run.
        return function(state, jax.lax.optimization_barrier((count, batch))[1])

    return jax.lax.fori_loop(0, condition.astype("int32"), once, state)
