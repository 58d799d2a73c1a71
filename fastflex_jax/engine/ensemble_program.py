"""Algorithm 1 as the engine runs it: without most of its padding, and with rules on the host."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from fastflex_jax.engine.codecs import Codec, Encoded
from fastflex_jax.engine.learners import Snapshot
from fastflex_jax.engine.programs import Layout, Program
from fastflex_jax.errors import InputError
from fastflex_jax.models import layer_names
from fastflex_jax.online import bucketing, descent, inner_loop, padding, replay, selection
from fastflex_jax.online.algorithm import Algorithm, Fields, shapes_of
from fastflex_jax.online.ensemble import PredictInfo, State, init, predict, update
from fastflex_jax.online.inner_loop import InnerLoop, TaskObjective
from fastflex_jax.online.padding import Shape
from fastflex_jax.online.settings import Settings
from fastflex_jax.online.task import TaskSpec

_OPTIMIZER = "optimizer state "


@functools.partial(
    jax.tree_util.register_dataclass,
    data_fields=["rates", "steps"],
    meta_fields=[field.name for field in dataclasses.fields(InnerLoop)][2:],
)
@dataclasses.dataclass(frozen=True)
class BucketedLoop(InnerLoop):
    """Each step runs at the first of the task's shapes that holds its examples.

    The count of steps is data too, so every count shares one program. The price is that this loop
    cannot be differentiated.
    """

    def objective(self, shapes: Sequence[Shape] = (), is_batched: bool = False) -> TaskObjective:
        """A task's `logits` may have a faster equivalent, `on_cpu`."""
        logits = self.task.logits
        if jax.default_backend() == "cpu":
            logits = getattr(logits, "on_cpu", logits)
        return TaskObjective(self.task, logits, shapes, is_batched)

    def take_steps(
        self, params: PyTree, start: descent.Training, buffer: replay.Buffer, key: PRNGKeyArray
    ) -> descent.Training:
        def take_block(block: Array, state: descent.Training) -> descent.Training:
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


@dataclasses.dataclass(frozen=True, eq=False)
class EnsembleProgram(Program):
    """A user's NumPy rule is applied on the host, to what the device reports about each copy."""

    task: TaskSpec
    settings: Settings

    @classmethod
    def of(
        cls, task: TaskSpec, settings: Settings, codec: Codec, params: PyTree = None
    ) -> "EnsembleProgram":
        """Compiled programs belong to `task`. Other `params` of the same shapes can share them."""
        loop = BucketedLoop.of(task, settings)
        predicting = dataclasses.replace(loop, rule=selection.deferred(loop.rule))
        # Selection never changes training, so all rules share one compiled `learn`.
        training = dataclasses.replace(loop, rule=selection.unscored(loop.rule))
        algorithm = Algorithm(
            Partial(init, training), Partial(predict, predicting), Partial(_learn, training)
        )
        params = task.params_on_device if params is None else params
        return cls(algorithm, params, settings.seed, task.shapes, codec, task, settings)

    def completed(self, turn: Encoded) -> Encoded:
        inputs, answer = turn
        fields = {**inputs, **answer}
        if missing := [name for name in self.shapes[0] if np.ndim(fields.get(name, 0)) == 0]:
            raise InputError(f"shapes names {missing[0]!r}, but an example has no such sequence")
        lengths = np.array([len(fields[name]) for name in self.shapes[0]], np.int32)
        return inputs, {**answer, replay.LENGTHS: lengths, replay.IS_REAL: np.array(True)}

    def finished(self, probabilities: np.ndarray, info: PredictInfo) -> tuple[np.ndarray, Any]:
        if selection.runs_on_device(rule := self.settings.rule):
            return probabilities, info
        weights = selection.weigh_on_host(rule, info.buffer_losses, info.buffer_size)
        probabilities, weights, _ = selection.mix(info.probabilities, weights)
        return probabilities, info._replace(weights=weights)

    def fresh_state(self, layout: Layout) -> State:
        """`restart` may be NumPy code, so a task that has one starts outside `jit`."""
        if self.task.restart is None:
            return super().fresh_state(layout)
        return self.algorithm.init(self.params, jax.random.key(self.seed), *shapes_of(*layout))

    def snapshot(self, state: State) -> Snapshot:
        """The copies and any optimiser state. The buffer and the key can be rebuilt."""
        moments = enumerate(jax.tree.leaves(state.optimizer))
        arrays = {**state.copies, **{f"{_OPTIMIZER}{n}": leaf for n, leaf in moments}}
        return {name: np.array(array) for name, array in arrays.items()}

    def restore(self, layout: Layout, turns: Sequence[Encoded], snapshot: Snapshot) -> State:
        """A table that `observe` lengthens may have been stored with any amount of padding."""

        def stored(name: str, like: Any) -> Any:
            array = np.asarray(snapshot.get(name, ()))
            if array.shape[:1] != like.shape[:1] or array.ndim != like.ndim:
                raise InputError(f"the snapshot has no {name} for {like.shape[0]} copies")
            if array.shape != like.shape and self.task.observe is None:
                raise InputError(f"the snapshot's {name} is {array.shape}, not {like.shape}")
            return jax.device_put(padding.resize(array, like))

        fresh = self.fresh_state(layout)
        if not snapshot.keys() >= set(self.task.adapted_paths):
            snapshot = _migrated(snapshot, fresh)
        if not turns:  # Then `observe` has added nothing, and no optimiser has run.
            paths = self.task.adapted_paths if snapshot else ()
            return fresh._replace(
                copies=fresh.copies | {p: stored(p, fresh.copies[p]) for p in paths}
            )
        moments, structure = jax.tree.flatten(fresh.optimizer)
        moments = [stored(f"{_OPTIMIZER}{n}", like) for n, like in enumerate(moments)]
        return fresh._replace(
            copies={path: stored(path, like) for path, like in fresh.copies.items()},
            optimizer=jax.tree.unflatten(structure, moments),
            buffer=jax.device_put(_buffer(layout, turns)),
        )


def loop_of(program: Program) -> BucketedLoop:
    """The loop with which an `EnsembleProgram` trains."""
    learn: Any = program.on_host.learn
    return learn.args[0]


def _learn(loop: BucketedLoop, params: PyTree, state: State, inputs: Fields, answer: Fields) -> Any:
    """The engine records no losses from `learn`, so this does not predict a second time."""
    steps = jnp.where(answer[replay.IS_REAL], loop.steps, 0)
    return update(dataclasses.replace(loop, steps=steps), params, state, inputs, answer), None


def _migrated(snapshot: Snapshot, like: State) -> Snapshot:
    """Release 0.2.0 stored some layers by number, which also ordered the optimiser's arrays."""
    names = {layer_names.numbered(path): path for path in like.copies}
    moments, structure = jax.tree.flatten(layer_names.as_stored(like.optimizer))
    stored = jax.tree.unflatten(structure, range(len(moments)))
    places = layer_names.from_stored(stored, like.optimizer)
    for new, old in enumerate(jax.tree.leaves(places)):
        names[f"{_OPTIMIZER}{old}"] = f"{_OPTIMIZER}{new}"
    return {names.get(name, name): array for name, array in snapshot.items()}


def _buffer(layout: Layout, turns: Sequence[Encoded]) -> replay.Buffer:
    inputs, answers = layout.template.stack(turns, layout.capacity)
    examples = {**inputs, **answers}
    lengths, _ = examples.pop(replay.LENGTHS), examples.pop(replay.IS_REAL)
    return replay.Buffer(examples, lengths, np.int32(len(turns)), np.int32(0))  # type: ignore[arg-type]
