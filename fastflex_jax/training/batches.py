"""Batches as a pure function of the step, so that a resumed run neither repeats nor skips data."""

import functools

import numpy as np
from jaxtyping import Int


def rows_at(step: int, *, size: int, batch_size: int, seed: int) -> Int[np.ndarray, " batch"]:
    """The rows of batch `step` in an endless stream of shuffled passes over `size` rows."""
    epochs, offsets = np.divmod(step * batch_size + np.arange(batch_size), size)
    return np.concatenate(
        [_shuffle(size, seed, int(epoch))[offsets[epochs == epoch]] for epoch in np.unique(epochs)]
    )


@functools.lru_cache(maxsize=2)
def _shuffle(size: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(size)
