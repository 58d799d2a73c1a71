"""Groups sessions into wide batches, and chooses each batch's padding and width."""

import collections
import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import jax

from fastflex_jax.online import packing, padding
from fastflex_jax.online.algorithm import shapes_of
from fastflex_jax.online.lanes import Entry, Lanes, Layout, run_chunk
from fastflex_jax.online.programs import CAPACITIES, Template

# A lane needs about this many times its state, with gradients, moments and a fresh state.
_MEMORY_PER_STATE = 12


class Batch(NamedTuple):
    """`devices` counts those of all hosts."""

    layout: Layout
    entries: Sequence[Entry]
    devices: int

    def deal(self, entries: Sequence[Entry], devices: Sequence[Any]) -> list[Lanes]:
        """Packs what is left of some of the batch's entries into the lanes of these devices."""
        resumed = {index for index, entry in enumerate(entries) if entry.progress.predictions}
        lengths = [entry.progress.turns_left for entry in entries]
        places = packing.pack(lengths, self.layout.width * len(devices), resumed)
        shares: dict[int, list[Any]] = collections.defaultdict(list)
        for entry, (lane, start) in zip(entries, places, strict=True):
            lane, device = divmod(lane, len(devices))
            shares[device].append((entry, packing.Place(lane, start)))
        return [
            Lanes(self.layout, devices[device], *zip(*share, strict=True))
            for device, share in shares.items()
        ]

    def compile(self, devices: Sequence[Any]) -> None:
        """Compiles ahead of a run that is to be timed."""
        for device in devices:
            lanes = Lanes(self.layout, device, self.entries[:1], [packing.Place(0, 0)])
            run_chunk.lower(*lanes.first_call()).compile()

    def describe(self) -> dict[str, Any]:
        """`fill` is the share of the lanes' turns that are real, in a run that is not stopped."""
        lengths = [len(entry.turns) for entry in self.entries]
        lanes = self.layout.width * self.devices
        fill = sum(lengths) / (lanes * packing.duration(lengths, lanes))
        return {**self.layout.describe(), "sessions": len(lengths), "fill": round(fill, 3)}


def plan(entries: Sequence[Entry], width: int | None, devices: int) -> Iterator[Batch]:
    """Give it finished sessions too, so that a resumed run has the same layouts.

    Args:
      width: the lanes on each device. None chooses it from the sessions' lengths.
    """
    alike: dict[Hashable, list[Entry]] = collections.defaultdict(list)
    for entry in entries:
        alike[entry.program.batch_key].append(entry)
    for group in alike.values():
        for members in _by_shape(group, width or packing.MAX_DEFAULT_WIDTH):
            program, lengths = members[0].program, [len(entry.turns) for entry in members]
            distinct = {id(entry.turns): entry.turns for entry in members}.values()
            template = program.template([turn for turns in distinct for turn in turns])
            capacity = padding.bucket(max(lengths), CAPACITIES)
            widest = width or _widest(members[0], template, capacity)
            chosen = width or packing.default_width(lengths, devices, widest)
            yield Batch(Layout(chosen, capacity, template), members, devices)


def _by_shape(entries: Sequence[Entry], width: int) -> list[list[Entry]]:
    """Sessions of one padded shape run apart if they can fill the lanes. The rest run together."""
    shapes: dict[int, str] = {}
    groups: dict[str, list[Entry]] = collections.defaultdict(list)
    for entry in entries:
        program, session = entry.program, id(entry.turns)
        if session not in shapes:
            shapes[session] = str(padding.tightest(program.shapes, program.longest(entry.turns)))
        groups[shapes[session]].append(entry)
    apart, rest = [], []
    for group in groups.values():
        lengths = [len(entry.turns) for entry in group]
        if sum(lengths) >= width * max(lengths):
            apart.append(group)
        else:
            rest += group
    return [*apart, rest] if rest else apart


def _widest(entry: Entry, template: Template, capacity: int) -> int:
    """As many lanes as the device's memory holds, where it reports its size."""
    if not (memory := (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")):
        return packing.MAX_DEFAULT_WIDTH
    program, session = entry.program, shapes_of(template, capacity)
    state = jax.eval_shape(
        lambda params: program.algorithm.init(params, jax.random.key(0), *session), program.params
    )
    shared, own = (
        sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))
        for tree in (jax.eval_shape(lambda params: params, program.params), state)
    )
    fitting = (memory - 2 * shared) // (_MEMORY_PER_STATE * max(own, 1))
    return max(min(fitting, packing.MAX_DEFAULT_WIDTH), 1)
