"""The paper's learner: Algorithm 1 on an encoder-decoder, in terms of states and utterances."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from fastflex_jax.online.ensemble import PredictInfo
from fastflex_jax.online.learners import Example, Prediction, Snapshot
from fastflex_jax.online.padding import Arrays
from fastflex_jax.online.programs import Codec
from fastflex_jax.online.streaming import EnsembleLearner, EnsembleProgram
from fastflex_jax.sessions.regimes import Regime
from fastflex_jax.sessions.turns import Guess, Meaning, Request
from fastflex_jax.tasks.blocks import encoding
from fastflex_jax.tasks.blocks.model import OWN_WORDS, BlocksModel, Vocabulary, own_row
from fastflex_jax.tasks.blocks.world import State


class BlocksCodec(Codec):
    def __init__(self, model: BlocksModel) -> None:
        self._model = model

    def encode(self, context: Vocabulary | None, question: Request) -> tuple[Vocabulary, Arrays]:
        return self._model._inputs(context or {}, question)

    def encode_answer(self, question: Request, answer: State) -> Arrays:
        return {"labels": encoding.encode_target(question.state, answer)}

    def any_answer(self, question: Request) -> State:
        return question.state

    def decode(self, question: Request, probabilities: np.ndarray, info: Any) -> Prediction:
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


def _figure(value: Any) -> float | None:
    return float(f"{value + 0.0:.5g}") if np.isfinite(value) else None


def likeliest_state(
    request: Request, probabilities: Float[np.ndarray, "cells classes"]
) -> State | None:
    """None if a block floats, or if every selected copy has diverged."""
    if np.isnan(probabilities).any():
        return None
    return encoding.decode_state(request.state, probabilities.argmax(-1).tolist())


class NeuralLearner(EnsembleLearner):
    def __init__(self, program: EnsembleProgram, model: BlocksModel, regime: Regime) -> None:
        super().__init__(program)
        self._model, self._regime = model, regime
        self._from_first_release: Snapshot | None = None

    def learn(self, question: Request, answer: State) -> None:
        super().learn(question, answer)
        self._from_first_release = None

    def snapshot(self) -> Snapshot:
        return self._from_first_release or super().snapshot()

    def restore(self, examples: Sequence[Example], snapshot: Snapshot) -> None:
        super().restore(examples, snapshot)
        # Only release 0.1.0 gave its table of words a power of two of rows.
        is_old = bool(examples) and snapshot[OWN_WORDS].shape[1].bit_count() == 1
        self._from_first_release = snapshot if is_old else None

    def rank(self, request: Request, limit: int) -> list[Guess]:
        """The prediction, if it is a state, and then the likeliest other states.

        Cells are labelled independently, so a beam over the piles finds those exactly.
        """
        mixed, info = self.infer(request)
        return encoding.likeliest_states(request.state, mixed, limit) if info.weights.any() else []

    def meanings(self) -> dict[str, Meaning]:
        """The pre-trained word whose embedding each word's is nearest, by cosine."""
        table = self._model.params["words"][1:]
        found = {}
        for word, vector in self.embeddings().items() if self._regime.reuses("words") else ():
            cosines = table @ vector / (np.linalg.norm(table, axis=1) * np.linalg.norm(vector))
            nearest = f"like “{self._model.vocabulary[cosines.argmax()]}”"
            found[word] = Meaning(nearest, float(np.clip(np.nan_to_num(cosines.max()), 0, 1)))
        return found

    def embeddings(self) -> dict[str, Float[np.ndarray, " width"]]:
        """The adapted embedding of each word, in the copy that the selection rule trusts most."""
        if not self.context:
            return {}
        # The copies' weights depend on earlier turns alone, so any question shows them.
        info: PredictInfo = self.infer(Request(((),), next(iter(self.context))))[1]
        table = self.snapshot()[OWN_WORDS][info.weights.argmax()]
        rows = {text: own_row(self._regime, word) for text, word in self.context.items()}
        return {text: table[row] for text, row in rows.items() if row >= 0}

    def _infer(self, question: Request) -> tuple[np.ndarray, PredictInfo]:
        """Until it learns again, a learner that 0.1.0 saved draws new words as that release did."""
        if not (self._from_first_release and self._state):
            return super()._infer(question)
        heard, _ = self.program.codec.encode(self.context, question)
        table: Any = np.pad(self._state.copies[OWN_WORDS], [(0, 0), (0, len(heard)), (0, 0)])
        for text in heard.keys() - self.context.keys():
            if (row := own_row(self._regime, word := heard[text])) >= 0:
                rng = np.random.default_rng([self.program.seed, 1, row])
                drawn = rng.standard_normal(table[:, 0].shape)
                is_reused = word.row and self._regime.reuses("words")
                table[:, row] = self._model.params["words"][word.row] if is_reused else drawn
        table = table[:, : max(len(heard), self._state.copies[OWN_WORDS].shape[1])]
        stand_in = copy.copy(self)
        stand_in.context, stand_in._from_first_release = heard, None
        stand_in._state = self._state._replace(copies={**self._state.copies, OWN_WORDS: table})
        return stand_in._infer(question)
