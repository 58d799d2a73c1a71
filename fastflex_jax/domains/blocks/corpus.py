"""The offline corpus of section 4.1, whose splits share no instruction and no pile.

The held-out instructions and piles are those of the authors' published validation and test files,
so a model trained here can be scored on their files, and on their word-recovery sessions, unseen.
"""

import dataclasses
import itertools
import random
from collections.abc import Sequence

from fastflex_jax.domains.blocks import grammar
from fastflex_jax.domains.blocks.grammar import Instruction
from fastflex_jax.domains.blocks.world import COLOURS, MAX_PILES, Pile
from fastflex_jax.errors import require_choice, require_range
from fastflex_jax.sessions.turns import Turn

SPLITS = ("train", "validation", "test")

_HELD_OUT_INSTRUCTIONS = {
    "validation": "add brown 4th, add cyan 4th, add red 3rd, add red even, add red leftmost, "
    "remove brown 2nd, remove brown every, remove cyan 2nd, remove cyan 4th, remove orange every",
    "test": "add brown 3rd, add cyan 1st, add cyan 6th, add orange leftmost, add red 6th, "
    "remove brown 5th, remove cyan 3rd, remove cyan every, remove orange 6th, remove red leftmost",
}
_HELD_OUT_PILES = {
    "validation": "012 022 033 100 10 131 13 22",
    "test": "112 11 200 203 313 32 333 3",
}
_ALL_PILES = tuple(
    pile
    for height in range(grammar.FULL_HEIGHT + 1)
    for pile in itertools.product(range(len(COLOURS)), repeat=height)
)


@dataclasses.dataclass(frozen=True)
class Corpus:
    """The recipe for a corpus. The defaults are the paper's.

    Attributes:
      min_piles, max_piles: the range of a state's number of piles. The game's is 2 to 7.
    """

    seed: int = 0
    train_size: int = 42_000
    held_out_size: int = 4_000
    min_piles: int = 6
    max_piles: int = 6

    def __post_init__(self) -> None:
        require_range("seed", self.seed, 0, 2**32 - 1)
        require_range("train_size", self.train_size, 1, 10_000_000)
        require_range("held_out_size", self.held_out_size, 1, 1_000_000)
        require_range("max_piles", self.max_piles, 6, MAX_PILES)  # The grammar names a 6th pile.
        require_range("min_piles", self.min_piles, 1, self.max_piles)

    def split(self, name: str) -> list[Turn]:
        require_choice("split", name, SPLITS)
        rng = random.Random(f"{self.seed} {name}")
        instructions, piles = instructions_of(name), PileSampler(piles_of(name))
        counts = range(self.min_piles, self.max_piles + 1)
        size = self.train_size if name == "train" else self.held_out_size
        return [piles.turn(rng, rng.choice(instructions), counts) for _ in range(size)]


def instructions_of(split: str) -> tuple[Instruction, ...]:
    if split == "train":
        held_out = instructions_of("validation") + instructions_of("test")
        return tuple(one for one in grammar.INSTRUCTIONS if one not in held_out)
    return tuple(Instruction(*text.split()) for text in _HELD_OUT_INSTRUCTIONS[split].split(","))


def piles_of(split: str) -> tuple[Pile, ...]:
    if split == "train":
        held_out = piles_of("validation") + piles_of("test")
        return tuple(pile for pile in _ALL_PILES if pile not in held_out)
    return tuple(tuple(map(int, text)) for text in _HELD_OUT_PILES[split].split())


class PileSampler:
    """Draws a height and then a pile, since three in four of all possible piles are full."""

    def __init__(self, piles: Sequence[Pile]) -> None:
        self._by_height = [list(same) for _, same in itertools.groupby(sorted(piles, key=len), len)]

    def turn(self, rng: random.Random, instruction: Instruction, counts: Sequence[int]) -> Turn:
        """A turn in which the instruction changes a state that has one of `counts` piles."""
        for _ in range(10_000):
            count = rng.choice(counts)
            state = tuple(rng.choice(rng.choice(self._by_height)) for _ in range(count))
            if (target := instruction.apply(state)) != state:
                return Turn(state, str(instruction), target)
        raise ValueError(f"'{instruction}' changes no state that these piles make")
