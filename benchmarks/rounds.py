"""Repeats a measurement, and shows its spread."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt


def in_rotation(
    contenders: Mapping[str, Callable[[], Any]], rounds: int
) -> tuple[dict[str, list[Any]], dict[str, list[float]]]:
    """What each contender returned in each round, and the seconds that it took.

    The contenders take turns, which spreads a machine's slow minute over all of them.
    """
    values: dict[str, list[Any]] = {name: [] for name in contenders}
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            began = time.perf_counter()
            values[name].append(contender())
            seconds[name].append(time.perf_counter() - began)
    return values, seconds


def spread(rounds: npt.ArrayLike, style: str = ".2f", unit: str = "x") -> str:
    """The median, with the range in brackets."""
    low, middle, high = np.percentile(np.asarray(rounds, float), [0, 50, 100])
    return f"{middle:{style}}{unit} ({low:{style}} to {high:{style}})"
