"""The paper's 88 instructions (Figure 2a), and what they do.

>>> instruction = parse("remove red at 3rd tile")
>>> instruction.apply(((1,), (2,), (3, 2)))
((1,), (2,), (3,))
"""

import itertools
from typing import NamedTuple

from fastflex_jax.domains.blocks.world import COLOURS, Pile, State
from fastflex_jax.errors import InputError

FULL_HEIGHT = 3
_PREPOSITIONS = {"add": "to", "remove": "at"}
_POSITIONS = {
    "1st": slice(0, 1),
    "2nd": slice(1, 2),
    "3rd": slice(2, 3),
    "4th": slice(3, 4),
    "5th": slice(4, 5),
    "6th": slice(5, 6),
    "even": slice(1, None, 2),
    "odd": slice(0, None, 2),
    "leftmost": slice(0, 1),
    "rightmost": slice(-1, None),
    "every": slice(None),
}


class Instruction(NamedTuple):
    verb: str
    colour: str
    position: str

    def __str__(self) -> str:
        return f"{self.verb} {self.colour} {_PREPOSITIONS[self.verb]} {self.position} tile"

    def apply(self, state: State) -> State:
        """`add` skips full piles, and `remove` takes a top block only if it has the colour."""
        piles, chosen = list(state), _POSITIONS[self.position]
        piles[chosen] = map(self._change, piles[chosen])
        return tuple(piles)

    def _change(self, pile: Pile) -> Pile:
        colour = COLOURS.index(self.colour)
        if self.verb == "add":
            return (*pile, colour) if len(pile) < FULL_HEIGHT else pile
        return pile[:-1] if pile[-1:] == (colour,) else pile


INSTRUCTIONS = tuple(
    itertools.starmap(Instruction, itertools.product(_PREPOSITIONS, COLOURS, _POSITIONS))
)
WORDS = tuple(sorted({word for instruction in INSTRUCTIONS for word in str(instruction).split()}))
_BY_TEXT = {str(instruction): instruction for instruction in INSTRUCTIONS}


def parse(utterance: str) -> Instruction:
    try:
        return _BY_TEXT[" ".join(utterance.lower().split())]
    except KeyError:
        raise InputError(f"{utterance!r} is not an instruction of the grammar") from None
