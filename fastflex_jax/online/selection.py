"""Rules that turn k copies into one prediction."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from fastflex_jax.errors import InputError


@dataclasses.dataclass(frozen=True)
class Rule:
    """How much each copy's probabilities count.

    Attributes:
      weigh: maps each copy's loss on the scored examples to weights. A copy that has diverged has
        infinite losses. Before the first example there are no losses.
      scored: how many of the newest examples are scored. None means all.
      held_out: how many of the newest examples are kept from training.
    """

    name: str
    weigh: Callable[[Float[np.ndarray, "copies examples"]], Float[np.ndarray, " copies"]]
    scored: int | None = None
    held_out: int = 0


# These two also work on the device, where turns that have not happened have losses of zero.
def _lowest_loss(losses: np.ndarray) -> np.ndarray:
    return 1.0 * (losses.sum(axis=1).argmin() == np.arange(len(losses)))


def _equally(losses: np.ndarray) -> np.ndarray:
    return np.ones(len(losses))


RULES = {
    rule.name: rule
    for rule in (
        Rule("greedy", _lowest_loss),
        Rule("one_out", _lowest_loss, scored=1, held_out=1),
        Rule("vote", _equally, scored=0),
    )
}


def runs_on_device(rule: Rule) -> bool:
    return rule.weigh in (_lowest_loss, _equally)


def deferred(rule: Rule) -> Rule:
    """A rule that scores and trains as `rule` does, so that the host can apply that afterwards."""
    return rule if runs_on_device(rule) else dataclasses.replace(rule, name="", weigh=_equally)


def unscored(rule: Rule) -> Rule:
    """A rule that only trains as `rule` does."""
    return dataclasses.replace(RULES["vote"], held_out=rule.held_out)


def weigh(
    rule: Rule, losses: Float[Array, "copies scored"], turns: Int[Array, ""]
) -> Float[Array, " copies"]:
    """Applies a rule inside a JAX program. A user's NumPy rule is called back on the host."""
    if runs_on_device(rule):
        return jnp.asarray(rule.weigh(losses), jnp.float32)  # type: ignore[arg-type]
    result = jax.ShapeDtypeStruct(losses.shape[:1], jnp.float32)
    on_host = functools.partial(weigh_on_host, rule)
    return jax.pure_callback(on_host, result, losses, turns, vmap_method="sequential")


def weigh_on_host(rule: Rule, losses: Any, turns: Any) -> Float[np.ndarray, " copies"]:
    """The last `turns` columns of `losses` are real."""
    real = np.array(losses, float)[:, max(losses.shape[1] - int(turns), 0) :]
    weights = np.asarray(rule.weigh(real), float)
    if weights.shape != (len(losses),):
        raise InputError(
            f"the rule {rule.name!r} must give one weight for each of the {len(losses)} copies, "
            f"not an array of shape {weights.shape}"
        )
    largest = weights.max(where=weights > 0, initial=0)  # So that tiny weights survive in float32.
    return (weights / (largest or 1)).astype(np.float32)


def mix(
    outputs: Float[Any, "copies *outputs"], weights: Float[Any, " copies"]
) -> tuple[Float[Any, "*outputs"], Float[Any, " copies"], Bool[Any, " copies"]]:
    """The weighted mean of the copies' outputs, each copy's share in it, and which have diverged.

    Diverged copies are passed over, and the mean is NaN if none is left. Integer outputs, such as
    decoded tokens, cannot be averaged, so the one with the most weight behind it wins. It takes
    NumPy or JAX arrays.
    """
    xp = outputs.__array_namespace__()
    flat = outputs.reshape(len(weights), -1)
    diverged = ~xp.isfinite(flat).all(axis=1)
    weights = xp.where(~diverged & (weights > 0), weights, 0)
    total = weights.sum()
    shares = weights / xp.where(total > 0, total, 1)
    if not jnp.issubdtype(outputs.dtype, jnp.floating):
        support = ((flat[:, None] == flat).all(axis=-1) * shares).sum(axis=1)
        return outputs[support.argmax()], shares, diverged
    mean = (shares[:, None] * xp.where(diverged[:, None], 0, flat)).sum(axis=0)
    return xp.where(total > 0, mean, xp.nan).reshape(outputs.shape[1:]), shares, diverged


def mix_logits(
    logits: Float[Array, "copies *outputs"], shares: Float[Array, " copies"], *, regression: bool
) -> Float[Array, "*outputs"]:
    """Scores whose softmax is the mixture's. If one copy has all the weight, they are its own."""
    if regression:
        return mix(logits, shares)[0]
    shares = shares.reshape(-1, *[1] * (logits.ndim - 1))
    logits = jnp.where(shares > 0, logits, 0).astype(jnp.result_type(logits, shares))
    normalizers = jax.nn.logsumexp(logits, axis=-1, keepdims=True)
    mixture = jax.nn.logsumexp(logits - normalizers + jnp.log(shares), axis=0)
    return mixture + (shares * normalizers).sum(axis=0)
