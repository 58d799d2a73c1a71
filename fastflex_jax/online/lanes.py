"""Runs sessions side by side on one device, as `vmap(scan)` over chunks of turns.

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

from fastflex_jax.online import packing
from fastflex_jax.online.algorithm import Algorithm, Fields, shapes_of
from fastflex_jax.online.journal import Progress
from fastflex_jax.online.learners import Example
from fastflex_jax.online.packing import CHUNK, Place
from fastflex_jax.online.programs import Encoded, Program, Template


class Chunk(NamedTuple):
    """Every array has first axes of lanes and turns, the algorithm's leaves too.

    Attributes:
      starts: where a session begins, and where the lane is idle. Its state is made afresh there.
    """

    starts: Bool[Any, "lanes turns"]
    seeds: UInt32[Any, "lanes turns"]
    algorithm: Algorithm
    inputs: Fields
    answers: Fields


@functools.partial(jax.jit, static_argnums=0, donate_argnums=2)
def run_chunk(capacity: int, params: PyTree, states: PyTree, chunk: Chunk) -> tuple[PyTree, PyTree]:
    """The lanes' next states, and what `predict` gave at each turn."""

    def step(state: PyTree, turn: Chunk) -> tuple[PyTree, PyTree]:
        fresh = _init(capacity, params, turn)
        state = jax.tree.map(functools.partial(jnp.where, turn.starts), fresh, state)
        predicted = turn.algorithm.predict(params, state, turn.inputs)
        state, _ = turn.algorithm.learn(params, state, turn.inputs, turn.answers)
        return state, predicted

    return jax.vmap(functools.partial(jax.lax.scan, step))(states, chunk)


@functools.partial(jax.jit, static_argnums=0)
def first_states(capacity: int, params: PyTree, chunk: Chunk) -> PyTree:
    first_turns = jax.tree.map(lambda field: field[:, 0], chunk)
    return jax.vmap(functools.partial(_init, capacity, params))(first_turns)


def _init(capacity: int, params: PyTree, turn: Chunk) -> PyTree:
    session = shapes_of((turn.inputs, turn.answers), capacity)
    return turn.algorithm.init(params, jax.random.key(turn.seeds), *session)


class Layout(NamedTuple):
    """All that decides the compiled shapes of a batch, and so its rounding."""

    width: int
    capacity: int
    template: Template

    def describe(self) -> dict[str, Any]:
        fields = {**self.template.inputs, **self.template.answer}
        shapes = {name: list(f.shape) for name, f in fields.items() if not name.startswith("_")}
        return {"width": self.width, "chunk": CHUNK, "capacity": self.capacity, "shapes": shapes}


class Entry(NamedTuple):
    """A session in a batch. `turns` are its examples, encoded, which left `context`."""

    program: Program
    examples: Sequence[Example]
    context: Any
    turns: Sequence[Encoded]
    progress: Progress


class Lanes:
    """One device's share of a batch. Each entry goes on from where its progress stands."""

    def __init__(
        self, layout: Layout, device: Any, entries: Sequence[Entry], places: Sequence[Place]
    ) -> None:
        self._layout, self._device = layout, device
        self._placed = [
            _Placed(entry, lane, start, start - len(entry.progress.predictions))
            for entry, (lane, start) in zip(entries, places, strict=True)
        ]
        self.duration = packing.whole_chunks(max(placed.end for placed in self._placed))

    def run(self, stop: threading.Event) -> Iterator[None]:
        """Yields after it starts each chunk, so that one thread can feed several accelerators."""
        capacity, params, states, chunk = self.first_call()
        running: tuple[int, PyTree] | None = None
        for start in range(0, self.duration, CHUNK):
            states = self._with_saved_states(states, start)
            with jax.transfer_guard("disallow"):
                chunk = jax.device_put(self._chunk(start), self._device) if start else chunk
                states, predicted = run_chunk(capacity, params, states, chunk)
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
        capacity, params = self._layout.capacity, self._placed[0].entry.program.params
        params, chunk = jax.device_put((params, self._chunk(0)), self._device)
        return capacity, params, first_states(capacity, params, chunk), chunk

    def _chunk(self, start: int) -> Chunk:
        """The arrays for the batch's turns from `start`."""
        size = (self._layout.width, CHUNK)
        turns: list[Encoded] = [({}, {})] * (size[0] * CHUNK)
        programs = [self._placed[0].entry.program] * len(turns)
        starts = np.ones(len(turns), bool)
        for placed in self._in_chunk(start):
            for column, turn in placed.turns_from(start):
                row = placed.lane * CHUNK + column
                turns[row], programs[row] = placed.entry.turns[turn], placed.entry.program
                starts[row] = turn == 0
        seeds = np.array([program.seed for program in programs], np.uint32)
        algorithm = jax.tree.map(lambda *rows: np.stack(rows), *(p.on_host for p in programs))
        flat = Chunk(starts, seeds, algorithm, *self._layout.template.stack(turns))
        return jax.tree.map(lambda field: field.reshape(*size, *field.shape[1:]), flat)

    def _in_chunk(self, start: int) -> list["_Placed"]:
        return [p for p in self._placed if p.start < start + CHUNK and p.end > start]

    def _with_saved_states(self, states: PyTree, start: int) -> PyTree:
        for entry, lane, begins, first_turn in self._in_chunk(start):
            if begins == start and first_turn < start:
                program, done = entry.program, entry.turns[: start - first_turn]
                session = shapes_of(self._layout.template, self._layout.capacity)
                fresh = program.algorithm.init(
                    program.params, jax.random.key(program.seed), *session
                )
                saved = program.restore(fresh, done, entry.progress.snapshot)
                states = _with_lane(states, lane, jax.device_put(saved, self._device))
        return states

    def _record(self, start: int, predicted: PyTree) -> None:
        leaves, structure = jax.tree.flatten(jax.device_get(predicted))
        for placed in self._in_chunk(start):
            program, examples, context, _, progress = placed.entry
            for column, turn in placed.turns_from(start):
                output = jax.tree.unflatten(structure, [f[placed.lane, column] for f in leaves])
                question, answer = examples[turn]
                progress.add(program.decode(context, question, *output).recorded(answer))


class _Placed(NamedTuple):
    """`first_turn` is where the session's turn 0 falls in the batch: `start`, unless it resumed."""

    entry: Entry
    lane: int
    start: int
    first_turn: int

    @property
    def end(self) -> int:
        return self.first_turn + len(self.entry.turns)

    def turns_from(self, start: int) -> list[tuple[int, int]]:
        """Pairs of a column of the chunk at `start`, and the session's turn that it holds."""
        times = range(max(start, self.start), min(start + CHUNK, self.end))
        return [(time - start, time - self.first_turn) for time in times]


@jax.jit
def _lane_of(states: PyTree, lane: Array) -> PyTree:
    return jax.tree.map(lambda field: field[lane], states)


@functools.partial(jax.jit, donate_argnums=0)
def _with_lane(states: PyTree, lane: Array, state: PyTree) -> PyTree:
    return jax.tree.map(lambda field, new: field.at[lane].set(new), states, state)
