"""Training an encoder-decoder or the prior further, on people's sessions."""

import collections
import dataclasses
import functools
import itertools
import random
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from fastflex_jax.errors import InputError
from fastflex_jax.models import folders
from fastflex_jax.models.folders import Params
from fastflex_jax.models.prior import PriorModel
from fastflex_jax.sessions import speakers, splits
from fastflex_jax.sessions.adaptation import played_here
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.meta_training import Recipe
from fastflex_jax.sessions.outcomes import Outcome
from fastflex_jax.sessions.turns import Session, Turn
from fastflex_jax.sessions.utterances import split_words
from fastflex_jax.tasks.blocks import encoding, grammar, pretraining
from fastflex_jax.tasks.blocks.corpus import Corpus
from fastflex_jax.tasks.blocks.learners.prior.candidates import Change
from fastflex_jax.tasks.blocks.methods import PriorMethod
from fastflex_jax.tasks.blocks.model import BlocksModel
from fastflex_jax.tasks.blocks.readers import BLOCKS
from fastflex_jax.tasks.blocks.simulation import speakers as prior_speakers
from fastflex_jax.tasks.blocks.simulation import training as prior_training
from fastflex_jax.training import loop

# These learn from lone turns, so `batch_size` counts turns.
RECIPE = Recipe(600, 50, 64, 64, 5e-4, "adamw", patience=3)


@dataclasses.dataclass(frozen=True)
class _FineTuning:
    """A `run_folders.Training`. `simulated` is the share of turns that come from the simulator."""

    start: Any
    training: Sequence[Session]
    validation: Sequence[Session]
    note: str
    recipe: Recipe
    simulated: float
    trains: Callable[[str], bool] | None = None
    inputs: Sequence[Path] = ()
    domain: ClassVar[Domain] = BLOCKS
    estimates_accuracy: ClassVar[bool] = False

    @property
    def held_out_note(self) -> str:
        return f"{self.note} {splits.unseen(self.training, self.validation)[1]}".strip()

    @functools.cached_property
    def _scored(self) -> Sequence[Session]:
        return splits.unseen(self.training, self.validation)[0][0]

    @property
    def schedule(self) -> loop.Schedule:
        return self.recipe.schedule()

    def describe_run(self) -> dict[str, Any]:
        return {
            **self.recipe.describe(self.trains, folders.flat(self.start.params)),
            "start": self.start.fingerprint(),
            "data": speakers.digest(self.training),
            "validation": speakers.digest(self.validation),
            "simulated": self.simulated,
        }

    def _how_many_simulated(self, real: int) -> int:
        return round(real * self.simulated / (1 - self.simulated))

    def _fit(
        self, problem: loop.Problem, params: Params, trains: Any, folder: Path, hooks: loop.Hooks
    ) -> loop.Trained:
        optimizer, patience = self.recipe.built_optimizer(trains), self.recipe.patience
        return loop.train(problem, optimizer, self.schedule, folder, hooks, params, patience, True)


class EncoderDecoderTuning(_FineTuning):
    """Words that the training turns have twice join the vocabulary. The speakers are pooled."""

    def model(self, params: Params) -> BlocksModel:
        words = self._vocabulary()[0]
        kept = {**params, "words": params["words"][: 1 + len(words)]}
        return BlocksModel(self.start.module, words, kept)

    def train(self, checkpoints: Path, hooks: loop.Hooks) -> loop.Trained:
        turns, held_out = (
            _usable(each, lambda turn: encoding.can_express(turn.state, turn.target))
            for each in (self.training, self._scored)
        )
        if set(grammar.WORDS) <= set(self.start.vocabulary):
            corpus = Corpus().split("train")
            count = min(self._how_many_simulated(len(turns)), len(corpus))
            turns += random.Random(self.recipe.seed).sample(corpus, count)
        model, size = self._with_every_word(self.start), self.recipe.batch_size
        problem = pretraining.Problem(model, turns, held_out, size, self.recipe.seed)
        return self._fit(problem, model.params, self.trains, checkpoints, hooks)

    def test(self, model: BlocksModel) -> list[Outcome]:
        model = self._with_every_word(model)
        return [
            Outcome(each, tuple(pretraining.predict_offline(model, each.turns)))
            for each in self._scored
        ]

    def _vocabulary(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The words that are kept, and those followed by all others, which only training needs."""
        trained, held_out = (
            collections.Counter(w for s in each for t in s.turns for w in split_words(t.utterance))
            for each in (self.training, self.validation)
        )
        kept = dict.fromkeys([*self.start.vocabulary, *(w for w, n in trained.items() if n > 1)])
        return tuple(kept), tuple(kept | trained | held_out)

    def _with_every_word(self, model: BlocksModel) -> BlocksModel:
        """A new word starts as a draw from N(0, 1), as it does online."""
        words, table = self._vocabulary()[1], model.params["words"]
        drawn = np.random.default_rng(self.recipe.seed).normal(
            size=(1 + len(words), table.shape[1])
        )
        table = np.concatenate([table, drawn[len(table) :]], dtype=table.dtype)
        return BlocksModel(model.module, words, {**model.params, "words": table})


class PriorTuning(_FineTuning):
    """Only the reader is trained, since the executor is exact."""

    estimates_accuracy = True

    def model(self, params: Params) -> PriorModel:
        return dataclasses.replace(self.start, params={**self.start.params, "reader": params})

    def train(self, checkpoints: Path, hooks: loop.Hooks) -> loop.Trained:
        def single_moves(sessions: Sequence[Session]) -> list[Session]:
            _usable(sessions, _is_one_move)
            return [Session("", tuple(filter(_is_one_move, each.turns))) for each in sessions]

        train, held_out = map(single_moves, (self.training, self._scored))
        count = (
            self._how_many_simulated(sum(len(each.turns) for each in train)) // self.recipe.turns
        )
        train += itertools.islice(
            prior_speakers.sessions(self.recipe.seed, self.recipe.turns), count
        )
        turns, validation = (
            prior_training.encoded_turns(self.start, s, hooks) for s in (train, held_out)
        )
        recipe, size = prior_training.Recipe(reader=self.schedule), self.recipe.batch_size
        problem = prior_training.ReaderTask(recipe, self.start, turns, validation, size)
        given = self.trains
        trains = given and (lambda path: given(f"reader/{path}"))
        return self._fit(problem, self.start.params["reader"], trains, checkpoints, hooks)

    def test(self, model: PriorModel) -> list[Outcome]:
        return [played_here(PriorMethod(model), session) for session in self._scored]


def _is_one_move(turn: Turn) -> bool:
    return Change.between(turn.state, turn.target) is not None


def _usable(sessions: Sequence[Session], test: Callable[[Turn], bool]) -> list[Turn]:
    if not (turns := [turn for session in sessions for turn in session.turns if test(turn)]):
        raise InputError("this model cannot express any of these turns; start from meta instead")
    return turns
