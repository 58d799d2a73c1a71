"""Shows a measurement that was repeated."""

import numpy as np
import numpy.typing as npt


def spread(rounds: npt.ArrayLike, style: str = ".2f", unit: str = "x") -> str:
    """The median, with the range in brackets."""
    low, middle, high = np.percentile(np.asarray(rounds, float), [0, 50, 100])
    return f"{middle:{style}}{unit} ({low:{style}} to {high:{style}})"
