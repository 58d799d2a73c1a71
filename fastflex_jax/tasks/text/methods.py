"""The ensemble and the meta-learner, in terms of texts and utterances."""

import collections
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from fastflex_jax.engine.learners import Prediction, best_of
from fastflex_jax.engine.programs import Program
from fastflex_jax.errors import InputError
from fastflex_jax.online.algorithm import algorithm_of
from fastflex_jax.online.padding import Arrays
from fastflex_jax.online.settings import Settings
from fastflex_jax.sessions.adaptation import Ensemble, Method
from fastflex_jax.sessions.codecs import RequestCodec
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.regimes import Regime
from fastflex_jax.sessions.turns import Guess, Request, Session
from fastflex_jax.tasks.text import ensemble_task
from fastflex_jax.tasks.text.encoding import MAX_TAUGHT, EncodedRequest
from fastflex_jax.tasks.text.model import TextModel
from fastflex_jax.tasks.text.vocabulary import Vocabulary


def default_settings(regime: Regime) -> Settings:
    """Chosen on validation speakers: see docs/own-domain.md. Random weights need a higher rate."""
    rate = 3e-4 if regime.reuse == "all" else 1e-3
    return Settings(copies=7, steps=10, optimizer="adam", learning_rate=rate, select="vote")


@dataclasses.dataclass(frozen=True)
class TextEnsemble(Ensemble):
    model: TextModel
    warns_of_whole_sessions = True

    @property
    def domain(self) -> Domain:
        return self.model.domain

    def warnings(self, session: Session) -> Iterator[str]:
        new = {token for tokens in _untaught(self.model, session) for token in tokens}
        if len(new) > MAX_TAUGHT:
            yield (
                f"{session.name}: its targets have {len(new)} new tokens that neither the state "
                f"nor the utterance gives; the ensemble can learn only the first {MAX_TAUGHT}"
            )

    def _codec(self) -> RequestCodec:
        return _EnsembleCodec(self.model.vocabulary)


@dataclasses.dataclass(frozen=True)
class TextMeta(Method):
    model: TextModel

    def __post_init__(self) -> None:
        if not self.model.window:
            raise InputError("the meta learner cannot use this model; pre-train with --arch meta")

    @property
    def domain(self) -> Domain:
        return self.model.domain

    def describe(self) -> dict[str, Any]:
        return {"learner": "meta", **self.domain.record, "model": self.model.fingerprint()}

    @property
    def program(self) -> Program:
        return _meta_program(self.model)

    def warnings(self, session: Session) -> Iterator[str]:
        if beyond := sum(map(bool, _untaught(self.model, session))):
            yield (
                f"{session.name}: {beyond} of its targets have a new token that neither the state "
                "nor the utterance gives, so those turns will count as wrong; --learner ensemble "
                "can learn such tokens"
            )


def _untaught(model: TextModel, session: Session) -> Iterator[list[str]]:
    return (
        EncodedRequest(model.vocabulary, turn.request).untaught(turn.target)
        for turn in session.turns
    )


def _ranked(outputs: list[str | None], chances: Any) -> list[Guess]:
    totals = collections.defaultdict[str, float](float)
    for output, chance in zip(outputs, chances.tolist(), strict=True):
        if output is not None and chance > 0:
            totals[output] += chance
    ranked = sorted(totals.items(), key=lambda pair: -pair[1])
    return [Guess(output, min(chance, 1.0)) for output, chance in ranked]


class _EnsembleCodec(ensemble_task.TurnEncoder):
    def rank(
        self, context: Any, request: Request, probabilities: np.ndarray, info: Any, limit: int
    ) -> list[Guess]:
        """The copies' outputs, each with its share of their weight."""
        outputs = list(map(self.request(context, request).text, info.probabilities.tolist()))
        return _ranked(outputs, info.weights)[:limit]

    def decode(
        self, context: Any, question: Request, probabilities: np.ndarray, info: Any
    ) -> Prediction:
        tokens = np.vstack([probabilities, info.probabilities]).tolist()
        chosen, *each = map(self.request(context, question).text, tokens)
        details = {
            "copy_weights": [round(weight, 5) for weight in info.weights.tolist()],
            "copy_diverged": [output is None for output in each],
        }
        return Prediction(
            chosen,
            details=details,
            assess=lambda answer: {"copy_correct": [output == answer for output in each]},
        )


@dataclasses.dataclass(frozen=True)
class _MetaCodec(RequestCodec):
    vocabulary: Vocabulary

    def encode(self, context: None, question: Request) -> tuple[None, Arrays]:
        return None, EncodedRequest(self.vocabulary, question).inputs()

    def encode_answer(self, context: None, question: Request, answer: str) -> tuple[None, Arrays]:
        encoded = EncodedRequest(self.vocabulary, question)
        return None, {**encoded.answer(answer), "labels": encoded.labels(answer)}

    def rank(
        self, context: None, request: Request, probabilities: np.ndarray, info: Any, limit: int
    ) -> list[Guess]:
        """The texts that its beam search kept, so at most five."""
        outputs = list(map(EncodedRequest(self.vocabulary, request).text, info.tolist()))
        return _ranked(outputs, probabilities)[:limit]

    def decode(
        self, context: None, question: Request, probabilities: np.ndarray, info: Any
    ) -> Prediction:
        return best_of(self.rank(context, question, probabilities, info, ensemble_task.BEAM))


@functools.lru_cache(maxsize=8)
def _meta_program(model: TextModel) -> Program:
    shapes = [{**model.shapes[-1], "labels": model.shapes[-1]["cells"]}]
    algorithm, params = algorithm_of(model.network), jax.device_put(model.params)
    return Program(algorithm, params, 0, shapes, _MetaCodec(model.vocabulary), learning="inference")
