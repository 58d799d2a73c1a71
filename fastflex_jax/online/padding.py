"""Padding to a few fixed lengths, so that growing inputs reuse compiled programs."""

from collections.abc import Sequence

import numpy as np


def bucket(length: int, sizes: Sequence[int]) -> int:
    """The first of `sizes` that holds `length`. Past the last, sizes double.

    >>> [bucket(length, (4, 12)) for length in (1, 4, 5, 13, 30)]
    [4, 4, 12, 24, 48]
    """
    size = next((size for size in sizes if size >= length), sizes[-1])
    while size < length:
        size *= 2
    return size


def stack_padded(arrays: Sequence[np.ndarray], length: int | None = None) -> np.ndarray:
    """Stacks arrays after padding their first axis with zeros, by default to the longest."""
    first = arrays[0]
    if first.ndim == 0:
        return np.stack(arrays)
    length = max(map(len, arrays)) if length is None else length
    stacked = np.zeros((len(arrays), length, *first.shape[1:]), first.dtype)
    for row, array in zip(stacked, arrays, strict=True):
        row[: len(array)] = array
    return stacked
