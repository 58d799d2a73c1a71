"""Padding to a few fixed lengths, so that growing inputs reuse compiled programs."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from fastflex_jax.errors import InputError

# A length for each field of an example whose first axis varies.
Shape = Mapping[str, int]
Arrays = Mapping[str, np.ndarray]


def envelope(shapes: Iterable[Shape]) -> Shape:
    """The smallest shape that holds them all."""
    longest: dict[str, int] = {}
    for shape in shapes:
        longest |= {name: max(length, longest.get(name, 0)) for name, length in shape.items()}
    return longest


def shape_of(fields: Arrays, names: Iterable[str]) -> Shape:
    return {name: len(fields[name]) for name in names if name in fields}


def doubled_to_fit(base: Shape, shape: Shape) -> Shape:
    """Doubles the lengths of `base` that `shape` has outgrown. Equal lengths stay equal.

    A longer question then leaves room for its answer, where that has a label for each place.

    >>> doubled_to_fit({"words": 3, "cells": 2, "labels": 2}, {"words": 1, "cells": 5})
    {'words': 3, 'cells': 8, 'labels': 8}
    """
    return {
        name: bucket(max(shape.get(other, 0) for other in base if base[other] == length), [length])
        for name, length in base.items()
    }


def doubled_together(base: Shape, shape: Shape) -> Shape:
    """Doubles every length of `base` until all of `shape` fits, so that there are few results.

    >>> doubled_together({"x": 2, "y": 3}, {"x": 5, "y": 1})
    {'x': 8, 'y': 12}
    """
    times = max((bucket(shape.get(name, 0), [n]) // n for name, n in base.items()), default=1)
    return {name: times * length for name, length in base.items()}


def holds(shape: Shape, lengths: Shape) -> bool:
    return all(lengths.get(name, 0) <= length for name, length in shape.items())


def tightest(shapes: Sequence[Shape], longest: Shape) -> Shape:
    """The first of `shapes` that holds `longest`, or else a multiple of the last.

    >>> [tightest([{"x": 2}, {"x": 4}], {"x": length}) for length in (1, 9)]
    [{'x': 2}, {'x': 12}]
    """
    last = {name: max(-(-longest.get(name, 0) // n), 1) * n for name, n in shapes[-1].items()}
    holding = (shape for shape in shapes if holds(shape, longest))
    return {**last, **next(holding, {})} if len(shapes) > 1 else last


def first_fit(shapes: Sequence[Shape], lengths: Int[Any, "*batch fields"]) -> Int[Any, "*batch"]:
    """The index of the first of `shapes` that holds `lengths`, or `len(shapes)` if none does.

    The fields are in the order of the first shape. It takes NumPy or JAX arrays.

    >>> first_fit([{"x": 2}, {"x": 4}], np.array([[1], [3], [5]])).tolist()
    [0, 1, 2]
    """
    limits = np.array([[shape[name] for name in shapes[0]] for shape in shapes], np.int32)
    limits = limits.reshape(len(shapes), lengths.shape[-1])
    too_long = (lengths[..., None, :] > limits).any(axis=-1)
    return too_long.astype("int32").cumprod(axis=-1).sum(axis=-1)


def template(
    examples: Iterable[Mapping[str, Any]], shape: Shape
) -> dict[str, jax.ShapeDtypeStruct]:
    """The shapes and types of one padded example. Each type holds that field of all `examples`."""
    found: dict[str, tuple[tuple[int, ...], Any]] = {}
    forms = (tuple((name, a.shape, a.dtype) for name, a in each.items()) for each in examples)
    for form in dict.fromkeys(forms):
        if found and found.keys() != {name for name, _, _ in form}:
            names = ", ".join(name for name, _, _ in form)
            raise InputError(f"one example has {', '.join(found)}, and another has {names}")
        for name, sizes, dtype in form:
            padded = (shape[name], *sizes[1:]) if name in shape else sizes
            known, known_type = found.setdefault(name, (padded, dtype))
            if known != padded:
                raise InputError(
                    f"{name!r} has shape {known} in one example and {padded} in another; "
                    "only a first axis may vary, and only if `shapes` names the field"
                )
            if dtype != known_type:
                found[name] = padded, jnp.promote_types(known_type, dtype)
    return {name: _form(*each) for name, each in found.items()}


# A live learner asks for these at every turn, and they are slow to make.
_form = functools.lru_cache(maxsize=1024)(jax.ShapeDtypeStruct)


def stack(examples: Sequence[Arrays], like: Mapping[str, Any], rows: int = 0) -> Arrays:
    """Pads examples to a `template` and stacks them, with rows of zeros up to `rows`."""
    count = max(rows, len(examples))
    stacked = {name: np.zeros((count, *one.shape), one.dtype) for name, one in like.items()}
    for row, example in enumerate(examples):
        for name, field in example.items():
            place: Any = (row, *map(slice, field.shape))
            stacked[name][place] = field
    return stacked


def resize(array: Any, like: Any) -> Any:
    """Cuts or pads each axis with zeros to the shape of `like`. None gives all zeros."""
    if array is None:
        return jnp.zeros(like.shape, like.dtype)
    if not like.shape:
        return array.astype(like.dtype)
    array = array[tuple(map(slice, like.shape))]
    missing = [(0, wanted - size) for wanted, size in zip(like.shape, array.shape, strict=True)]
    return (np if isinstance(array, np.ndarray) else jnp).pad(array, missing).astype(like.dtype)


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
