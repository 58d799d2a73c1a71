"""A selection rule of your own: trust each copy by its loss on the last five turns."""

import numpy as np

import fastflex_jax as ff


def by_recent_loss(losses: np.ndarray) -> np.ndarray:
    """From losses, as copies by turns, to a weight for each copy."""
    total = np.minimum(losses.sum(axis=1), 1e30)  # A copy that has diverged has infinite losses.
    return np.exp(total.min() - total)


recent = ff.Rule("recent", by_recent_loss, scored=5)
learner = ff.make_learner("ensemble", adapt="new_words", select=recent)

learner.learn("red # cyan # brown", "zap red at every tile", "X # cyan # brown")
learner.learn("red # cyan # cyan", "zap cyan at every tile", "red # X # X")
print(learner.predict("cyan # red # red", "zap red at every tile"))
