"""States of the blocks world.

A state is a row of piles, each listed from the bottom up. `((3, 1), (), (0,))` is a brown block on
an orange one, an empty place, and a cyan block.
"""

COLOURS = ("cyan", "brown", "red", "orange")

# Real sessions reach 7 piles, 5 blocks high.
MAX_PILES = 32
MAX_HEIGHT = 32

Pile = tuple[int, ...]
State = tuple[Pile, ...]
