"""Plans a wide batch: which lane runs each session, and from which turn of the batch.

A lane runs sessions end to end. All lanes advance together, a chunk of turns at a time, so a plan
is good when its lanes end together.
"""

import heapq
from collections.abc import Collection, Sequence
from typing import NamedTuple

# The turns between transfers. The host can stop, save and report progress only between chunks.
CHUNK = 8
# Wider batches have not been shown to be faster, and memory grows with the width.
MAX_DEFAULT_WIDTH = 128
_SLOWDOWN_WORTH_FEWER_LANES = 1.1


class Place(NamedTuple):
    lane: int
    start: int


def pack(lengths: Sequence[int], lanes: int, resumed: Collection[int] = ()) -> list[Place]:
    """Gives the longest session left to the lane that is free soonest.

    The sessions whose indices are in `resumed` bring a saved state, so they start with a chunk.

    >>> [tuple(place) for place in pack([2, 5, 3], lanes=2)]
    [(1, 3), (0, 0), (1, 0)]
    """
    free, places = [(0, lane) for lane in range(lanes)], {}
    for index in sorted(range(len(lengths)), key=lambda n: (n not in resumed, -lengths[n])):
        start, lane = free[0]
        start = whole_chunks(start) if index in resumed else start
        heapq.heapreplace(free, (start + lengths[index], lane))
        places[index] = Place(lane, start)
    return [places[index] for index in range(len(lengths))]


def whole_chunks(turns: int) -> int:
    return -(-turns // CHUNK) * CHUNK


def duration(lengths: Sequence[int], lanes: int) -> int:
    """The turns that a batch with this many lanes runs for."""
    places = pack(lengths, lanes)
    return whole_chunks(max(p.start + n for p, n in zip(places, lengths, strict=True)))


def default_width(lengths: Sequence[int], devices: int, widest: int = MAX_DEFAULT_WIDTH) -> int:
    """The fewest lanes a device with which the batch ends nearly as soon as with `widest`.

    No batch can end before its longest session, so lanes beyond that point would only idle.

    >>> default_width([80] + [40] * 6, devices=1)
    4
    """
    soonest = _SLOWDOWN_WORTH_FEWER_LANES * duration(lengths, widest * devices)
    fewest = max(int(sum(lengths) / (soonest * devices)), 1)
    return next(w for w in range(fewest, widest + 1) if duration(lengths, w * devices) <= soonest)
