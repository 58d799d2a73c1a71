"""Rules that turn k copies into one prediction."""

import dataclasses
from collections.abc import Callable

import numpy as np
from jaxtyping import Float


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


def _lowest_loss(losses: np.ndarray) -> np.ndarray:
    return np.eye(len(losses))[losses.sum(axis=1).argmin()]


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


def mix(
    probabilities: Float[np.ndarray, "copies *outputs"], weights: Float[np.ndarray, " copies"]
) -> Float[np.ndarray, "*outputs"] | None:
    """The weighted mean over the copies that have not diverged, or None if there are none."""
    usable = np.isfinite(probabilities).reshape(len(weights), -1).all(axis=1) & (weights > 0)
    if not usable.any():
        return None
    return np.average(probabilities[usable], axis=0, weights=weights[usable])
