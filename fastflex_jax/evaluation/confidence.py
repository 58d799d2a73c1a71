"""Whether a learner's confidence can be believed, and what abstaining would gain."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_BINS = 10


class Reliability(NamedTuple):
    """For each tenth of the range of confidence that holds any turn."""

    confidence: list[float]
    accuracy: list[float]
    turns: list[int]

    @property
    def calibration_error(self) -> float:
        """The gap between confidence and accuracy, as a mean over turns."""
        gaps = np.abs(np.subtract(self.confidence, self.accuracy))
        return float(np.average(gaps, weights=self.turns))


def reliability(confidences: Sequence[float], correct: Sequence[bool]) -> Reliability:
    """
    >>> round(reliability([0.95, 0.95, 0.1, 0.1], [True, False, False, False]).calibration_error, 3)
    0.275
    """
    bins = np.minimum(np.multiply(confidences, _BINS).astype(int), _BINS - 1)
    turns = np.bincount(bins)
    means = (
        np.bincount(bins, each)[turns > 0] / turns[turns > 0] for each in (confidences, correct)
    )
    return Reliability(next(means).tolist(), next(means).tolist(), turns[turns > 0].tolist())


def answering_the_surest(
    confidences: Sequence[float], correct: Sequence[bool], thresholds: Sequence[float]
) -> list[tuple[float, float, float]]:
    """Each `min_confidence` that leaves any turn, with the share answered and their accuracy.

    >>> answering_the_surest([0.9, 0.6, 0.2, 0.1], [True, False, True, False], [0, 0.8, 0.95])
    [(0, 1.0, 0.5), (0.8, 0.25, 1.0)]
    """
    answered = ((least, np.greater_equal(confidences, least)) for least in thresholds)
    return [
        (least, float(each.mean()), float(np.asarray(correct)[each].mean()))
        for least, each in answered
        if each.any()
    ]


def coverage(confidences: Sequence[float], correct: Sequence[bool], precision: float) -> float:
    """The largest share of turns that some `min_confidence` answers with this precision.

    >>> coverage([0.9, 0.8, 0.5, 0.5], [True, True, True, False], 0.95)
    0.5
    """
    _, level, counts = np.unique(np.negative(confidences), return_inverse=True, return_counts=True)
    answered, right = counts.cumsum(), np.bincount(level, correct).cumsum()
    return float(answered[right >= precision * answered].max(initial=0) / len(confidences))
