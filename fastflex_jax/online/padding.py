"""Padding to a few fixed lengths, so that growing inputs reuse compiled programs."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from jaxtyping import Int

# A length for each field of an example whose first axis varies.
Shape = Mapping[str, int]


def envelope(shapes: Iterable[Shape]) -> Shape:
    """The smallest shape that holds them all."""
    longest: dict[str, int] = {}
    for shape in shapes:
        longest |= {name: max(length, longest.get(name, 0)) for name, length in shape.items()}
    return longest


def doubled_to_fit(base: Shape, shape: Shape) -> Shape:
    return {name: bucket(shape.get(name, 0), [length]) for name, length in base.items()}


def first_fit(
    shapes: Sequence[Shape], lengths: Mapping[str, np.ndarray] | Shape
) -> Int[np.ndarray, "*batch"]:
    """The index of the first of `shapes` that holds `lengths`, or `len(shapes)` if none does.

    >>> first_fit([{"x": 2}, {"x": 4}], {"x": np.array([1, 3, 5])}).tolist()
    [0, 1, 2]
    """
    too_long = [
        np.array([lengths[name] > shape[name] for name in shape]).any(axis=0) for shape in shapes
    ]
    return np.asarray(np.cumprod(too_long, axis=0).sum(axis=0), np.int32)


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
