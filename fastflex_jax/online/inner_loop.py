"""What the k copies of a task do with a replay buffer: start, predict, score and train."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from fastflex_jax.errors import InputError
from fastflex_jax.online import descent, padding, replay, selection
from fastflex_jax.online.algorithm import Fields, shapes_of
from fastflex_jax.online.copies import predict_copies, score_copies, train_copies
from fastflex_jax.online.padding import Shape
from fastflex_jax.online.settings import Settings
from fastflex_jax.online.task import Copies, TaskSpec
from fastflex_jax.online.weights import merge

SCORED_AT_ONCE = 16


@dataclasses.dataclass(frozen=True, eq=False)
class TaskObjective:
    """A task as an `Objective`. If `is_batched`, an example has a first axis to average over."""

    task: TaskSpec
    apply: Callable[[PyTree, Fields], Array]
    shapes: Sequence[Shape] = ()
    is_batched: bool = False

    def logits(self, frozen: PyTree, adapted: Copies, inputs: Fields) -> Array:
        params = merge(frozen, adapted)

        def one(inputs: Fields) -> Array:
            inputs, with_dropout = dict(inputs), self.task.training_logits
            if (key := inputs.pop(replay.DROPOUT_KEY, None)) is not None and with_dropout:
                return with_dropout(params, inputs, key)
            return self.apply(params, inputs)

        return (jax.vmap(one) if self.is_batched else one)(inputs)

    def loss(self, logits: Array, example: Fields) -> Float[Array, ""]:
        example = {name: field for name, field in example.items() if name != replay.DROPOUT_KEY}
        loss = jax.vmap(self.task.loss) if self.is_batched else self.task.loss
        return jnp.mean(loss(logits, example))


def _static() -> Any:
    return dataclasses.field(metadata={"static": True})


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class InnerLoop:
    """A task with its settings. Only the rates are data, so a sweep over them compiles once.

    Every loop has a fixed length, so all of it can be differentiated.

    Attributes:
      schedule: replaces `rates.learning_rate`, if it is given.
    """

    rates: descent.Rates
    steps: Any = _static()
    task: TaskSpec = _static()
    copies: int = _static()
    batch_size: int = _static()
    optimizer: str | optax.GradientTransformation = _static()
    schedule: optax.Schedule | None = _static()
    keep_optimizer: bool = _static()
    rule: selection.Rule = _static()

    @classmethod
    def of(cls, task: TaskSpec, settings: Settings) -> Self:
        rate = settings.learning_rate
        schedule = rate if callable(rate) else None
        return cls(
            descent.Rates(None if schedule else 1.0 * rate, 1.0 * settings.l2),
            *(settings.steps, task, settings.copies, settings.batch_size, settings.optimizer),
            *(schedule, settings.keep_optimizer, settings.rule),
        )

    def first_copies(self, params: PyTree, key: PRNGKeyArray, session: Fields) -> Copies:
        def start(copy: Any) -> Copies:
            return self.task.first_weights(params, jax.random.fold_in(key, copy))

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
        return self.fresh_optimizer(copies) if self.keep_optimizer else None

    def observe(self, params: PyTree, copies: Copies, inputs: Fields, key: PRNGKeyArray) -> Copies:
        """The copies, with whatever the task gives to inputs that it meets for the first time."""
        if self.task.observe is None:
            return copies
        keys = jax.random.split(jax.random.fold_in(key, 0), self.copies)
        return jax.vmap(self.task.observe, in_axes=(None, 0, None, 0))(params, copies, inputs, keys)

    def predict(self, params: PyTree, copies: Copies, inputs: Fields) -> Any:
        """Each copy's probabilities, or its numbers in regression, or what it decodes."""
        task, objective = self.task, self.objective()
        if decode := task.decode:
            return jax.vmap(lambda adapted: decode(merge(params, adapted), inputs))(copies)
        if task.regression:
            return _widened(jax.vmap(objective.logits, (None, 0, None))(params, copies, inputs))
        classifier = TaskObjective(task, lambda *given: _class_scores(objective.apply(*given)))
        return predict_copies(classifier, params, copies, inputs)

    def losses(
        self, params: PyTree, copies: Copies, example: Fields, weights: Float[Array, " copies"]
    ) -> tuple[Float[Array, ""], Float[Array, " copies"]]:
        """The loss of the copies' weighted mixture on an example, and that of each copy."""
        logits = jax.vmap(self.objective().logits, (None, 0, None))(params, copies, example)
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

        def score_rows(shape: Shape, rows: Array) -> Array:
            losses = score_copies(self.objective(), params, copies, buffer.take(rows, shape))
            return losses.T.astype(jnp.float32)

        rows = buffer.rows_of(buffer.size - count + jnp.arange(count))
        losses = self.score_in_pieces(score_rows, buffer, rows)
        return jnp.where(rows >= 0, jnp.where(jnp.isnan(losses), jnp.inf, losses).T, 0)

    def train(
        self, params: PyTree, copies: Copies, optimizer: PyTree, buffer: replay.Buffer, key: Array
    ) -> tuple[Copies, PyTree]:
        """Each copy takes `steps` gradient steps, on examples that the rule does not hold out."""
        start = descent.Descent(copies, optimizer or self.fresh_optimizer(copies))
        end = self.take_steps(params, start, buffer, key)
        return end.adapted, end.optimizer if self.keep_optimizer else None

    def score_in_pieces(
        self, score_rows: Callable[[Shape, Array], Array], buffer: replay.Buffer, rows: Array
    ) -> Float[Array, "scored copies"]:
        losses = jax.lax.map(functools.partial(score_rows, {}), in_pieces(rows))
        return losses.reshape(-1, self.copies)[: len(rows)]

    def take_steps(
        self, params: PyTree, start: descent.Descent, buffer: replay.Buffer, key: PRNGKeyArray
    ) -> descent.Descent:
        if self.steps == 0:
            return start
        blocks = jnp.arange(-(-self.steps // replay.BLOCK))
        drawn = jax.vmap(functools.partial(self.draw, buffer, key))(blocks)
        rows, keys = jax.tree.map(lambda a: a.reshape(-1, *a.shape[2:])[: self.steps], drawn)
        end = self.descend(params, start, replay.Draws(buffer.examples, rows, keys))
        if self.rule.held_out:
            has_examples = buffer.size > self.rule.held_out
            return jax.tree.map(functools.partial(jnp.where, has_examples), end, start)
        return end

    def draw(
        self, buffer: replay.Buffer, key: PRNGKeyArray, block: Int[Array, ""]
    ) -> tuple[Int[Array, "steps copies *batch"], PRNGKeyArray | None]:
        """The rows, and any keys for dropout, of one block of a turn's steps."""
        key, shape = jax.random.fold_in(key, block), (replay.BLOCK, self.copies, self.batch_size)
        pool = jnp.maximum(buffer.size - self.rule.held_out, 1)
        lengths = buffer.lengths[buffer.rows_of(jnp.arange(len(buffer.lengths)))]
        size_classes = padding.first_fit(self.task.shapes[:-1], lengths)
        places = replay.draw(key, pool, size_classes, shape, self.steps - block * replay.BLOCK)
        rows = buffer.rows_of(places)
        keys = None
        if self.task.training_logits:
            keys = jax.random.split(jax.random.fold_in(key, 0), shape)
        return jax.tree.map(lambda a: a[..., 0] if self.batch_size == 1 else a, (rows, keys))

    def descend(
        self,
        params: PyTree,
        start: descent.Descent,
        draws: replay.Draws,
        shapes: Sequence[Shape] = (),
        fits: Array | None = None,
    ) -> descent.Descent:
        objective = self.objective(shapes, is_batched=self.batch_size > 1)
        return train_copies(objective, self.optimizer, params, start, draws, self._rates, fits)

    def objective(self, shapes: Sequence[Shape] = (), is_batched: bool = False) -> TaskObjective:
        return TaskObjective(self.task, self.task.logits, shapes, is_batched)

    def fresh_optimizer(self, copies: Copies) -> PyTree:
        return jax.vmap(descent.transform(self.optimizer, self._rates).init)(copies)

    @property
    def _rates(self) -> descent.Rates:
        return self.rates._replace(learning_rate=self.schedule or self.rates.learning_rate)


def in_pieces(rows: Int[Array, " count"]) -> Int[Array, "pieces piece"]:
    """The last piece is filled up with repeats."""
    piece = min(len(rows), SCORED_AT_ONCE)
    return jnp.resize(rows, (-(-len(rows) // piece), piece))


def _widened(scores: Array) -> Array:
    return scores.astype(jnp.promote_types(scores.dtype, jnp.float32))


def _class_scores(scores: Array) -> Array:
    if scores.shape[-1:] in ((), (1,)):
        raise InputError(
            "logits gave one score, and a softmax over one score always predicts class 0. For "
            "two classes, return `jnp.pad(score, (1, 0))`. To predict numbers, pass "
            "regression=True"
        )
    return _widened(scores)
