"""The prior learner: it ranks a state's candidate changes, given the words and the turns so far."""

import dataclasses
import functools
import re
from collections.abc import Sequence
from typing import Any, Self

import jax
import numpy as np
from scipy import special

from fastflex_jax.domains.blocks import codes
from fastflex_jax.domains.blocks.codes import Change
from fastflex_jax.domains.blocks.world import State
from fastflex_jax.engine.learners import (
    RECORDED_GUESSES,
    Example,
    Prediction,
    ReplayingLearner,
    Snapshot,
    best_of,
    copy_with,
)
from fastflex_jax.errors import InputError
from fastflex_jax.learners.prior import candidates, evidence, network, refit
from fastflex_jax.learners.prior.candidates import CONCEPT_GRID, CONCEPTS
from fastflex_jax.learners.prior.spelling import Speller
from fastflex_jax.online import padding
from fastflex_jax.sessions.turns import Guess, Meaning, Request
from fastflex_jax.system import compilation

_WORD_LENGTHS = (8, 16, 64)
# No simulated speaker makes a change that no code does, so the reader is slow to believe in one.
# This is added to its score when the words that last asked for it come again.
_FOR_AN_OWN_CHANGE = 6.0
_PLAIN_WORDS = {
    "anything|a move of the game": "(filler)",
    "all with room": "every pile under three high",
    "with room": "under three high",
    "^1 in all": "one pile",
    " in all": " piles",
    r"(pile \d) at an edge": r"starting or ending at \1",
    ", or all but it": "",
    "sparing": "not on",
}


@dataclasses.dataclass(frozen=True)
class Parts:
    """What the learner uses. Ablations switch these off.

    Attributes:
      history: the lexicon and the other hints from earlier turns.
      reader: the network. Without it, every candidate starts equal.
      correction: the prior of the log-linear correction, or None for no correction.
    """

    history: bool = True
    reader: bool = True
    correction: refit.Variances | None = dataclasses.field(default_factory=refit.Variances)


def sizes(width: int) -> network.Sizes:
    return network.Sizes(
        width,
        codes.PILE_VALUES,
        codes.SELECTOR_VALUES,
        len(codes.VERBS),
        len(CONCEPTS),
        evidence.context_size(),
        len(evidence.HINTS),
    )


def check_model(model: network.PriorModel) -> None:
    if model.sizes != sizes(model.sizes.width):
        raise InputError("this prior was made for another inventory of codes and concepts")


class PriorLearner(ReplayingLearner):
    """It learns nothing from a turn that changes nothing, or that needs two verbs at once."""

    def __init__(self, model: network.PriorModel, parts: Parts | None = None) -> None:
        check_model(model)
        self._model, self._parts = model, parts or Parts()
        self._speller = _speller(model.vocabulary)
        self._history = evidence.History(model)
        self._correction = refit.Correction(self._parts.correction or refit.Variances())

    def predict(self, request: Request) -> Prediction:
        return best_of(self.rank(request, RECORDED_GUESSES))

    def rank(self, request: Request, limit: int | None = None) -> list[Guess]:
        # A barely trained executor may offer nothing.
        if not candidates.candidates_of(self._model, request.state).masks:
            return [Guess(request.state, 1.0)]
        case, _ = self._case(request)
        offered = np.argwhere(case.candidates.offered)
        chances = special.softmax(
            self._correction.scores(case)[case.candidates.offered].astype(float)
        )
        best = np.argsort(-chances, kind="stable")[:limit]
        return [
            Guess(Change(verb, case.candidates.masks[mask]).decode(request.state), chance)
            for (verb, mask), chance in zip(
                offered[best].tolist(), chances[best].tolist(), strict=True
            )
        ]

    def learn(self, request: Request, target: State) -> None:
        if change := Change.between(request.state, target):
            case, seen = self._case(request, change)
            if self._parts.correction:
                self._correction.learn(case, case.candidates.place(change))
            if self._parts.history:
                self._history.learn(request.state, case.words, change, seen)

    def warm_up(self, request: Request, vocabulary: int) -> None:
        """Its networks are compiled for each padded count of piles, and of words."""
        words = len(self._speller.words(request.utterance))
        for count in {padding.bucket(n, _WORD_LENGTHS) for n in range(1, words + 1)}:
            self.rank(Request(((0,),), "x " * count), 1)
        for piles in range(1, len(request.state) + 1):
            candidates.candidates_of(self._model, ((0,),) * piles)

    def copy(self) -> Self:
        return copy_with(self, "_history", "_correction")

    def snapshot(self) -> Snapshot:
        if not (self._parts.correction and self._history.lexicon.rows):
            return {}
        return self._history.snapshot() | self._correction.snapshot()

    def restore(self, examples: Sequence[Example], snapshot: Snapshot) -> None:
        if not snapshot:
            super().restore(examples, snapshot)
            return
        turns = [
            (request.state, self._speller.words(request.utterance), change)
            for request, target in examples
            if (change := Change.between(request.state, target))
        ]
        self._history.restore(turns, snapshot)
        self._correction.restore([words for _, words, _ in turns], snapshot)

    def meanings(self) -> dict[str, Meaning]:
        lexicon = self._history.lexicon
        return {
            word: Meaning(_in_plain_words(CONCEPTS[belief.argmax()]), float(belief.max()))
            for word, belief in zip(lexicon.rows, lexicon.names(), strict=True)
        }

    def _case(
        self, request: Request, wanted: Change | None = None
    ) -> tuple[refit.Case, evidence.Evidence]:
        words = self._speller.words(request.utterance)
        seen = self._history.evidence(request.state, words, wanted)
        scores = np.zeros(seen.hints.shape[:2], np.float32)
        if self._parts.reader:
            length = padding.bucket(len(words), _WORD_LENGTHS)
            ids = np.array(self._speller.ids(words), np.int32)
            inputs = [padding.stack_padded([field], length) for field in (ids, seen.beliefs)]
            reading = compilation.jit(_read, "brief", static_argnums=0)(
                self._model.reader, _reader_params(self._model), *inputs, seen.context[None]
            )
            concepts, hints = (np.asarray(part)[0] for part in reading)
            scores = (
                np.tensordot(concepts, CONCEPT_GRID, 1) @ seen.candidates.traits.T
                + seen.hints @ hints
            )
        if (own := self._history.own_changes.get(tuple(words))) and seen.candidates.offers(own):
            scores[seen.candidates.place(own)] += _FOR_AN_OWN_CHANGE
        stacked = np.concatenate([scores[..., None], seen.hints], -1)
        return refit.Case(words, seen.candidates, stacked), seen


def _in_plain_words(concept: str) -> str:
    """
    >>> [_in_plain_words(name) for name in ("all with room", "1 in all", "add: all piles")]
    ['every pile under three high', 'one pile', 'add: all piles']
    """
    for pattern, plain in _PLAIN_WORDS.items():
        concept = re.sub(pattern, plain, concept)
    return concept


_speller = functools.lru_cache(maxsize=4)(Speller)


@functools.lru_cache(maxsize=4)
def _reader_params(model: network.PriorModel) -> network.Params:
    return jax.device_put(model.params["reader"])


def _read(reader: network.Reader, params: network.Params, *inputs: jax.Array) -> Any:
    return reader.apply({"params": params}, *inputs)
