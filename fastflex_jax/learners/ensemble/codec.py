"""The paper's learner: Algorithm 1 on an encoder-decoder, in terms of states and utterances."""

from typing import Any

import numpy as np
from jaxtyping import Float

from fastflex_jax.domains.blocks.world import State
from fastflex_jax.engine.learners import Prediction
from fastflex_jax.engine.live import LiveLearner
from fastflex_jax.learners.ensemble import encoding
from fastflex_jax.learners.ensemble.model import OWN_WORDS, BlocksModel, TurnEncoder, own_row
from fastflex_jax.online.regimes import Regime
from fastflex_jax.sessions.turns import Guess, Meaning, Request


class BlocksCodec(TurnEncoder):
    def __init__(self, model: BlocksModel, regime: Regime) -> None:
        super().__init__(model)
        self._regime = regime

    def decode(
        self, context: Any, question: Request, probabilities: np.ndarray, info: Any
    ) -> Prediction:
        cells = sum(len(pile) + 1 for pile in question.state)
        mixed, each = probabilities[:cells].astype(float), info.probabilities[:, :cells]
        details = {
            "confidence": _figure(mixed.max(-1).prod()),
            "copy_weights": list(map(_figure, info.weights)),
            "copy_diverged": info.diverged.tolist(),
        }

        def assess(answer: State) -> dict[str, Any]:
            wanted = each[:, np.arange(cells), encoding.encode_target(question.state, answer) - 1]
            losses = -np.log(np.maximum(wanted, np.finfo(np.float32).tiny)).sum(-1)
            right = [likeliest_state(question, copy) == answer for copy in each]
            return {"copy_losses": list(map(_figure, losses)), "copy_correct": right}

        return Prediction(likeliest_state(question, mixed), details=details, assess=assess)

    def rank(
        self, context: Any, request: Request, probabilities: np.ndarray, info: Any, limit: int
    ) -> list[Guess]:
        """The prediction, if it is a state, and then the likeliest other states.

        Cells are labelled independently, so a beam over the piles finds those exactly.
        """
        if not info.weights.any():
            return []
        return encoding.likeliest_states(request.state, probabilities, limit)

    def meanings(self, learner: LiveLearner) -> dict[str, Meaning]:
        """The pre-trained word whose embedding each word's is nearest, by cosine."""
        table, found = self.model.params["words"][1:], {}
        for word, vector in (
            self.embeddings(learner).items() if self._regime.reuses("words") else ()
        ):
            cosines = table @ vector / (np.linalg.norm(table, axis=1) * np.linalg.norm(vector))
            nearest = f"like “{self.model.vocabulary[cosines.argmax()]}”"
            found[word] = Meaning(nearest, float(np.clip(np.nan_to_num(cosines.max()), 0, 1)))
        return found

    def embeddings(self, learner: LiveLearner) -> dict[str, Float[np.ndarray, " width"]]:
        """The adapted embedding of each word, in the copy that the selection rule trusts most."""
        if not learner.context:
            return {}
        # The copies' weights depend on earlier turns alone, so any question shows them.
        info = learner.infer(Request(((),), next(iter(learner.context))))[1]
        table = learner.snapshot()[OWN_WORDS][info.weights.argmax()]
        rows = {text: own_row(self._regime, word) for text, word in learner.context.items()}
        return {text: table[row] for text, row in rows.items() if row >= 0}


def _figure(value: Any) -> float | None:
    return float(f"{value + 0.0:.5g}") if np.isfinite(value) else None


def likeliest_state(
    request: Request, probabilities: Float[np.ndarray, "cells classes"]
) -> State | None:
    """None if a block floats, or if every selected copy has diverged."""
    if np.isnan(probabilities).any():
        return None
    return encoding.decode_state(request.state, probabilities.argmax(-1).tolist())
