"""The inventory of action codes. A code is a verb and a selector, and a selector has three parts.

These are only names. The simulator gives them a meaning, and the executor network learns it.

>>> len(VERBS), len(SELECTORS)
(5, 106)
"""

import itertools
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from fastflex_jax.domains.blocks.world import COLOURS, State

VERBS = ("remove", *(f"add {colour}" for colour in COLOURS))
TESTS = ("occupied", *COLOURS, *(f"not {colour}" for colour in COLOURS), "not full")
ENDS = ("leftmost", "rightmost")
ORDINALS = ("1st", "2nd", "3rd", "4th", "5th", "6th", "7th")
NUMBERED = (*ORDINALS, "last", "even", "odd")
PLACES = ("every", *ENDS, *NUMBERED)


class Selector(NamedTuple):
    """The piles that pass `test` and are at `place`, or else all the other occupied piles."""

    test: str
    place: str = "every"
    others: bool = False


GAME_SELECTORS = tuple(
    Selector(test, place, others)
    for test in TESTS[:-1]
    for place, others in (("every", False), *itertools.product(ENDS, (False, True)))
)
SELECTORS = (
    *GAME_SELECTORS,
    Selector("not full"),
    *itertools.starmap(Selector, itertools.product(("occupied", *COLOURS, "not full"), NUMBERED)),
)
SELECTOR_VALUES = len(TESTS) + len(PLACES) + 2
SELECTOR_PARTS = np.array(
    [
        (TESTS.index(test), len(TESTS) + PLACES.index(place), SELECTOR_VALUES - 1 - others)
        for test, place, others in SELECTORS
    ],
    np.int32,
)

# A pile is its top colour, its height, its place, that place's parity, and whether it is the last.
_PILE_FIELDS = (len(COLOURS) + 1, 5, len(ORDINALS) + 1, 2, 2)
PILE_VALUES = 1 + sum(_PILE_FIELDS)


Mask = tuple[bool, ...]


class Change(NamedTuple):
    """A verb, and the piles that it alters."""

    verb: int
    mask: Mask

    @classmethod
    def between(cls, state: State, target: State) -> "Change | None":
        """None unless one verb accounts for all that differs."""
        mask = tuple(before != after for before, after in zip(state, target, strict=True))
        changes = (cls(verb, mask) for verb in range(len(VERBS)) if any(mask))
        return next((change for change in changes if change.decode(state) == target), None)

    def decode(self, state: State) -> State:
        return tuple(
            ((*pile, self.verb - 1) if self.verb else pile[:-1]) if altered else pile
            for pile, altered in zip(state, self.mask, strict=True)
        )


def encode_piles(state: State, length: int) -> Int[np.ndarray, "length fields"]:
    """Higher piles and later places than a field has values for share its last."""
    fields = [
        (pile[-1] + 1 if pile else 0, len(pile), index, index % 2, index == len(state) - 1)
        for index, pile in enumerate(state)
    ]
    piles = np.zeros((length, len(_PILE_FIELDS)), np.int32)
    sizes = np.array(_PILE_FIELDS)
    piles[: len(state)] = np.minimum(fields, sizes - 1) + 1 + sizes.cumsum() - sizes
    return piles
