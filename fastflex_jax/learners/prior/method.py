"""The prior learner with its settings."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from fastflex_jax.domains.blocks.codes import Change
from fastflex_jax.domains.blocks.readers import BLOCKS
from fastflex_jax.evaluation.methods import Method, SessionLearner
from fastflex_jax.learners.prior import learner as prior
from fastflex_jax.learners.prior.network import PriorModel
from fastflex_jax.sessions.turns import Session


@dataclasses.dataclass(frozen=True)
class PriorMethod(Method):
    model: PriorModel
    parts: prior.Parts = dataclasses.field(default_factory=prior.Parts)
    domain = BLOCKS

    def __post_init__(self) -> None:
        prior.check_model(self.model)

    def describe(self) -> dict[str, Any]:
        parts = dataclasses.asdict(self.parts)
        return {"learner": "prior", "model": self.model.fingerprint(), "parts": parts}

    def learner(self) -> SessionLearner:
        return prior.PriorLearner(self.model, self.parts)

    def warnings(self, session: Session) -> Iterator[str]:
        changed = [turn for turn in session.turns if turn.state != turn.target]
        if mixed := sum(not Change.between(turn.state, turn.target) for turn in changed):
            yield (
                f"{session.name}: {mixed} of its turns do more than remove one block, or add one "
                "colour, on some piles; the prior cannot predict or learn from those"
            )
