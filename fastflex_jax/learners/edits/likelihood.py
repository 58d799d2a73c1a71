"""The probability of a turn's result, given a weight for each of its traits.

A turn makes one edit, or a few that have different slots. Its probability is a softmax over all
such sets, of the sum of their scores. The first rows of `candidates` are no edits: they score
making two, three and four.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from fastflex_jax.online.algorithm import Fields

MOST_EDITS, MOST_SLOTS = 4, 64
COUNT_ROWS = MOST_EDITS - 1
# A candidate's role in an answer. From `FIRST_OF_SEVERAL` on, it makes one of the answer's changes.
GIVES_THE_ANSWER, FIRST_OF_SEVERAL = 1, 2
# What an answer is.
SKIPPED, CONFIRMED, REJECTED = range(3)
_ROLES, _COUNTS = np.arange(FIRST_OF_SEVERAL + MOST_EDITS)[:, None], np.arange(2, MOST_EDITS + 1)
_IMPOSSIBLE, _TINY = -1e9, 1e-18
_EARLIER = np.tri(MOST_SLOTS, k=-1, dtype=np.float32)


def scores(weights: Float[Array, " traits"], example: Fields) -> Float[Array, " candidates"]:
    """Sums the weights over each part's traits, and then over each candidate's parts."""
    parts, traits = example["entries"].astype(int).T
    by_part = jax.ops.segment_sum(weights[traits] * example["amounts"], parts, len(parts))
    return by_part[example["candidates"].astype(int)].sum(-1)


def is_edit(example: Fields) -> Bool[Array, " candidates"]:
    return (example["candidates"][:, 0] > 0) & (np.arange(len(example["candidates"])) >= COUNT_ROWS)


def log_total(scores: Array, example: Fields) -> Float[Array, ""]:
    top, weights = _exponentials(scores, example)
    shift, several = _several(scores, weights, top, example)
    return top + shift + jnp.log(weights.sum() * jnp.exp(-shift) + several)


def log_likelihood(scores: Array, example: Fields) -> Float[Array, ""]:
    """Of the answer that `roles` marks, or of any other if that answer was rejected."""
    top, weights = _exponentials(scores, example)
    shift, several = _several(scores, weights, top, example)
    has_role = example["roles"] == _ROLES
    by_role = jnp.where(has_role, weights, 0).sum(1)
    count = (is_made := has_role[FIRST_OF_SEVERAL:].any(1)).sum()
    each = jnp.where(is_made, jnp.log(by_role[FIRST_OF_SEVERAL:] + _TINY) + top, 0)
    extra = jnp.where(count == _COUNTS, scores[:COUNT_ROWS], 0).sum()
    together = jnp.exp(
        jnp.where(count > 1, extra + each.sum() - top - shift, _IMPOSSIBLE).clip(max=9)
    )
    wrong, right, *changes = by_role * jnp.exp(-shift)
    others = wrong + sum(changes) + jnp.maximum(several - together, 0)
    wanted = jnp.where(example["kind"] == REJECTED, others, right + together)
    return jnp.log(wanted + _TINY) - jnp.log(others + right + together + _TINY)


def _exponentials(scores: Array, example: Fields) -> tuple[Array, Array]:
    """The best edit's score, and each edit's weight against that one."""
    masked = jnp.where(is_edit(example), scores, _IMPOSSIBLE)
    top = jax.lax.stop_gradient(masked.max())
    return top, jnp.exp(masked - top)


def _several(scores: Array, weights: Array, top: Array, example: Fields) -> tuple[Array, Array]:
    """The weight of all sets of edits, by elementary symmetric polynomials over the slots.

    A set may outweigh the best edit by far, so this gives a shift and the weight over exp(shift).
    """
    by_slot = jax.ops.segment_sum(weights, example["slots"].astype(int) - 1, MOST_SLOTS)
    ending_here, sums = by_slot, []
    for _ in range(COUNT_ROWS):
        ending_here = by_slot * (_EARLIER @ ending_here)
        sums.append(ending_here.sum())
    totals = jnp.stack(sums)
    logs = jnp.log(totals + _TINY) + top * (_COUNTS - 1) + scores[:COUNT_ROWS]
    logs = jnp.where(totals > _TINY, logs, _IMPOSSIBLE)
    shift = jax.lax.stop_gradient(logs.max().clip(0))
    return shift, jnp.exp(logs - shift).sum()
