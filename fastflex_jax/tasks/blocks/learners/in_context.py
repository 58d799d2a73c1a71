"""The meta-learner, in terms of states and utterances."""

import collections
import functools
from typing import Any

import jax
import numpy as np

from fastflex_jax.engine.learners import Prediction, best_of
from fastflex_jax.engine.programs import Program
from fastflex_jax.errors import InputError
from fastflex_jax.models.meta_model import MetaModel, Network
from fastflex_jax.online import padding
from fastflex_jax.online.algorithm import algorithm_of
from fastflex_jax.online.padding import Arrays, Shape
from fastflex_jax.sessions.codecs import RequestCodec
from fastflex_jax.sessions.turns import Guess, Request
from fastflex_jax.tasks.blocks import pile_edits
from fastflex_jax.tasks.blocks.world import State

SHAPES = [{"words": 24, "cells": 8, "labels": 8}]


class MetaCodec(RequestCodec):
    def encode(self, context: None, question: Request) -> tuple[None, Arrays]:
        words = pile_edits.words_of(question.utterance)
        return None, {"words": words, "cells": pile_edits.cells_of(question.state)}

    def encode_answer(self, context: None, question: Request, answer: State) -> tuple[None, Arrays]:
        return None, {"labels": pile_edits.labels_of(question.state, answer)}

    def grown(self, last: Shape, longest: Shape) -> Shape:
        """The beam search is slow over many cells, so those do not grow with the words."""
        return padding.doubled_to_fit(last, longest)

    def decode(
        self, context: None, question: Request, probabilities: np.ndarray, info: Any
    ) -> Prediction:
        return best_of(_ranked(question.state, probabilities, info))

    def rank(
        self, context: None, request: Request, probabilities: np.ndarray, info: Any, limit: int
    ) -> list[Guess]:
        """The states that its beam search kept, so at most 16."""
        return _ranked(request.state, probabilities, info)[:limit]


@functools.lru_cache(maxsize=8)
def program_of(model: MetaModel) -> Program:
    sizes = model.sizes
    if (sizes.feature_sizes, sizes.classes) != (pile_edits.FEATURE_SIZES, pile_edits.CLASSES):
        raise InputError("this model was not made for the blocks world")
    algorithm, params = algorithm_of(Network(sizes)), jax.device_put(model.params)
    return Program(algorithm, params, 0, SHAPES, MetaCodec(), learning="inference")


def _ranked(state: State, probabilities: np.ndarray, labellings: np.ndarray) -> list[Guess]:
    """Two labellings can give one state, as when a block is replaced by its like."""
    chances = collections.defaultdict[State, float](float)
    for probability, labels in zip(probabilities.tolist(), labellings.tolist(), strict=True):
        if result := pile_edits.apply_labels(state, labels):
            chances[result] += probability
    ranked = sorted(chances.items(), key=lambda pair: -pair[1])
    return [Guess(result, min(chance, 1.0)) for result, chance in ranked] or [Guess(state, 0.0)]
