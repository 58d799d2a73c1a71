"""What is shared by the blocks models that learn from lone turns, when they train on people."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

from fastflex_jax.domains.blocks.readers import BLOCKS
from fastflex_jax.errors import InputError
from fastflex_jax.evaluation.offline import Training
from fastflex_jax.sessions import speakers, splits
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.turns import Session, Turn
from fastflex_jax.training.recipes import Recipe

RECIPE = Recipe(600, 50, 64, 64, 5e-4, "adamw", patience=3)


@dataclasses.dataclass(frozen=True, kw_only=True)
class FineTuning(Training):
    """`tested` is the part of `validation` whose rows training lacks."""

    training: Sequence[Session]
    validation: Sequence[Session]
    domain: ClassVar[Domain] = BLOCKS

    @classmethod
    def of(
        cls,
        data: Sequence[Session],
        validation: Sequence[Session],
        simulated: float,
        recipe: Recipe,
        **more: Any,
    ) -> Self:
        """`simulated` is the share of turns that come from the simulator."""
        train, validation, note = speakers.held_out(data, validation, recipe.seed)
        (scored,), recall = splits.unseen(train, validation)
        digests = {"data": speakers.digest(train), "validation": speakers.digest(validation)}
        more |= {"record": {**digests, "simulated": simulated}, "note": f"{note} {recall}".strip()}
        return cls(training=train, validation=validation, tested=scored, recipe=recipe, **more)

    def how_many_simulated(self, real: int) -> int:
        return round(real * self.record["simulated"] / (1 - self.record["simulated"]))


def usable(sessions: Sequence[Session], test: Callable[[Turn], bool]) -> list[Turn]:
    if not (turns := [turn for session in sessions for turn in session.turns if test(turn)]):
        raise InputError("this model cannot express any of these turns; start from meta instead")
    return turns
