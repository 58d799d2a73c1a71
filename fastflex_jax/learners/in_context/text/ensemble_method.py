"""The ensemble, in terms of texts and utterances."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastflex_jax.engine.learners import Prediction
from fastflex_jax.evaluation.methods import Ensemble
from fastflex_jax.learners.in_context.text import ensemble_task
from fastflex_jax.learners.in_context.text.encoding import MAX_TAUGHT, untaught
from fastflex_jax.learners.in_context.text.model import TextModel
from fastflex_jax.online.regimes import Regime
from fastflex_jax.online.settings import Settings
from fastflex_jax.sessions.codecs import RequestCodec, ranked
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.turns import Guess, Request, Session


def default_settings(regime: Regime) -> Settings:
    """Chosen on simulated users: see docs/meta.md. Random weights need a higher rate."""
    rate = 3e-4 if regime.reuse == "all" else 1e-3
    return Settings(copies=7, steps=30, optimizer="adam", learning_rate=rate, select="vote")


@dataclasses.dataclass(frozen=True)
class TextEnsemble(Ensemble):
    model: TextModel
    warns_of_whole_sessions = True

    @property
    def domain(self) -> Domain:
        return self.model.domain

    def warnings(self, session: Session) -> Iterator[str]:
        new = {token for tokens in untaught(self.model.vocabulary, session) for token in tokens}
        if len(new) > MAX_TAUGHT:
            yield (
                f"{session.name}: its targets have {len(new)} new tokens that neither the state "
                f"nor the utterance gives; the ensemble can learn only the first {MAX_TAUGHT}"
            )

    def _codec(self) -> RequestCodec:
        return _EnsembleCodec(self.model.vocabulary)


class _EnsembleCodec(ensemble_task.TurnEncoder):
    def rank(
        self, context: Any, request: Request, probabilities: np.ndarray, info: Any, limit: int
    ) -> list[Guess]:
        """The copies' outputs, the vote's winner first. Each copy counts as sure as it is."""
        tokens = np.vstack([probabilities, info.probabilities]).tolist()
        chosen, *each = map(self.request(context, request).text, tokens)
        guesses = ranked(each, np.nan_to_num(info.weights * info.confidences))
        return sorted(guesses, key=lambda guess: guess.state != chosen)[:limit]

    def decode(
        self, context: Any, question: Request, probabilities: np.ndarray, info: Any
    ) -> Prediction:
        tokens = np.vstack([probabilities, info.probabilities]).tolist()
        chosen, *each = map(self.request(context, question).text, tokens)
        guesses = dict(self.rank(context, question, probabilities, info, len(each)))
        details = {
            "confidence": round(guesses.get(chosen, 0.0), 5),
            "copy_weights": [round(weight, 5) for weight in info.weights.tolist()],
            "copy_diverged": [output is None for output in each],
        }
        return Prediction(
            chosen,
            details=details,
            assess=lambda answer: {"copy_correct": [output == answer for output in each]},
        )
