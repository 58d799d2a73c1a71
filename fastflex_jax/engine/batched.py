"""The batched driver: sessions side by side on one device, as `scan(vmap)` over chunks of turns.

The lanes' states stay on the device and are donated from chunk to chunk. A chunk's turns go to the
device in one transfer, and its predictions come back in one.
"""

import functools
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, PyTree, UInt32

from fastflex_jax.engine import packing
from fastflex_jax.engine.codecs import Encoded, EncodedSession, Template
from fastflex_jax.engine.journal import Progress
from fastflex_jax.engine.learners import Example
from fastflex_jax.engine.packing import CHUNK, Place
from fastflex_jax.engine.programs import Layout, Program
from fastflex_jax.online.algorithm import Algorithm, Fields, play_turn, shapes_of
from fastflex_jax.system import compilation


class Chunk(NamedTuple):
    """Every array has first axes of turns and lanes, the algorithm's leaves too.

    Attributes:
      starts: where a session begins, and where the lane is idle. Its state is made afresh there.
    """

    starts: Bool[Any, "turns lanes"]
    seeds: UInt32[Any, "turns lanes"]
    algorithm: Algorithm
    inputs: Fields
    answers: Fields


def run_chunk(capacity: int, params: PyTree, states: PyTree, chunk: Chunk) -> tuple[PyTree, PyTree]:
    """The lanes' next states, and what `predict` gave at each turn."""

    def step(state: PyTree, turn: Chunk) -> tuple[PyTree, PyTree]:
        fresh = _init(capacity, params, turn)
        state = jax.tree.map(functools.partial(jnp.where, turn.starts), fresh, state)
        state, played = play_turn(turn.algorithm, params, state, turn.inputs, turn.answers)
        return state, played[:2]

    return jax.lax.scan(jax.vmap(step), states, chunk)


@functools.partial(jax.jit, static_argnums=0)
def first_states(capacity: int, params: PyTree, chunk: Chunk) -> PyTree:
    first_turns = jax.tree.map(lambda field: field[0], chunk)
    return jax.vmap(functools.partial(_init, capacity, params))(first_turns)


def _init(capacity: int, params: PyTree, turn: Chunk) -> PyTree:
    session = shapes_of((turn.inputs, turn.answers), capacity)
    return turn.algorithm.init(params, jax.random.key(turn.seeds), *session)


class Entry(NamedTuple):
    """A session in a batch.

    Attributes:
      size: the least padding that holds each of its turns. Planning needs no more than this.
      encoded: its arrays, if this host is to play it.
    """

    program: Program
    examples: Sequence[Example]
    progress: Progress
    size: Template
    encoded: EncodedSession | None = None

    @property
    def turns(self) -> Sequence[Encoded]:
        assert self.encoded
        return self.encoded.turns


class _Slot(NamedTuple):
    """What a lane holds at one time. An idle lane holds an empty turn."""

    program: Program
    turn: Encoded = ({}, {})
    is_first: bool = True


