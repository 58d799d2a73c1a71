"""The head for states that keep their cells: it gives each cell a label."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float, Int, PRNGKeyArray

from fastflex_jax.learners.in_context.encoder import Features
from fastflex_jax.learners.in_context.layers import Attention, Mlp
from fastflex_jax.models.folders import Params
from fastflex_jax.models.layers import rms_norm
from fastflex_jax.online.algorithm import Fields

BEAM = 16


class Labeller(nn.Module):
    """Scores each cell's labels, given the labels of the cells to its left."""

    classes: int

    @nn.compact
    def __call__(
        self, cells: Float[Array, "rows cells width"], labels: Int[Array, "rows cells"]
    ) -> Float[Array, "rows cells classes"]:
        width = cells.shape[-1]
        cells, label = rms_norm(cells), jax.nn.one_hot(labels - 1, self.classes)
        decided = Mlp(width, name="decided")(jnp.concatenate([cells, 4 * label], -1))
        previous = jnp.pad(label, [(0, 0), (1, 0), (0, 0)])[:, :-1]
        before = np.tri(labels.shape[1], k=-1, dtype=bool)
        used = jnp.minimum(before @ label, 2)
        hidden = cells + nn.Dense(width, name="labels")(2 * jnp.concatenate([previous, used], -1))
        hidden += Attention(name="attention")(hidden, decided, before)
        for number in range(2):
            hidden += Mlp(width, name=f"mlp_{number}")(rms_norm(hidden))
        return nn.Dense(self.classes, name="output")(rms_norm(hidden))


@dataclasses.dataclass(frozen=True)
class LabelHead:
    """A `Head` whose weights are `params["labeller"]`."""

    classes: int

    def initial_params(self, key: PRNGKeyArray, features: Features, reader: Params) -> Params:
        labels = jnp.ones(features.cells.shape[:2], jnp.int32)
        labeller = Labeller(self.classes).init(key, features.cells, labels)["params"]
        return {**reader, "labeller": labeller}

    def prepare(
        self, params: Params, features: Features, inputs: Fields, key: PRNGKeyArray | None = None
    ) -> Float[Array, "turns cells width"]:
        return features.cells

    def score(self, params: Params, cells: Array, turns: Fields) -> tuple[Array, Array]:
        logits = self.logits(params, cells, labels := turns["labels"])
        is_right = ((logits.argmax(-1) + 1 == labels) | (labels == 0)).all(-1)
        return label_loss(logits, labels), is_right

    def search(self, params: Params, cells: Array, inputs: Fields) -> tuple[Array, Array]:
        return self.beam_search(params, cells[0], (inputs["cells"][0, :, 0] > 0).sum())

    def logits(self, params: Params, cells: Array, labels: Array) -> Any:
        return Labeller(self.classes).apply({"params": params["labeller"]}, cells, labels)

    def beam_search(
        self, params: Params, cells: Float[Array, "cells width"], count: Int[Array, ""]
    ) -> tuple[Float[Array, " beam"], Int[Array, "beam cells"]]:
        """From left to right, over the first `count` cells."""
        rows, classes = jnp.broadcast_to(cells, (BEAM, *cells.shape)), self.classes

        def extend(cell: Array, beam: tuple[Array, Array]) -> tuple[Array, Array]:
            scores, labels = beam
            steps = jax.nn.log_softmax(self.logits(params, rows, labels)[:, cell])
            scores, best = jax.lax.top_k((scores[:, None] + steps).reshape(-1), BEAM)
            longer = scores, labels[best // classes].at[:, cell].set(best % classes + 1)
            return jax.tree.map(functools.partial(jnp.where, cell < count), longer, beam)

        start = jnp.full(BEAM, -jnp.inf).at[0].set(0), jnp.zeros((BEAM, len(cells)), jnp.int32)
        scores, labels = jax.lax.fori_loop(0, len(cells), extend, start)
        return jnp.exp(scores), labels


def label_loss(logits: Array, labels: Int[Array, "*batch cells"]) -> Float[Array, "*batch"]:
    """Minus the log probability of a whole labelling."""
    wanted = jax.nn.one_hot(labels - 1, logits.shape[-1])
    return -(wanted * jax.nn.log_softmax(logits)).sum((-2, -1))
