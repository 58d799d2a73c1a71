"""Means with intervals, and correlations."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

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


def over_seeds(scores: ArrayLike, baseline: ArrayLike | None = None) -> Estimate:
    """The mean of scores by seed and unit, or its difference from a baseline's on those units.

    Units, such as sessions, are resampled. Each side's seeds give a Student's t interval, which is
    wide when they are few. The half-widths add in quadrature.

    >>> over_seeds([[0.50], [0.51], [0.52]]).text()
    '51.0 (48.5 to 53.5)'
    """
    sides = [np.asarray(side, float) for side in (scores, baseline) if side is not None]
    by_unit = estimate(sides[0].mean(0) - sum(side.mean(0) for side in sides[1:]))
    by_seed = [side.mean(1) for side in sides if len(side) > 1]
    if not by_seed:
        return by_unit
    spread = [special.stdtrit(len(s) - 1, 0.975) * s.std(ddof=1) / len(s) ** 0.5 for s in by_seed]
    mean, *ends = by_unit
    below, above = (math.hypot(0 if end is None else end - mean, *spread) for end in ends)
    return Estimate(mean, max(mean - below, 1.0 - len(sides)), min(mean + above, 1.0))


def paired_difference(values: Sequence[float], baseline: Sequence[float]) -> Estimate:
    return estimate([value - base for value, base in zip(values, baseline, strict=True)])


def pearson(x: Sequence[float], y: Sequence[float]) -> float | None:
    """Pearson's r, or None where either side does not vary."""
    return float(np.corrcoef(x, y)[0, 1]) if len(set(x)) > 1 and len(set(y)) > 1 else None
