"""Means with intervals, and correlations."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

_LEVEL = 0.95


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
    """The mean of fractions, such as each speaker's accuracy, with its interval.

    Student's t interval is too short on one side where scores crowd against 0 or 1. So it is
    widened to hold Wilson's interval at the effective sample size (Korn and Graubard, 1998).
    """
    array = np.asarray(values, float)
    mean, count = float(array.mean()), len(array)
    if count < 2:
        return Estimate(mean, None, None)
    t, variance = _critical(count, 1 - _LEVEL), array.var(ddof=1) / count
    size = mean * (1 - mean) / variance if variance > 1e-24 else count
    centre, scale = (mean + t * t / (2 * size)), 1 + t * t / size
    reach = t * math.sqrt(max(mean * (1 - mean), 0) / size + (t / size / 2) ** 2)
    low = min(mean - t * variance**0.5, (centre - reach) / scale)
    high = max(mean + t * variance**0.5, (centre + reach) / scale)
    return Estimate(mean, float(max(low, 0)), float(min(high, 1)))


def paired_difference(values: ArrayLike, baseline: ArrayLike) -> Estimate:
    return difference(np.subtract(values, baseline, dtype=float))


def difference(gains: ArrayLike) -> Estimate:
    """The mean of differences between fractions, with Student's t interval."""
    return over_seeds([gains], [np.zeros_like(gains)])


def over_seeds(scores: Any, baseline: Any = None) -> Estimate:
    """The mean of scores by seed and unit, or its difference from a baseline's on those units.

    Units, such as sessions, give an interval. Each side's seeds give a Student's t interval, which
    is wide when they are few. The half-widths add in quadrature.

    >>> over_seeds([[0.50], [0.51], [0.52]]).text()
    '51.0 (48.5 to 53.5)'
    """
    by_unit, by_seed = _samples(scores, baseline)
    mean = float(by_unit.mean())
    if len(by_unit) < 2 and not by_seed:
        return Estimate(mean, None, None)
    if baseline is not None:
        half = _half_width([by_unit, *by_seed], 1 - _LEVEL)
        return Estimate(mean, max(mean - half, -1.0), min(mean + half, 1.0))
    spread, ends = _half_width(by_seed, 1 - _LEVEL), estimate(by_unit)[1:]
    below, above = (math.hypot(0 if end is None else end - mean, spread) for end in ends)
    return Estimate(mean, max(mean - below, 0.0), min(mean + above, 1.0))


def p_value(scores: Any, baseline: Any) -> float | None:
    """The level at which the interval of `over_seeds` reaches 0.

    With one seed on each side, that is the p-value of the two-sided paired t-test.
    """
    by_unit, by_seed = _samples(scores, baseline)
    if len(by_unit) < 2 and not by_seed:
        return None
    low, high = -40.0, 0.0  # Its logarithm, by bisection.
    for _ in range(60):
        middle = (low + high) / 2
        excludes_zero = _half_width([by_unit, *by_seed], math.exp(middle)) < abs(by_unit.mean())
        low, high = (low, middle) if excludes_zero else (middle, high)
    return math.exp(high)


def _samples(scores: Any, baseline: Any) -> tuple[np.ndarray, list[np.ndarray]]:
    """Each unit's mean or difference, and the means by seed of each side with several seeds."""
    sides = [np.asarray(side, float) for side in (scores, baseline) if side is not None]
    by_unit = sides[0].mean(0) - sum(side.mean(0) for side in sides[1:])
    return by_unit, [side.mean(1) for side in sides if len(side) > 1]


def _half_width(samples: Sequence[np.ndarray], alpha: float) -> float:
    return math.hypot(
        *(_critical(len(s), alpha) * s.std(ddof=1) / len(s) ** 0.5 for s in samples if len(s) > 1)
    )


def _critical(count: int, alpha: float) -> float:
    return float(-special.stdtrit(count - 1, alpha / 2))


def pearson(x: Sequence[float], y: Sequence[float]) -> float | None:
    """Pearson's r, or None where either side does not vary."""
    return float(np.corrcoef(x, y)[0, 1]) if len(set(x)) > 1 and len(set(y)) > 1 else None
