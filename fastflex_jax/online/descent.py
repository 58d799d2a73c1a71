"""The optimisers of the inner loop, and one gradient step."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PyTree


class Rates(NamedTuple):
    """These are traced, so a sweep over them is one compiled program."""

    learning_rate: Any
    l2: Any


class Descent(NamedTuple):
    """Adapted weights with their optimiser's state."""

    adapted: PyTree
    optimizer: optax.OptState


def _root(x: Array) -> Array:
    """The floor is far below Adam's epsilon, and keeps every derivative finite at zero."""
    return jnp.sqrt(jnp.where(x < 1e-24, 1e-24, x))


def _adam(learning_rate: Any) -> optax.GradientTransformation:
    """`optax.adam`, rearranged to divide once for each weight and not three times.

    Where a weight's gradients are zero, or mere rounding error, Adam's step jumps from one sign to
    the other, with a slope of 1 / epsilon. Differentiating through it treats that step as a
    constant, so a turn that is already fitted does not blow up the gradient of a session.
    """
    b1, b2, epsilon = 0.9, 0.999, 1e-8

    def update(gradients: PyTree, state: Any, params: PyTree = None) -> tuple[PyTree, Any]:
        count = state.count + 1
        mu = optax.tree.update_moment(gradients, state.mu, b1, 1)
        nu = optax.tree.update_moment(gradients, state.nu, b2, 2)
        root = jnp.sqrt(1 - b2**count)
        scale, offset = jax.lax.optimization_barrier((root / (1 - b1**count), epsilon * root))

        def step(m: Array, v: Array) -> Array:
            rounding = max(8 * float(jnp.finfo(jnp.result_type(v, "float32")).eps), 1e-12)
            is_noise = v < (rounding * root) ** 2
            m, v = (jnp.where(is_noise, jax.lax.stop_gradient(x), x) for x in (m, v))
            return (scale * m / (_root(v) + offset)).astype(m.dtype)

        updates = jax.tree.map(step, mu, nu)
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


def take_step(
    loss: Callable[[PyTree], Float[Array, ""]],
    optimizer: optax.GradientTransformationExtraArgs,
    state: Descent,
) -> Descent:
    """One gradient step of one copy."""
    value, gradient = jax.value_and_grad(loss)(state.adapted)
    # Line searches and the like ask for these. XLA drops whatever goes unused.
    extra = {"value": value, "grad": gradient, "value_fn": loss}
    updates, moments = optimizer.update(gradient, state.optimizer, state.adapted, **extra)
    return Descent(optax.apply_updates(state.adapted, updates), moments)
