"""What the k copies of a task do: start, predict, score the buffer and train, each as a `vmap`."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from fastflex_jax.online import descent, padding, replay, selection
from fastflex_jax.online.algorithm import Fields, shapes_of
from fastflex_jax.online.padding import Shape
from fastflex_jax.online.settings import Settings
from fastflex_jax.online.task import Copies, Task
from fastflex_jax.online.weights import merge

_SCORED_AT_ONCE = 16


@dataclasses.dataclass(frozen=True)
class InnerLoop:
    """A task with its settings. Only the rates are data, so a sweep over them compiles once.

    Attributes:
      schedule: replaces `rates.learning_rate`, if it is given.
      cpu_branches: the shapes of `ensemble_for_cpu`, as pairs. Empty on the plain path.
    """

    rates: descent.Rates
    task: Task
    copies: int
    steps: int
    batch_size: int
    optimizer: str | optax.GradientTransformation
    schedule: optax.Schedule | None
    keep_optimizer: bool
    rule: selection.Rule
    cpu_branches: tuple[tuple[tuple[str, int], ...], ...] = ()

    @classmethod
    def of(cls, task: Task, settings: Settings) -> "InnerLoop":
        rate = settings.learning_rate
        schedule = rate if callable(rate) else None
        return cls(
            descent.Rates(None if schedule else 1.0 * rate, 1.0 * settings.l2),
            task,
            *(settings.copies, settings.steps, settings.batch_size, settings.optimizer),
            *(schedule, settings.keep_optimizer, settings.rule),
        )

    def first_copies(self, params: PyTree, key: PRNGKeyArray, session: Fields) -> Copies:
        def start(copy: Any) -> Copies:
            return self.task._start(params, jax.random.fold_in(key, copy))

        if self.task.restart and not isinstance(key, jax.core.Tracer):
            # Outside `jit`, a task's `restart` may be any Python code, such as NumPy's.
            copies = jax.tree.map(lambda *each: jnp.stack(each), *map(start, range(self.copies)))
        else:
            copies = jax.vmap(start)(jnp.arange(self.copies))
        if not session:
            return copies
        # `observe` may add weights, or rows of a table. They are zero until it fills them.
        inputs = {name: jax.ShapeDtypeStruct(f.shape[1:], f.dtype) for name, f in session.items()}
        grown = jax.eval_shape(self.observe, *shapes_of((params, copies)), inputs, key)
        return {path: padding.resize(copies.get(path), like) for path, like in grown.items()}

    def first_optimizer(self, copies: Copies) -> PyTree:
        return jax.vmap(self._transform.init)(copies) if self.keep_optimizer else None

    def observe(self, params: PyTree, copies: Copies, inputs: Fields, key: PRNGKeyArray) -> Copies:
        """The copies, with whatever the task gives to inputs that it meets for the first time."""
        if self.task.observe is None:
            return copies
        keys = jax.random.split(jax.random.fold_in(key, 0), self.copies)
        return jax.vmap(self.task.observe, in_axes=(None, 0, None, 0))(params, copies, inputs, keys)

    def predict(self, params: PyTree, copies: Copies, inputs: Fields) -> Array:
        task = self.task

        def one(adapted: Copies) -> Array:
            if task.decode:
                return task.decode(merge(params, adapted), inputs)
            return task._probabilities(self._logits(params, adapted, inputs))

        return jax.vmap(one)(copies)

    def losses(
        self, params: PyTree, copies: Copies, example: Fields, weights: Float[Array, " copies"]
    ) -> tuple[Float[Array, ""], Float[Array, " copies"]]:
        """The loss of the copies' weighted mixture on an example, and that of each copy."""
        logits = jax.vmap(self._logits, in_axes=(None, 0, None))(params, copies, example)
        mixed = selection.mix_logits(logits, weights, regression=self.task.regression)
        each = jax.vmap(self.task.loss, in_axes=(0, None))(logits, example)
        return self.task.loss(mixed, example), each

    def score(
        self, params: PyTree, copies: Copies, buffer: replay.Buffer
    ) -> Float[Array, "copies scored"]:
        """Losses on the newest examples, aligned to the right. A diverged copy's are infinite."""
        capacity, scored = len(buffer.lengths), self.rule.scored
        count = capacity if scored is None else min(scored, capacity)
        if count == 0:
            return jnp.zeros((self.copies, 0))
        params, copies = jax.lax.stop_gradient((params, copies))
        over_copies = jax.vmap(functools.partial(self._loss, params), in_axes=(0, None))

        def score_rows(shape: Shape, rows: Array) -> Array:
            examples = buffer.take(rows, shape)
            return jax.vmap(over_copies, in_axes=(None, 0))(copies, examples).astype(jnp.float32)

        rows, piece = buffer.size - count + jnp.arange(count), min(count, _SCORED_AT_ONCE)
        if self.cpu_branches:
            losses = self._score_filled_rows(score_rows, buffer, rows, piece)
        else:
            pieces = jnp.resize(rows, (-(-count // piece), piece))
            losses = jax.lax.map(functools.partial(score_rows, {}), pieces)
            losses = losses.reshape(-1, self.copies)[:count]
        return jnp.where(rows >= 0, jnp.where(jnp.isnan(losses), jnp.inf, losses).T, 0)

    def train(
        self, params: PyTree, copies: Copies, optimizer: PyTree, buffer: replay.Buffer, key: Array
    ) -> tuple[Copies, PyTree]:
        """Each copy takes `steps` gradient steps, on examples that the rule does not hold out."""
        if self.steps == 0:
            return copies, optimizer
        draw_key, dropout_key = jax.random.split(key)
        pool, shape = buffer.size - self.rule.held_out, (self.steps, self.copies, self.batch_size)
        size_classes = padding.first_fit(self.task.shapes[:-1], buffer.lengths)
        rows = replay.draw(draw_key, jnp.maximum(pool, 1), size_classes, shape)
        keys = jax.random.split(dropout_key, shape) if self.task.training_logits else None
        draws, loss = (rows, keys), functools.partial(self._loss, params)
        if self.batch_size == 1:
            draws = jax.tree.map(lambda each: each[..., 0], draws)
        else:
            loss = jax.vmap(loss, in_axes=(None, 0, 0))
        start = descent.Training(copies, optimizer or jax.vmap(self._transform.init)(copies))
        end = descent.take_steps(
            lambda adapted, batch: loss(adapted, *batch).mean(),
            self._transform,
            start,
            draws,
            lambda drawn, cut: (buffer.take(drawn[0], cut), drawn[1]),
            self._branches,
            buffer.first_fit(rows, self._branches[:-1]),
        )
        if self.rule.held_out:
            end = jax.tree.map(functools.partial(jnp.where, pool > 0), end, start)
        return end.adapted, end.optimizer if self.keep_optimizer else None

    def _score_filled_rows(
        self, score_rows: Any, buffer: replay.Buffer, rows: Array, piece: int
    ) -> Float[Array, "scored copies"]:
        """Stops at the end of the buffer's examples, and scores those of one size together."""
        count, branches = len(rows), self._branches
        classes = padding.first_fit(branches[:-1], buffer.lengths[rows])
        order = jnp.argsort(jnp.where(rows >= 0, classes, len(branches)))
        places = jnp.resize(order, (-(-count // piece), piece))
        fits = buffer.first_fit(jnp.maximum(rows, 0)[places], branches[:-1])
        at_each_shape = [functools.partial(score_rows, shape) for shape in branches]

        def score_piece(index: Array, losses: Array) -> Array:
            found = jax.lax.switch(fits[index], at_each_shape, rows[places[index]])
            return losses.at[places[index]].set(found)

        pieces = -(-jnp.minimum(buffer.size, count) // piece)
        return jax.lax.fori_loop(0, pieces, score_piece, jnp.zeros((count, self.copies), "float32"))

    def _logits(self, params: PyTree, adapted: Copies, inputs: Fields) -> Array:
        logits = self.task.logits
        if self.cpu_branches:
            logits = getattr(logits, "on_cpu", logits)
        return logits(merge(params, adapted), inputs)

    def _loss(self, params: PyTree, adapted: Copies, example: Fields, key: Any = None) -> Array:
        task = self.task
        if key is None or task.training_logits is None:
            return task.loss(self._logits(params, adapted, example), example)
        return task.loss(task.training_logits(merge(params, adapted), example, key), example)

    @property
    def _branches(self) -> list[Shape]:
        return [dict(shape) for shape in self.cpu_branches] or [{}]

    @property
    def _transform(self) -> optax.GradientTransformationExtraArgs:
        rates = self.rates._replace(learning_rate=self.schedule or self.rates.learning_rate)
        return descent.transform(self.optimizer, rates)


_DATA, *_STATIC = (field.name for field in dataclasses.fields(InnerLoop))
jax.tree_util.register_dataclass(InnerLoop, [_DATA], _STATIC)
