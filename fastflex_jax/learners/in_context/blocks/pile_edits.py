"""Turns as the meta-learner sees them. A cell is a pile, and its label is an edit to that pile.

An edit takes up to two blocks off the top, and then may put one on.

>>> state = ((1, 2), (), (3,))
>>> apply_labels(state, labels_of(state, ((0,), (2,), (3,))))
((0,), (2,), (3,))
"""

import functools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from fastflex_jax.domains.blocks.world import COLOURS, Pile, State
from fastflex_jax.learners.in_context import spellings
from fastflex_jax.sessions.utterances import split_words

EDITS = tuple((off, on) for off in range(3) for on in ((), *((c,) for c in range(len(COLOURS)))))
# The last label stands for any other edit. It can be seen in earlier turns, and never predicted.
CLASSES = len(EDITS) + 1
# The top block, the one under it, the height, and the place from the left and from the right.
FEATURE_SIZES = (len(COLOURS) + 2, len(COLOURS) + 1, 6, 8, 8)
# The keys for `Associations`: those features, the place's parity, and whether the pile is the first
# or the last of those with its top block, and of those with any.
KEYS = len(FEATURE_SIZES) + 3
_LABELS = {edit: label for label, edit in enumerate(EDITS, start=1)}


def words_of(utterance: str) -> Int[np.ndarray, "words spelling"]:
    return np.array(list(map(spellings.spell, split_words(utterance))), np.int32)


@functools.lru_cache(maxsize=1024)
def cells_of(state: State) -> Int[np.ndarray, "piles 5"]:
    rows = []
    for index, pile in enumerate(state):
        under, top = (-1, -1, *pile)[-2:]
        rows.append((top + 2, under + 1, len(pile), index, len(state) - 1 - index))
    return np.array(rows, np.int32)


@functools.lru_cache(maxsize=1024)
def keys_of(state: State) -> Int[np.ndarray, "piles 8"]:
    def ends(values: list, index: int) -> int:
        return (values[index] in values[:index]) + 2 * (values[index] in values[index + 1 :])

    tops, occupied = [pile[-1:] for pile in state], list(map(bool, state))
    more = [(n % 2, ends(tops, n), ends(occupied, n) + 4 * occupied[n]) for n in range(len(state))]
    return 1 + np.hstack([cells_of(state), more], dtype=np.int32)


def labels_of(state: State, target: State) -> Int[np.ndarray, " piles"]:
    return np.array(list(map(_label, state, target)), np.int32)


def apply_labels(state: State, labels: Sequence[int]) -> State | None:
    """None if a label is no edit, or takes off more than its pile has."""
    piles = []
    for pile, label in zip(state, labels, strict=False):
        if not 0 < label < CLASSES or EDITS[label - 1][0] > len(pile):
            return None
        off, on = EDITS[label - 1]
        piles.append(pile[: len(pile) - off] + on)
    return tuple(piles)


@functools.lru_cache(maxsize=2**16)
def _label(before: Pile, after: Pile) -> int:
    kept = max(n for n in range(len(before) + 1) if before[:n] == after[:n])
    return _LABELS.get((len(before) - kept, after[kept:]), CLASSES)
