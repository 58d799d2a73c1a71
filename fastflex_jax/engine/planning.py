"""Groups sessions into wide batches, and chooses each batch's padding and width."""

import collections
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import jax

from fastflex_jax.engine import codecs, packing
from fastflex_jax.engine.batched import Entry, Lanes
from fastflex_jax.engine.codecs import Template
from fastflex_jax.engine.journal import Progress
from fastflex_jax.engine.programs import Layout
from fastflex_jax.online import padding

# The share of a device's memory that a batch's program may plan to use.
_USABLE_MEMORY = 0.8


class Batch(NamedTuple):
    """`layout` and `width` decide its compiled shapes. `devices` counts those of all hosts."""

    layout: Layout
    width: int
    entries: Sequence[Entry]
    devices: int

    def deal(self, entries: Sequence[Entry], devices: Sequence[Any]) -> list[Lanes]:
        """Packs what is left of some of the batch's entries into the lanes of these devices."""
        resumed = {index for index, entry in enumerate(entries) if entry.progress.predictions}
        lengths = [entry.progress.turns_left for entry in entries]
        places = packing.pack(lengths, self.width * len(devices), resumed)
        shares: dict[int, list[Any]] = collections.defaultdict(list)
        for entry, (lane, start) in zip(entries, places, strict=True):
            lane, device = divmod(lane, len(devices))
            shares[device].append((entry, packing.Place(lane, start)))
        return [
            Lanes(self.layout, self.width, devices[device], *zip(*share, strict=True))
            for device, share in shares.items()
        ]

    def compile(self, device: Any) -> Any:
        return self.deal(self._from_the_start()[:1], [device])[0].compile()

    def describe(self) -> dict[str, Any]:
        """Its shapes, and as `fill` the share of the lanes' turns that are real."""
        shares = self.deal(self._from_the_start(), [None] * self.devices)
        duration = max(lanes.duration for lanes in shares)
        turns = sum(len(entry.examples) for entry in self.entries)
        fields = {**self.layout.template.inputs, **self.layout.template.answer}
        return {
            "width": self.width,
            "chunk": packing.CHUNK,
            "capacity": self.layout.capacity,
            "shapes": {n: list(f.shape) for n, f in fields.items() if not n.startswith("_")},
            "sessions": len(self.entries),
            "fill": round(turns / (self.width * self.devices * duration), 3),
        }

    def _from_the_start(self) -> list[Entry]:
        return [entry._replace(progress=Progress(len(entry.examples))) for entry in self.entries]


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
            program, lengths = members[0].program, [len(entry.examples) for entry in members]
            template = Template.tightest([entry.size for entry in members], program.shapes)
            layout = Layout.for_turns(template, max(lengths))
            batch = Batch(
                layout, width or packing.default_width(lengths, devices), members, devices
            )
            yield batch if width else _within_memory(batch)


def _by_shape(entries: Sequence[Entry], width: int) -> list[list[Entry]]:
    """Sessions of one padded shape run apart if they can fill the lanes. The rest run together."""
    groups: dict[str, list[Entry]] = collections.defaultdict(list)
    for entry in entries:
        shapes = entry.program.shapes
        groups[str(padding.tightest(shapes, codecs.longest([entry.size], shapes)))].append(entry)
    apart, rest = [], []
    for group in groups.values():
        lengths = [len(entry.examples) for entry in group]
        if sum(lengths) >= width * max(lengths):
            apart.append(group)
        else:
            rest += group
    return [*apart, rest] if rest else apart


def _within_memory(batch: Batch) -> Batch:
    """Narrows a batch until the compiler's plan for it, with all activations, fits the device."""
    device, lengths = jax.local_devices()[0], [len(entry.examples) for entry in batch.entries]
    limit = _USABLE_MEMORY * memory_of(device)
    while limit and batch.width > 1:
        try:
            needed = planned_bytes(batch.compile(device))
        except jax.errors.JaxRuntimeError as error:  # A TPU refuses to compile what cannot fit.
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            needed = int(2 * limit)
        if needed <= limit:
            break
        widest = max(int(batch.width * limit / needed), 1)
        batch = batch._replace(width=packing.default_width(lengths, batch.devices, widest))
    return batch


def memory_of(device: Any) -> int:
    """In bytes, or 0 if the device does not say."""
    return (device.memory_stats() or {}).get("bytes_limit", 0)


def planned_bytes(program: Any) -> int:
    sizes = program.memory_analysis()
    inputs_and_outputs = sizes.argument_size_in_bytes + sizes.output_size_in_bytes
    return inputs_and_outputs - sizes.alias_size_in_bytes + sizes.temp_size_in_bytes
