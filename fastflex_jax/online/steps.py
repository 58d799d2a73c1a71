"""The pure functions of Algorithm 1. The k copies are one `vmap`, and their steps one `scan`.

`frozen` weights have no axis of copies: all copies share them, and no update can reach them.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import optax
from jaxtyping import Array, Float, PyTree, Shaped

OPTIMIZERS: Mapping[str, Callable[[Any], optax.GradientTransformation]] = {
    "adam": optax.adam,
    "sgd": optax.sgd,
}

# Arrays by name, on the host or on a device.
Fields = Mapping[str, Any]


class Objective(Protocol):
    """A model and its loss, for one example. It keys compiled programs, so it must be hashable."""

    @property
    def buckets(self) -> Mapping[str, Sequence[int]]:
        """For each field whose first axis varies, the lengths to pad it to with zeros."""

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
    examples: Mapping[str, Shaped[Array, "copies steps ..."]],
    rates: Rates,
) -> PyTree[Float[Array, "copies ..."]]:
    """Each copy takes one gradient step on each of its own examples, with a fresh optimiser."""
    transform = optax.chain(
        optax.add_decayed_weights(rates.l2), OPTIMIZERS[optimizer](rates.learning_rate)
    )
    gradient = jax.grad(functools.partial(_loss, objective, frozen))

    def step(state: _Training, example: Fields) -> tuple[_Training, None]:
        gradients = gradient(state.adapted, example)
        updates, optimizer_state = transform.update(gradients, state.optimizer, state.adapted)
        return _Training(optax.apply_updates(state.adapted, updates), optimizer_state), None

    def train(adapted: PyTree, examples: Fields) -> PyTree:
        return jax.lax.scan(step, _Training(adapted, transform.init(adapted)), examples)[0].adapted

    return jax.vmap(train)(copies, examples)


def score_copies(
    objective: Objective, frozen: PyTree, copies: PyTree, examples: Fields
) -> Float[Array, "copies examples"]:
    """Every copy's loss on every example."""
    over_examples = jax.vmap(functools.partial(_loss, objective, frozen), in_axes=(None, 0))
    return jax.vmap(over_examples, in_axes=(0, None))(copies, examples)


def predict_copies(
    objective: Objective, frozen: PyTree, copies: PyTree, inputs: Fields
) -> Float[Array, "copies *outputs"]:
    """Every copy's probabilities for one input."""
    logits = jax.vmap(objective.logits, in_axes=(None, 0, None))(frozen, copies, inputs)
    return jax.nn.softmax(logits)


def _loss(objective: Objective, frozen: PyTree, adapted: PyTree, example: Fields) -> Array:
    return objective.loss(objective.logits(frozen, adapted, example), example)
