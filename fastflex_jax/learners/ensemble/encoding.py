"""Utterances and states as the arrays that the networks read and write.

A state is one sequence of cells. Each pile gives a free cell and then its blocks from the top down,
so the free cell both separates piles and is where a block can be added. The network labels every
cell with a colour, or as empty. No cell depends on how high other piles are, so any state fits.

>>> encode_state(((3, 1), ()))[:, 0].tolist()  # Free, brown, orange; free.
[1, 3, 5, 1]
>>> decode_state(((3, 1), ()), [EMPTY, EMPTY, 4, 3])
((3,), (2,))
"""

import heapq
import itertools
import math
from collections.abc import Iterable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from fastflex_jax.domains.blocks.world import COLOURS, State
from fastflex_jax.sessions.turns import Guess

EMPTY = 0  # The class of an empty cell. Colour c has class c + 1.
CLASSES = len(COLOURS) + 1


def feature_sizes(piles: int, height: int) -> tuple[int, ...]:
    """How many values each feature of `encode_state` takes in states up to this size."""
    return (CLASSES + 1, piles, piles, height + 1)


def encode_state(state: State) -> Int[np.ndarray, "cells 4"]:
    """For each cell: its class + 1, its pile from the left and from the right, and its level."""
    cells = [
        (_class_at(pile, level) + 1, index, len(state) - 1 - index, level)
        for index, pile in enumerate(state)
        for level in range(len(pile), -1, -1)
    ]
    return np.array(cells, np.int32)


def encode_target(state: State, target: State) -> Int[np.ndarray, " cells"]:
    """The class + 1 that the target has in each cell of the state. 0 is left for padding."""
    labels = [
        _class_at(after, level) + 1
        for before, after in zip(state, target, strict=True)
        for level in range(len(before), -1, -1)
    ]
    return np.array(labels, np.int32)


def can_express(state: State, target: State) -> bool:
    """Whether no pile grows by more than its one free cell, as in every move of the game."""
    return all(len(after) <= len(before) + 1 for before, after in zip(state, target, strict=True))


def decode_state(state: State, classes: Sequence[int]) -> State | None:
    """The state that these classes of `state`'s cells describe, or None if a block floats."""
    piles, start = [], 0
    for pile in state:
        upwards = classes[start : start + len(pile) + 1][::-1]
        start += len(upwards)
        height = sum(label != EMPTY for label in upwards)
        if EMPTY in upwards[:height]:
            return None
        piles.append(tuple(label - 1 for label in upwards[:height]))
    return tuple(piles)


def likeliest_states(
    state: State, probabilities: Float[np.ndarray, "cells classes"], limit: int
) -> list[Guess]:
    """The valid states with the highest product of their cells' probabilities, likeliest first."""

    def best(options: Iterable[tuple[tuple, float]]) -> list[tuple[tuple, float]]:
        return heapq.nlargest(limit, options, key=lambda option: option[1])

    states: list[tuple[tuple, float]] = [((), 1.0)]
    rows = iter(probabilities.tolist())
    for pile in state:
        upwards = [next(rows) for _ in range(len(pile) + 1)][::-1]
        growing: list[tuple[tuple, float]] = [((), 1.0)]
        piles = []
        for level, row in enumerate(upwards):
            rest_empty = math.prod(above[EMPTY] for above in upwards[level:])
            piles += [(blocks, chance * rest_empty) for blocks, chance in growing]
            growing = best(
                ((*blocks, colour), chance * row[colour + 1])
                for blocks, chance in growing
                for colour in range(len(COLOURS))
            )
        piles = best(piles + growing)
        states = best(((*left, new), p * q) for left, p in states for new, q in piles)
    return list(itertools.starmap(Guess, states))


def cell_loss(
    logits: Float[Array, "*batch cells classes"], labels: Int[Array, "*batch cells"]
) -> Float[Array, "*batch"]:
    """Cross-entropy, summed over the cells that are not padding."""
    wanted = jax.nn.one_hot(labels - 1, CLASSES)
    return -jnp.sum(wanted * jax.nn.log_softmax(logits), axis=(-2, -1))


def _class_at(pile: Sequence[int], level: int) -> int:
    return pile[level] + 1 if level < len(pile) else EMPTY