class Lanes:
    """One device's share of a batch. Each entry goes on from where its progress stands."""

    def __init__(
        self,
        layout: Layout,
        width: int,
        device: Any,
        entries: Sequence[Entry],
        places: Sequence[Place],
    ) -> None:
        self._layout, self._width, self._device = layout, width, device
        self._program = entries[0].program
        self._placed = [
            _Placed(entry, lane, start, start - len(entry.progress.predictions))
            for entry, (lane, start) in zip(entries, places, strict=True)
        ]
        self.duration = packing.whole_chunks(max(placed.end for placed in self._placed))

    def run(self, stop: threading.Event) -> Iterator[None]:
        """Yields after it starts each chunk. Once `stop` is set, it saves its sessions and ends."""
        capacity, params, states, chunk = self.first_call()
        running: tuple[int, PyTree] | None = None
        for start in range(0, self.duration, CHUNK):
            states = self._with_saved_states(states, start)
            chunk = jax.device_put(self._chunk(start), self._device) if start else chunk
            states, predicted = self._run_chunk(capacity, params, states, chunk)
            yield
            if running:  # The host decodes one chunk while the device runs the next.
                self._record(*running)
            running = start, predicted
            if stop.is_set():
                break
        assert running
        self._record(*running)
        for placed in self._in_chunk(start):
            if placed.end > start + CHUNK:
                snapshot = placed.entry.program.snapshot(_lane_of(states, placed.lane))
                placed.entry.progress.pause(snapshot)

    def first_call(self) -> tuple[int, PyTree, PyTree, Chunk]:
        """The arguments of `run_chunk`, on the device."""
        capacity = self._layout.capacity
        params, chunk = jax.device_put((self._program.params, self._chunk(0)), self._device)
        return capacity, params, first_states(capacity, params, chunk), chunk

    def compile(self) -> Any:
        """Compiles both programs, and gives `run_chunk`. It needs no turns, and makes no states."""
        capacity, sharding = self._layout.capacity, jax.sharding.SingleDeviceSharding(self._device)

        def on_device(array: Any) -> jax.ShapeDtypeStruct:
            form = jax.typeof(array)
            return jax.ShapeDtypeStruct(
                form.shape, form.dtype, sharding=sharding, weak_type=form.weak_type
            )

        idle = self._stacked([_Slot(self._program)] * (CHUNK * self._width))
        params, chunk = jax.tree.map(on_device, (self._program.params, idle))
        start = first_states.lower(capacity, params, chunk)
        start.compile()
        states = jax.tree.map(on_device, start.out_info)
        return self._run_chunk.lower(capacity, params, states, chunk).compile()

    @property
    def _run_chunk(self) -> Any:
        return compilation.jit(
            run_chunk, self._program.learning, static_argnums=0, donate_argnums=2
        )

    def _chunk(self, start: int) -> Chunk:
        """The arrays for the batch's turns from `start`."""
        slots = [_Slot(self._program)] * (CHUNK * self._width)
        for placed in self._in_chunk(start):
            program, turns = placed.entry.program, placed.entry.turns
            for time, turn in placed.turns_from(start, CHUNK):
                slots[time * self._width + placed.lane] = _Slot(program, turns[turn], turn == 0)
        return self._stacked(slots)

    def _stacked(self, slots: Sequence[_Slot]) -> Chunk:
        flat = Chunk(
            np.array([slot.is_first for slot in slots]),
            np.array([slot.program.seed for slot in slots], np.uint32),
            jax.tree.map(lambda *rows: np.stack(rows), *(slot.program.on_host for slot in slots)),
            *self._layout.template.stack([slot.turn for slot in slots]),
        )
        return jax.tree.map(lambda f: f.reshape(CHUNK, self._width, *f.shape[1:]), flat)

    def _in_chunk(self, start: int) -> list["_Placed"]:
        return [p for p in self._placed if p.start < start + CHUNK and p.end > start]

    def _with_saved_states(self, states: PyTree, start: int) -> PyTree:
        for entry, lane, begins, first_turn in self._in_chunk(start):
            if begins == start and first_turn < start:
                done = entry.turns[: start - first_turn]
                saved = entry.program.restore(self._layout, done, entry.progress.snapshot)
                states = _with_lane(states, lane, jax.device_put(saved, self._device))
        return states

    def _record(self, start: int, predicted: PyTree) -> None:
        leaves, structure = jax.tree.flatten(jax.device_get(predicted))
        for placed in self._in_chunk(start):
            program, examples, progress, _, encoded = placed.entry
            assert encoded
            for time, turn in placed.turns_from(start, CHUNK):
                output = jax.tree.unflatten(structure, [f[time, placed.lane] for f in leaves])
                question, answer = examples[turn]
                finished = program.postprocess(*output)
                prediction = program.codec.decode(encoded.asked[turn], question, *finished)
                progress.add(prediction.recorded(answer))


class _Placed(NamedTuple):
    """`first_turn` is where the session's turn 0 falls in the batch: `start`, unless it resumed."""

    entry: Entry
    lane: int
    start: int
    first_turn: int

    @property
    def end(self) -> int:
        return self.first_turn + len(self.entry.examples)

    def turns_from(self, start: int, count: int) -> list[tuple[int, int]]:
        """Pairs of a time among the `count` from `start`, and the session's turn at that time."""
        times = range(max(start, self.start), min(start + count, self.end))
        return [(time - start, time - self.first_turn) for time in times]


@jax.jit
def _lane_of(states: PyTree, lane: Array) -> PyTree:
    return jax.tree.map(lambda field: field[lane], states)


@functools.partial(jax.jit, donate_argnums=0)
def _with_lane(states: PyTree, lane: Array, state: PyTree) -> PyTree:
    return jax.tree.map(lambda field, new: field.at[lane].set(new), states, state)
