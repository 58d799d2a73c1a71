"""Means with intervals, and correlations."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_RESAMPLES = 10_000


class Estimate(NamedTuple):
    """A mean and its 95% interval, as fractions. One value alone has no interval."""

    mean: float
    low: float | None
    high: float | None

    def text(self, sign: str = "") -> str:
        """In percent. With `sign="+"`, as a difference."""
        mean, low, high = (None if value is None else f"{100 * value:{sign}.1f}" for value in self)
        return f"{mean}" if low is None else f"{mean} ({low} to {high})"


def estimate(values: ArrayLike) -> Estimate:
    """The mean, with a percentile interval from resampling the values."""
    array = np.asarray(values, float)
    if len(array) < 2:
        return Estimate(float(array.mean()), None, None)
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(array), size=(100, len(array))) for _ in range(_RESAMPLES // 100))
    means = [array[rows].mean(-1) for rows in draws]
    low, high = np.percentile(means, [2.5, 97.5])
    return Estimate(float(array.mean()), float(low), float(high))


def paired_difference(values: Sequence[float], baseline: Sequence[float]) -> Estimate:
    return estimate([value - base for value, base in zip(values, baseline, strict=True)])


def pearson(x: Sequence[float], y: Sequence[float]) -> float | None:
    """Pearson's r, or None where either side does not vary."""
    return float(np.corrcoef(x, y)[0, 1]) if len(set(x)) > 1 and len(set(y)) > 1 else None
