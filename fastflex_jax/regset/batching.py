"""Rows of unequal length, in batches of few shapes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fastflex_jax.training import batches

Batch = dict[str, Any]  # Arrays, on the host or on a device.


class Rows:
    """Fields of tokens, whose first axis varies from row to row. 0 pads.

    Args:
      multiples: a field's length in a batch is its longest row's, rounded up to this, so that few
        shapes are compiled. A field that has none always has the length of its longest row of all.
    """

    def __init__(self, fields: Mapping[str, Sequence[Any]], multiples: Mapping[str, int]) -> None:
        self._fields, self._multiples = fields, multiples
        self._lengths = {
            name: np.array([len(row) for row in rows]) for name, rows in fields.items()
        }
        self._longest = {name: int(lengths.max()) for name, lengths in self._lengths.items()}
        padded = [-(-self._lengths[name] // multiple) for name, multiple in multiples.items()]
        self._buckets = np.unique(np.stack(padded, -1), axis=0, return_inverse=True)[1].ravel()

    def training_batch(self, step: int, batch_size: int, seed: int) -> Batch:
        rows = batches.bucketed_rows_at(step, self._buckets, batch_size=batch_size, seed=seed)
        return self._batch(rows, batch_size)

    def in_batches(self, batch_size: int) -> Iterator[tuple[np.ndarray, Batch]]:
        """Every row once, with its place. Rows of zeros fill the last batch."""
        order = np.argsort(self._buckets, kind="stable")
        for start in range(0, len(order), batch_size):
            rows = order[start : start + batch_size]
            yield rows, self._batch(rows, batch_size)

    def _batch(self, rows: np.ndarray, batch_size: int) -> Batch:
        batch = {}
        for name, field in self._fields.items():
            length = self._longest[name]
            if multiple := self._multiples.get(name):
                length = max(-(-self._lengths[name][rows].max() // multiple), 1) * multiple
            batch[name] = np.zeros((batch_size, length, *np.shape(field[0])[1:]), np.int32)
            for target, row in zip(batch[name], rows, strict=False):
                target[: len(field[row])] = field[row]
        return batch
