"""The gate, which shares a turn's probability between the head and the proposed earlier edits."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Float, Int

from fastflex_jax.learners.in_context.encoder import Features
from fastflex_jax.learners.in_context.layers import count_features, shrunk_mean
from fastflex_jax.models.layers import rms_norm
from fastflex_jax.online.algorithm import Fields

_WIDTH = 64
_MASKED = -1e9
# A new gate leaves nearly all to the head, which may already be trained.
_FIRST_SCORE = -3.0


class Weighed(NamedTuple):
    """
    Attributes:
      log_weights: of the head, and then of each proposal.
      effects: logits of whether each cell will be removed, and have tokens put after it.
    """

    log_weights: Float[Array, "turns choices"]
    effects: Float[Array, "turns cells 2"]


class Gate(nn.Module):
    """It weighs each proposal's record, whether it changes the expected cells, and the head's."""

    @nn.compact
    def __call__(
        self,
        features: Features,
        inputs: Fields,
        earlier_losses: Float[Array, " earlier"],
        ages: Int[Array, "turns earlier"],
    ) -> Weighed:
        effects = nn.Dense(2, name="effects")(rms_norm(features.cells)) - 2
        is_cell = inputs["cells"][..., 0] > 0
        fit = -effect_loss(effects[:, :, None], inputs["proposed_effects"], is_cell[..., None])
        fit = jax.lax.stop_gradient(fit)
        proposals = jnp.concatenate(
            [inputs["proposals"], jnp.stack([jnp.exp(fit / 2), fit.clip(-15) / 5], -1)], -1
        )
        is_proposal = inputs["proposals"][..., 0] > 0

        # How well the head has done in this session: lately, in general, and on similar turns.
        chances = jnp.exp(-earlier_losses[:, None] * jnp.array([1, 0.25]))
        recent = [(ages > 0) * rate ** (ages - 1.0).clip(0) for rate in (0.7, 0.97)]
        record = [
            part
            for weights in (*recent, features.similarity**4)
            for part in (2 * shrunk_mean(weights, chances), count_features(weights.sum(-1)))
        ]
        turn = jnp.concatenate([0.3 * rms_norm(features.turn), *record], -1)

        hidden = nn.Dense(_WIDTH, name="proposal")(2 * proposals)
        hidden = nn.relu(hidden + nn.Dense(_WIDTH, name="turn")(turn)[:, None])
        rivals = nn.Dense(_WIDTH, name="rivals")((hidden * is_proposal[..., None]).max(1))
        hidden = nn.relu(nn.Dense(_WIDTH, name="hidden")(hidden) + rivals[:, None])
        scores = (
            3
            * nn.Dense(1, kernel_init=nn.initializers.zeros, name="proposal_score")(hidden)[..., 0]
        )
        scores = jnp.where(is_proposal, scores + _FIRST_SCORE, _MASKED)
        return Weighed(jax.nn.log_softmax(jnp.pad(scores, [(0, 0), (1, 0)])), effects)


def effect_loss(logits: Array, effects: Array, is_cell: Array) -> Array:
    """Minus the log probability of the effects on all cells, which are the second axis."""
    return (nn.softplus(jnp.where(effects, -logits, logits)).sum(-1) * is_cell).sum(1)
