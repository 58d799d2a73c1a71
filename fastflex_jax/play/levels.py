"""Puzzles of rising difficulty. A puzzle follows from a game's seed and its own number."""

import random
from typing import NamedTuple

from fastflex_jax.domains.blocks.simulation import moves
from fastflex_jax.domains.blocks.world import State

# Each level's name, and how many moves its goals are from their starts.
LEVELS = (
    ("Remove a colour", 1),
    ("Left and right", 1),
    ("Two rows", 2),
    ("All but one", 2),
    ("Anything goes", 2),
    ("Towers", 3),
)
PUZZLES_IN_A_LEVEL = 10
# The game ends after these. Players who play on stay in the last level.
PUZZLES = PUZZLES_IN_A_LEVEL * len(LEVELS)


class Puzzle(NamedTuple):
    start: State
    goal: State


def level_of(number: int) -> int:
    """Both count from 0."""
    return min(number // PUZZLES_IN_A_LEVEL, len(LEVELS) - 1)


def puzzle(seed: int, number: int) -> Puzzle:
    rng, level = random.Random(f"{seed} {number}"), level_of(number)
    while True:
        start = goal = moves.level_state(rng, level)
        for move in range(LEVELS[level][1]):
            if any(goal):
                goal = moves.level_change(rng, level, goal, move > 0, plain=True).decode(goal)
        if any(goal) and goal != start:
            return Puzzle(start, goal)


def is_out_of_reach(seed: int, number: int, state: State) -> bool:
    """Whether a pile has lost the bottom block that the goal keeps. The game's moves add none."""
    start, goal = puzzle(seed, number)
    piles = zip(start, goal, state, strict=False)
    return any(wanted and wanted[:1] == first[:1] != now[:1] for first, wanted, now in piles)
