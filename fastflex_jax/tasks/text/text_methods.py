"""The ensemble and the meta-learner, in terms of texts and utterances."""

import collections
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from fastflex_jax.errors import InputError
from fastflex_jax.online.algorithm import Algorithm
from fastflex_jax.online.learners import Prediction, best_of
from fastflex_jax.online.padding import Arrays
from fastflex_jax.online.programs import Codec, Encoded, Program
from fastflex_jax.online.settings import Settings
from fastflex_jax.online.stepping import SteppingLearner
from fastflex_jax.online.streaming import EnsembleLearner
from fastflex_jax.sessions.adaptation import Ensemble, Method, SessionLearner
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.regimes import Regime
from fastflex_jax.sessions.turns import Guess, Meaning, Request, Session
from fastflex_jax.tasks.text import copy_task
from fastflex_jax.tasks.text.arrays import MAX_TAUGHT, Heard, Posed
from fastflex_jax.tasks.text.text_model import TextModel
from fastflex_jax.tasks.text.vocabulary import Vocabulary


def default_settings(regime: Regime) -> Settings:
    """Chosen on validation speakers: see docs/own-domain.md. Random weights need a higher rate."""
    rate = 3e-4 if regime.reuse == "all" else 1e-3
    return Settings(copies=7, steps=10, optimizer="adam", learning_rate=rate, select="vote")


@dataclasses.dataclass(frozen=True)
class TextEnsemble(Ensemble):
    model: TextModel

    @property
    def domain(self) -> Domain:
        return self.model.domain

    def learner(self) -> SessionLearner:
        return _EnsembleLearner(self.program)

    def warnings(self, session: Session) -> Iterator[str]:
        new = {token for tokens in _untaught(self.model, session) for token in tokens}
        if len(new) > MAX_TAUGHT:
            yield (
                f"{session.name}: its targets have {len(new)} new tokens that neither the state "
                f"nor the utterance gives; the ensemble can learn only the first {MAX_TAUGHT}"
            )

    def _codec(self) -> Codec:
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

    def learner(self) -> SessionLearner:
        return _MetaLearner(self.program)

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
    return (Posed(model.vocabulary, turn.request).untaught(turn.target) for turn in session.turns)


def _ranked(outputs: list[str | None], chances: Any) -> list[Guess]:
    totals = collections.defaultdict[str, float](float)
    for output, chance in zip(outputs, chances.tolist(), strict=True):
        if output is not None and chance > 0:
            totals[output] += chance
    ranked = sorted(totals.items(), key=lambda pair: -pair[1])
    return [Guess(output, min(chance, 1.0)) for output, chance in ranked]


@dataclasses.dataclass(frozen=True)
class _EnsembleCodec(Codec):
    vocabulary: Vocabulary
    taught: tuple[str, ...] = ()

    def encode(self, context: Heard | None, question: Request) -> tuple[Heard, Arrays]:
        heard, _, inputs = copy_task.hear(self.vocabulary, context, question)
        return heard, inputs

    def encode_turn(self, context: Any, question: Request, answer: str) -> tuple[Heard, Encoded]:
        return copy_task.encode_turn(self.vocabulary, context, question, answer)

    def in_context(self, context: Heard | None) -> "_EnsembleCodec":
        return dataclasses.replace(self, taught=context.taught) if context else self

    def any_answer(self, question: Request) -> str:
        return question.state

    def outputs(self, question: Request, tokens: np.ndarray) -> list[str | None]:
        return list(
            map(Posed(self.vocabulary, question, self.taught, MAX_TAUGHT).text, tokens.tolist())
        )

    def decode(self, question: Request, probabilities: np.ndarray, info: Any) -> Prediction:
        chosen, *each = self.outputs(question, np.vstack([probabilities, info.probabilities]))
        details = {
            "copy_weights": [round(weight, 5) for weight in info.weights.tolist()],
            "copy_diverged": [output is None for output in each],
        }
        return Prediction(
            chosen,
            details=details,
            assess=lambda answer: {"copy_correct": [output == answer for output in each]},
        )


class _EnsembleLearner(EnsembleLearner):
    def rank(self, request: Request, limit: int) -> list[Guess]:
        """The copies' outputs, each with its share of their weight."""
        codec: Any = self.program.codec.in_context(self.context)
        info = self.infer(request)[1]
        return _ranked(codec.outputs(request, info.probabilities), info.weights)[:limit]

    def meanings(self) -> dict[str, Meaning]:
        return {}


@dataclasses.dataclass(frozen=True)
class _MetaCodec(Codec):
    vocabulary: Vocabulary

    def encode(self, context: None, question: Request) -> tuple[None, Arrays]:
        return None, Posed(self.vocabulary, question).inputs()

    def encode_answer(self, question: Request, answer: str) -> Arrays:
        posed = Posed(self.vocabulary, question)
        return {**posed.answer(answer), "labels": posed.labels(answer)}

    def any_answer(self, question: Request) -> str:
        return question.state

    def decode(self, question: Request, probabilities: np.ndarray, info: Any) -> Prediction:
        outputs = list(map(Posed(self.vocabulary, question).text, info.tolist()))
        return best_of(_ranked(outputs, probabilities))


class _MetaLearner(SteppingLearner):
    def rank(self, request: Request, limit: int) -> list[Guess]:
        """The texts that its beam search kept, so at most five."""
        return [Guess(*guess) for guess in self.predict(request).guesses or ()][:limit]

    def meanings(self) -> dict[str, Meaning]:
        return {}


@functools.lru_cache(maxsize=8)
def _meta_program(model: TextModel) -> Program:
    network, shape = model.network, model.shapes[-1]
    algorithm = Algorithm(network.init, network.predict, network.learn)
    shapes = [{**shape, "labels": shape["cells"]}]
    return Program(algorithm, jax.device_put(model.params), 0, shapes, _MetaCodec(model.vocabulary))
