"""Batches that are costly to make, such as those of simulated sessions.

A pool is `SIZE` consecutive batches. A column is the same few rows of each of those batches, and is
a pure function of its number. So each host makes only the columns that its devices hold, any worker
can make any column, and a resumed run goes straight to its step.

Each column is sorted by size, and a batch takes the same rank from every column. Its rows are then
of about one size, so little of it is padding.
"""

import contextlib
import dataclasses
import itertools
import random
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any

import numpy as np

from fastflex_jax.system import hosts
from fastflex_jax.training import workers

SIZE = 12
# Arrays by name, with a first axis of rows. All have the same names, and any other axis may vary.
Rows = Mapping[str, np.ndarray]
Shapes = Mapping[str, tuple[int, ...]]


@dataclasses.dataclass(frozen=True)
class Pools:
    """
    Attributes:
      make: given a column's `arguments`, its `SIZE` parts, the smallest first. Workers call it.
      columns, rows: a batch has so many parts, each of so many rows.
      padded: given the shapes of a row that would hold a whole batch, those to pad it to.
      arguments: given a column's number. This process calls it, with numbers that only rise.
    """

    make: Callable[..., Sequence[Rows]]
    columns: int
    rows: int
    padded: Callable[[Shapes], Shapes]
    arguments: Callable[[int], tuple] = lambda number: (number,)

    @property
    def batch_size(self) -> int:
        return self.columns * self.rows

    def batches(
        self, steps: range, own_rows: Sequence[int], worker_count: int | None
    ) -> Generator[Rows, None, None]:
        """The batch of each step, with zeros in the rows of other hosts. Each host must call it."""
        # A host that holds only padding makes the first column, to learn the fields.
        own = sorted({row // self.rows for row in own_rows}) or [0]
        pools = range(steps.start // SIZE, -(-steps.stop // SIZE)) if steps else range(0)
        numbers = (pool * self.columns + column for pool in pools for column in own)
        arguments, calls = map(self.arguments, numbers), len(pools) * len(own)
        made = workers.map_ahead(self.make, arguments, calls, len(own), worker_count)
        with contextlib.closing(made):
            for pool in pools:
                by_rank = list(zip(*itertools.islice(made, len(own)), strict=True))
                shapes, ranks = _largest(by_rank), random.Random(pool).sample(range(SIZE), SIZE)
                for step, rank in enumerate(ranks, start=pool * SIZE):
                    if step in steps:
                        parts = dict(zip(own, by_rank[rank], strict=True))
                        yield self._joined(parts, self.padded(shapes[rank]))

    def _joined(self, parts: Mapping[int, Rows], shapes: Shapes) -> Rows:
        first = next(iter(parts.values()))
        batch = {n: np.zeros((self.batch_size, *shapes[n]), first[n].dtype) for n in shapes}
        for column, part in parts.items():
            rows = slice(column * self.rows, (column + 1) * self.rows)
            for name, array in part.items():
                batch[name][(rows, *map(slice, array.shape[1:]))] = array
        return batch


def _largest(batches: Sequence[Sequence[Rows]]) -> list[Shapes]:
    """For each batch, the shapes of a row that would hold any of its rows, on any host."""
    first = batches[0][0]
    names = sorted(first)
    lengths: Any = [
        [[length for name in names for length in part[name].shape[1:]] for part in parts]
        for parts in batches
    ]
    return [
        {name: tuple(itertools.islice(each, first[name].ndim - 1)) for name in names}
        for each in map(iter, hosts.maximum(np.max(lengths, axis=1)).tolist())
    ]
