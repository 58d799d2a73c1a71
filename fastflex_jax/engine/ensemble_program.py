"""Algorithm 1 as a program: its snapshots, and selection rules that run on the host."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import PyTree

from fastflex_jax.engine.codecs import Codec, Encoded
from fastflex_jax.engine.learners import Snapshot
from fastflex_jax.engine.programs import Layout, Program
from fastflex_jax.errors import InputError
from fastflex_jax.models import layer_names
from fastflex_jax.online import padding, replay, selection
from fastflex_jax.online.algorithm import Algorithm, Fields, shapes_of
from fastflex_jax.online.bucketed_loop import BucketedLoop
from fastflex_jax.online.ensemble import PredictInfo, State, init, predict, update
from fastflex_jax.online.settings import Settings
from fastflex_jax.online.task import TaskSpec

_OPTIMIZER = "optimizer state "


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

    def add_lengths(self, turn: Encoded) -> Encoded:
        inputs, answer = turn
        fields = {**inputs, **answer}
        if missing := [name for name in self.shapes[0] if np.ndim(fields.get(name, 0)) == 0]:
            raise InputError(f"shapes names {missing[0]!r}, but an example has no such sequence")
        lengths = np.array([len(fields[name]) for name in self.shapes[0]], np.int32)
        return inputs, {**answer, replay.LENGTHS: lengths, replay.IS_REAL: np.array(True)}

    def postprocess(self, probabilities: np.ndarray, info: PredictInfo) -> tuple[np.ndarray, Any]:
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
