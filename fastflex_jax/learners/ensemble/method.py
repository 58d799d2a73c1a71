"""The ensemble of the blocks world, with its settings."""

import dataclasses
from collections.abc import Iterator

from fastflex_jax.domains.blocks.readers import BLOCKS
from fastflex_jax.evaluation.methods import Ensemble
from fastflex_jax.learners.ensemble import encoding
from fastflex_jax.learners.ensemble.codec import BlocksCodec
from fastflex_jax.learners.ensemble.model import BlocksModel
from fastflex_jax.models.encoder_decoder import own_modules
from fastflex_jax.sessions.turns import Session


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
