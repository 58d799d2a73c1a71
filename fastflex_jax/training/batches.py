"""Batches as a pure function of the step, so that a resumed run neither repeats nor skips data."""

import functools

import numpy as np
from jaxtyping import Int

_POOL = 32


def rows_at(step: int, *, size: int, batch_size: int, seed: int) -> Int[np.ndarray, " batch"]:
    """The rows of batch `step` in an endless stream of shuffled passes over `size` rows."""
    epochs, offsets = np.divmod(step * batch_size + np.arange(batch_size), size)
    return np.concatenate(
        [_shuffle(size, seed, int(epoch))[offsets[epochs == epoch]] for epoch in np.unique(epochs)]
    )


def bucketed_rows_at(
    step: int, buckets: Int[np.ndarray, " size"], *, batch_size: int, seed: int
) -> Int[np.ndarray, " batch"]:
    """The same stream, regrouped within pools of batches so that a batch mixes few buckets."""
    pool = min(max(len(buckets) // batch_size, 1), _POOL)
    number, place = divmod(step, pool)
    rows = rows_at(number, size=len(buckets), batch_size=pool * batch_size, seed=seed)
    grouped = rows[np.argsort(buckets[rows], kind="stable")].reshape(pool, batch_size)
    return grouped[np.random.default_rng([seed, number, 1]).permutation(pool)[place]]


@functools.lru_cache(maxsize=2)
def _shuffle(size: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(size)
