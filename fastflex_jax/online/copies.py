"""Training, scoring and predicting with k copies. The copies are one `vmap`.

`frozen` weights have no axis of copies: all copies share them, and no update can reach them.
"""

import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Protocol

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PyTree, Shaped

from fastflex_jax.online import bucketing, descent, replay
from fastflex_jax.online.algorithm import Fields
from fastflex_jax.online.padding import Shape


class Objective(Hashable, Protocol):
    """A model and its loss, for one example. It keys compiled programs, so it must be hashable."""

    @property
    def shapes(self) -> Sequence[Shape]:
        """Lengths that examples may be cut down to, cheapest first. `[{}]` if none varies."""

    def logits(self, frozen: PyTree, adapted: PyTree, inputs: Fields) -> Float[Array, "*outputs"]:
        """Scores whose last axis is classes. At prediction `inputs` has no target in it."""

    def loss(self, logits: Float[Array, "*outputs"], example: Fields) -> Float[Array, ""]: ...


def train_copies(
    objective: Objective,
    optimizer: str | optax.GradientTransformation,
    frozen: PyTree,
    copies: PyTree[Float[Array, "copies ..."]],
    examples: Mapping[str, Shaped[Array, "steps copies ..."]] | replay.Draws,
    rates: descent.Rates,
    fits: Int[Array, " steps"] | None = None,
) -> PyTree[Float[Array, "copies ..."]]:
    """Each copy takes one gradient step on each of its own examples.

    Args:
      copies: weights, which get a fresh optimiser. A `descent.Descent` brings its optimiser's
        state, and the result is then a `Descent` too.
      fits: for each step, the index of one of the objective's shapes that holds its examples. The
        step then skips the padding beyond it. An index past the last shape skips none, and a
        negative one ends training. With `fits`, the result cannot be differentiated.
    """
    transform = descent.transform(optimizer, rates)
    resumes = isinstance(copies, descent.Descent)
    start = copies if resumes else descent.Descent(copies, jax.vmap(transform.init)(copies))
    draws = examples if isinstance(examples, replay.Draws) else replay.Draws.in_order(examples)

    @jax.vmap
    def update(state: descent.Descent, example: Fields) -> descent.Descent:
        loss = functools.partial(_loss, objective, frozen, example=example)
        return descent.take_step(loss, transform, state)

    def step(shape: Shape, number: Array, state: descent.Descent) -> descent.Descent:
        return update(state, draws.at(number, shape))

    if fits is None:
        # Differentiation keeps only the weights between steps, and computes each step again.
        again = jax.checkpoint(functools.partial(step, {}), prevent_cse=False)
        end = jax.lax.fori_loop(0, len(draws.rows), again, start)
    else:
        end = bucketing.loop(step, [*objective.shapes, {}], jnp.asarray(fits), start)
    return end if resumes else end.adapted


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
