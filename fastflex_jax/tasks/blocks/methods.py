"""The learners of the blocks world, each with its settings."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from fastflex_jax.models.encoder_decoder import own_modules
from fastflex_jax.models.prior import PriorModel
from fastflex_jax.sessions.adaptation import Ensemble, Method, SessionLearner
from fastflex_jax.sessions.turns import Session
from fastflex_jax.tasks.blocks import encoding
from fastflex_jax.tasks.blocks.learners.ensemble import BlocksCodec
from fastflex_jax.tasks.blocks.learners.prior import learner as prior
from fastflex_jax.tasks.blocks.learners.prior.candidates import Change
from fastflex_jax.tasks.blocks.model import BlocksModel
from fastflex_jax.tasks.blocks.readers import BLOCKS


@dataclasses.dataclass(frozen=True)
class EnsembleMethod(Ensemble):
    model: BlocksModel
    domain = BLOCKS

    def custom_options(self) -> list[str]:
        return [*own_modules(self.model.module), *super().custom_options()]

    def warnings(self, session: Session) -> Iterator[str]:
        if beyond := sum(not encoding.can_express(t.state, t.target) for t in session.turns):
            yield (
                f"{session.name}: in {beyond} of its turns a pile grows by more than one block, "
                "which the networks cannot predict; those turns will count as wrong"
            )

    def _codec(self) -> BlocksCodec:
        return BlocksCodec(self.model, self.regime)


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
