"""The inner loop as the engine runs it, which skips most padding."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from fastflex_jax.online import bucketing, descent, inner_loop, padding, replay
from fastflex_jax.online.inner_loop import InnerLoop, TaskObjective
from fastflex_jax.online.padding import Shape


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class BucketedLoop(InnerLoop):
    """Each step runs at the first of the task's shapes that holds its examples.

    The count of steps is data too, so every count shares one program. The price is that this loop
    cannot be differentiated.
    """

    steps: Any = dataclasses.field(metadata={"static": False})

    def objective(self, shapes: Sequence[Shape] = (), is_batched: bool = False) -> TaskObjective:
        faster = self.task.logits_on_cpu if jax.default_backend() == "cpu" else None
        return TaskObjective(self.task, faster or self.task.logits, shapes, is_batched)

    def take_steps(
        self, params: PyTree, start: descent.Descent, buffer: replay.Buffer, key: PRNGKeyArray
    ) -> descent.Descent:
        def take_block(block: Array, state: descent.Descent) -> descent.Descent:
            draws, fits = self.plan_block(buffer, key, block)
            return self.descend(params, state, draws, self.shorter_shapes(buffer), fits)

        blocks = bucketing.max_over_lanes(-(-self.steps // replay.BLOCK))
        return jax.lax.fori_loop(0, blocks, take_block, start)

    def plan_block(
        self, buffer: replay.Buffer, key: PRNGKeyArray, block: Array
    ) -> tuple[replay.Draws, Array]:
        """A block's draws, and the shape of each of its steps. Steps that are not taken have -1."""
        rows, keys = self.draw(buffer, key, block)
        is_taken = block * replay.BLOCK + jnp.arange(replay.BLOCK) < self.steps
        is_taken &= buffer.size > self.rule.held_out
        fits = buffer.first_fit(rows, self.shorter_shapes(buffer))
        return replay.Draws(buffer.examples, rows, keys), jnp.where(is_taken, fits, -1)

    def score_in_pieces(
        self, score_rows: Callable[[Shape, Array], Array], buffer: replay.Buffer, rows: Array
    ) -> Float[Array, "scored copies"]:
        """Scores examples of one size together, and stops at the end of the buffer's examples."""
        shapes = self.shorter_shapes(buffer)[1::2]  # Scoring is a small part of a turn.
        size_classes = padding.first_fit(shapes, buffer.lengths[rows])
        order = jnp.argsort(jnp.where(rows >= 0, size_classes, len(shapes) + 1))
        pieces = rows[inner_loop.in_pieces(order)]
        fits = jnp.where(pieces[:, 0] >= 0, buffer.first_fit(pieces.clip(0), shapes), -1)

        def score_piece(shape: Shape, number: Array, losses: Array) -> Array:
            is_this = jnp.arange(len(pieces))[:, None, None] == number
            return jnp.where(is_this, score_rows(shape, pieces[number]), losses)

        losses = jnp.zeros((*pieces.shape, self.copies), jnp.float32)
        losses = bucketing.loop(score_piece, [*shapes, {}], fits, losses)
        return losses.reshape(-1, self.copies)[jnp.argsort(order)]

    def shorter_shapes(self, buffer: replay.Buffer) -> list[Shape]:
        """The task's shapes that lie within the buffer's own padding."""
        whole = {name: buffer.examples[name].shape[1] for name in self.task.shapes[0]}
        shapes = ({name: shape[name] for name in whole} for shape in self.task.shapes)
        return [shape for shape in shapes if shape != whole and padding.holds(whole, shape)]
