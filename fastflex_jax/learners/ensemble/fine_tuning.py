"""Training an encoder-decoder further, on people's sessions."""

import collections
import random

import numpy as np

from fastflex_jax.domains.blocks import grammar
from fastflex_jax.domains.blocks.corpus import Corpus
from fastflex_jax.evaluation.fine_tuning import FineTuning, usable
from fastflex_jax.evaluation.outcomes import Outcome
from fastflex_jax.learners.ensemble import encoding, pretraining
from fastflex_jax.learners.ensemble.model import BlocksModel
from fastflex_jax.models.folders import Params
from fastflex_jax.sessions.utterances import split_words
from fastflex_jax.training import loop


class EncoderDecoderTuning(FineTuning):
    """Words that the training turns have twice join the vocabulary. The speakers are pooled."""

    estimates_accuracy = False

    def model(self, params: Params) -> BlocksModel:
        words = self._vocabulary()[0]
        kept = {**params, "words": params["words"][: 1 + len(words)]}
        return BlocksModel(self.start.module, words, kept)

    def problem(self, hooks: loop.Hooks = loop.NO_HOOKS) -> loop.Problem:
        turns, held_out = (
            usable(each, lambda turn: encoding.can_express(turn.state, turn.target))
            for each in (self.training, self.tested)
        )
        if set(grammar.WORDS) <= set(self.start.vocabulary):
            corpus = Corpus().split("train")
            count = min(self.how_many_simulated(len(turns)), len(corpus))
            turns += random.Random(self.recipe.seed).sample(corpus, count)
        model, size = self._with_every_word(self.start), self.recipe.batch_size
        return pretraining.Problem(model, turns, held_out, size, self.recipe.seed)

    def first_params(self) -> Params:
        return self._with_every_word(self.start).params

    def test(self, model: BlocksModel) -> list[Outcome]:
        return pretraining.tested_offline(self._with_every_word(model), self.tested)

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
