"""Gradient descent for k copies at once. The copies are one `vmap`, and their steps one `scan`."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PyTree

from fastflex_jax.online.padding import Shape


class Rates(NamedTuple):
    """These are traced, so a sweep over them is one compiled program."""

    learning_rate: Any
    l2: Any


class Training(NamedTuple):
    """Both fields have a first axis of copies."""

    adapted: PyTree
    optimizer: optax.OptState


def _adam(learning_rate: Any) -> optax.GradientTransformation:
    """`optax.adam`, rearranged to divide once for each weight and not three times.

    The floor under the square root is far below epsilon. It keeps derivatives through the update
    finite where a gradient is exactly zero, as it is for the embedding of a word not yet heard.
    """
    b1, b2, epsilon, floor = 0.9, 0.999, 1e-8, 1e-24

    def update(gradients: PyTree, state: Any, params: PyTree = None) -> tuple[PyTree, Any]:
        count = state.count + 1
        mu = optax.tree.update_moment(gradients, state.mu, b1, 1)
        nu = optax.tree.update_moment(gradients, state.nu, b2, 2)
        root = jnp.sqrt(1 - b2**count)
        scale, offset = jax.lax.optimization_barrier((root / (1 - b1**count), epsilon * root))
        updates = jax.tree.map(
            lambda m, v: (scale * m / (jnp.sqrt(jnp.where(v < floor, floor, v)) + offset)).astype(
                m.dtype
            ),
            mu,
            nu,
        )
        return updates, optax.ScaleByAdamState(count, mu, nu)

    scaling = optax.GradientTransformation(optax.scale_by_adam().init, update)
    return optax.chain(scaling, optax.scale_by_learning_rate(learning_rate))


OPTIMIZERS: Mapping[str, Callable[[Any], optax.GradientTransformation]] = {
    "adam": _adam,
    "sgd": optax.sgd,
}


def transform(
    optimizer: str | optax.GradientTransformation, rates: Rates
) -> optax.GradientTransformationExtraArgs:
    """L2 and then the optimiser. One that is not given by name brings its own learning rate."""
    if isinstance(optimizer, str):
        optimizer = OPTIMIZERS[optimizer](rates.learning_rate)
    return optax.chain(optax.add_decayed_weights(rates.l2), optimizer)


def take_steps(
    loss: Callable[[PyTree, PyTree], Float[Array, ""]],
    optimizer: optax.GradientTransformationExtraArgs,
    start: Training,
    draws: PyTree[Array],
    fetch: Callable[[PyTree, Shape], PyTree],
    branches: Sequence[Shape] = ({},),
    fits: Int[Array, " steps"] | None = None,
) -> Training:
    """Takes a step for each row of `draws`, whose first two axes are steps and copies.

    Args:
      loss: of one copy's weights on its batch.
      fetch: turns a step's draws into the copies' batches, with their padding cut down to a shape.
      branches, fits: step n runs at shape `branches[fits[n]]`. With one branch, `fits` is unused
        and every loop has a fixed length.
    """

    @jax.vmap
    def update(state: Training, batch: PyTree) -> Training:
        def loss_of(adapted: PyTree) -> Array:
            return loss(adapted, batch)

        value, gradient = jax.value_and_grad(loss_of)(state.adapted)
        # Line searches and the like ask for these. XLA drops whatever goes unused.
        extra = {"value": value, "grad": gradient, "value_fn": loss_of}
        updates, moments = optimizer.update(gradient, state.optimizer, state.adapted, **extra)
        return Training(optax.apply_updates(state.adapted, updates), moments)

    def update_at(shape: Shape, drawn: PyTree, count: Array, state: Training) -> Training:
        # The barrier keeps XLA from hoisting work on the batch out of loops that do not run.
        return update(state, fetch(jax.lax.optimization_barrier((count, drawn))[1], shape))

    def step(state: Training, row: tuple[PyTree, Any]) -> tuple[Training, None]:
        drawn, fit = row
        if len(branches) == 1:
            return update(state, fetch(drawn, branches[0])), None
        # A loop of one round or none updates the state in place, where `lax.switch` would copy it.
        for index, shape in enumerate(branches):
            once = functools.partial(update_at, shape, drawn)
            state = jax.lax.fori_loop(0, (fit == index).astype("int32"), once, state)
        return state, None

    return jax.lax.scan(step, start, (draws, fits))[0]
