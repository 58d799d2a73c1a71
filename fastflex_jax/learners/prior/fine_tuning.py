"""Training the prior further, on people's sessions."""

import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path

from fastflex_jax.domains.blocks.codes import Change
from fastflex_jax.domains.blocks.simulation import speakers as prior_speakers
from fastflex_jax.evaluation.fine_tuning import FineTuning, usable
from fastflex_jax.learners.prior import training as prior_training
from fastflex_jax.learners.prior.method import PriorMethod
from fastflex_jax.learners.prior.network import PriorModel
from fastflex_jax.models.folders import Params
from fastflex_jax.sessions.turns import Session, Turn
from fastflex_jax.training import loop


class PriorTuning(FineTuning):
    """Only the reader is trained, since the executor is exact."""

    def first_params(self) -> Params:
        return self.start.params["reader"]

    def train(self, checkpoints: Path, hooks: loop.Hooks = loop.NO_HOOKS) -> loop.Trained:
        given = self.trains
        trains = given and (lambda path: given(f"reader/{path}"))
        return FineTuning.train(dataclasses.replace(self, trains=trains), checkpoints, hooks)

    def model(self, params: Params) -> PriorModel:
        return dataclasses.replace(self.start, params={**self.start.params, "reader": params})

    def problem(self, hooks: loop.Hooks = loop.NO_HOOKS) -> loop.Problem:
        def single_moves(sessions: Sequence[Session]) -> list[Session]:
            usable(sessions, _is_one_move)
            return [Session("", tuple(filter(_is_one_move, each.turns))) for each in sessions]

        train, held_out = map(single_moves, (self.training, self.tested))
        count = self.how_many_simulated(sum(len(each.turns) for each in train)) // self.recipe.turns
        train += itertools.islice(
            prior_speakers.sessions(self.recipe.seed, self.recipe.turns), count
        )
        turns, validation = (
            prior_training.encoded_turns(self.start, s, hooks) for s in (train, held_out)
        )
        recipe, size = prior_training.Recipe(reader=self.schedule), self.recipe.batch_size
        return prior_training.ReaderTask(recipe, self.start, turns, validation, size)

    def method(self, model: PriorModel) -> PriorMethod:
        return PriorMethod(model)


def _is_one_move(turn: Turn) -> bool:
    return Change.between(turn.state, turn.target) is not None
