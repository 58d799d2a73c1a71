"""A log-linear correction to the reader's scores, fitted again to all remembered turns after each.

It catches what no simulated speaker did. It crosses phrases with concepts, and reweighs the reader
and each hint for this speaker, all under a Gaussian prior. The weights on phrases are held as one
vector of concepts for each turn, combined through a kernel, so a vocabulary's size costs nothing.
"""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from fastflex_jax.engine.learners import Snapshot, copy_with
from fastflex_jax.learners.prior.candidates import CONCEPT_GRID, CONCEPTS, Candidates
from fastflex_jax.learners.prior.evidence import HINTS, REMEMBERED_TURNS
from fastflex_jax.online import padding

_GRID = CONCEPT_GRID.reshape(len(CONCEPTS), -1)
_RULED_OUT = -1e4
_ITERATIONS = 6


@dataclasses.dataclass(frozen=True)
class Variances:
    """Of the weights on each concept: for the speaker, their words, and their pairs of words.

    `reader` is that of the factor on the reader's scores, and `hints` that of each hint's weight.
    """

    speaker: float = 0.003
    words: float = 0.03
    pairs: float = 0.1
    reader: float = 0.01
    hints: float = 0.001


class Case(NamedTuple):
    """A turn. Its scores are the reader's and then each hint's, as they were before its target."""

    words: Sequence[str]
    candidates: Candidates
    scores: Float[np.ndarray, "verbs masks hints+1"]


class _Point(NamedTuple):
    """Dual coefficients: the weights are `kernel @ coefficients`."""

    by_turn: Float[np.ndarray, "turns concepts"]
    by_score: Float[np.ndarray, " hints+1"]

    def plus(self, step: float, other: "_Point") -> "_Point":
        return _Point(*(a + np.float32(step) * b for a, b in zip(self, other, strict=True)))

    def dot(self, other: "_Point") -> float:
        return float(sum(np.vdot(a, b) for a, b in zip(self, other, strict=True)))


class _Stacked(NamedTuple):
    traits: Float[np.ndarray, "turns masks traits"]
    scores: Float[np.ndarray, "turns masks verbs hints+1"]
    start: Float[np.ndarray, "turns masks verbs"]
    wanted: Float[np.ndarray, "turns masks verbs"]

    def shift(self, weights: _Point) -> np.ndarray:
        grids = (weights.by_turn @ _GRID).reshape(-1, *CONCEPT_GRID.shape[1:])
        by_score = self.scores.reshape(-1, len(weights.by_score)) @ weights.by_score
        return self.traits @ grids.mT + by_score.reshape(self.start.shape)

    def pull(self, errors: np.ndarray) -> _Point:
        by_turn = (errors.mT @ self.traits).reshape(len(errors), -1) @ _GRID.T
        return _Point(by_turn, errors.ravel() @ self.scores.reshape(errors.size, -1))


class Correction:
    def __init__(self, variances: Variances) -> None:
        self._variances = variances
        self._by_score = np.array([variances.reader, *[variances.hints] * len(HINTS)], np.float32)
        self._phrases: list[tuple[frozenset, ...]] = []
        self._turns: list[_Stacked] = []
        self._kernel = np.zeros((0, 0), np.float32)
        self._point = _Point(np.zeros((0, len(CONCEPTS)), np.float32), 0 * self._by_score)

    def scores(self, case: Case) -> Float[np.ndarray, "verbs masks"]:
        by_concept = self._likeness(_phrases(case.words)) @ self._point.by_turn
        weights = _Point(by_concept[None], self._by_score * self._point.by_score)
        turn = _Stacked(*(field[None] for field in _one_turn(case, None)))
        return (turn.start + turn.shift(weights))[0].T

    def learn(self, case: Case, wanted: tuple[int, int]) -> None:
        self._phrases.append(_phrases(case.words))
        self._turns.append(_one_turn(case, wanted))
        kernel = np.pad(self._kernel, (0, 1))
        kernel[-1] = kernel[:, -1] = self._likeness(self._phrases[-1])
        kept = slice(-REMEMBERED_TURNS, None)
        self._phrases, self._turns = self._phrases[kept], self._turns[kept]
        self._kernel = kernel[kept, kept]
        by_turn = np.pad(self._point.by_turn, ((0, 1), (0, 0)))[kept]
        self._point = self._fit(self._point._replace(by_turn=by_turn))

    def copy(self) -> Self:
        return copy_with(self, "_phrases", "_turns")

    def snapshot(self) -> dict[str, np.ndarray]:
        turns = map(np.concatenate, zip(*self._turns, strict=True))
        return {
            **dict(zip(_Stacked._fields, turns, strict=True)),
            **self._point._asdict(),
            "ends": np.cumsum([len(turn.start) for turn in self._turns]),
            "kernel": self._kernel,
        }

    def restore(self, utterances: Sequence[Sequence[str]], saved: Snapshot) -> None:
        self._phrases = list(map(_phrases, utterances[-REMEMBERED_TURNS:]))
        fields = (np.split(saved[name], saved["ends"][:-1]) for name in _Stacked._fields)
        self._turns = list(map(_Stacked, *fields))
        self._kernel, self._point = saved["kernel"], _Point(saved["by_turn"], saved["by_score"])

    def _likeness(self, phrases: tuple[frozenset, ...]) -> Float[np.ndarray, " turns"]:
        """Shared words and pairs. Those of long utterances count for less."""
        shares = [
            [len(a & b) / (len(a) * len(b)) ** 0.25 for a, b in zip(phrases, other, strict=True)]
            for other in self._phrases
        ]
        variances = self._variances
        likeness = np.reshape(shares, (-1, 2)) @ (variances.words, variances.pairs)
        return (variances.speaker + likeness).astype(np.float32)

    def _weights(self, point: _Point) -> _Point:
        return _Point(self._kernel @ point.by_turn, self._by_score * point.by_score)

    def _fit(self, point: _Point) -> _Point:
        """Conjugate gradients from the last fit, with the prior as preconditioner."""
        turns = _Stacked(*(padding.stack_padded(field) for field in zip(*self._turns, strict=True)))
        scores = turns.start + turns.shift(self._weights(point))
        scores[turns.traits[..., 0] == 0] = _RULED_OUT
        chances, last = _softmax(scores), None
        for _ in range(_ITERATIONS):
            gradient = turns.pull(turns.wanted - chances).plus(-1, point)
            size = gradient.dot(self._weights(gradient))
            direction = gradient if last is None else gradient.plus(size / last[0], last[1])
            weights = self._weights(direction)
            if (slope := gradient.dot(weights)) < 1e-6:
                break
            shift = turns.shift(weights)
            spread = np.square(shift - (chances * shift).sum((1, 2), keepdims=True))
            # Newton's step along the line, short enough that the curvature still holds.
            step = slope / (np.vdot(chances, spread) + direction.dot(weights))
            step = min(step, 3 / (np.sqrt(spread[scores > _RULED_OUT / 2].max()) + 1e-6))
            point, last = point.plus(step, direction), (size, direction)
            scores += np.float32(step) * shift
            chances = _softmax(scores)
        return point


def _phrases(words: Sequence[str]) -> tuple[frozenset, ...]:
    return frozenset(words), frozenset(itertools.pairwise(["", *words, ""]))


def _one_turn(case: Case, wanted: tuple[int, int] | None) -> _Stacked:
    start = np.where(case.candidates.offered, case.scores[..., 0], np.float32(_RULED_OUT))
    target = np.zeros_like(start)
    if wanted:
        target[wanted] = 1
    return _Stacked(case.candidates.traits, case.scores.swapaxes(0, 1), start.T, target.T)


def _softmax(scores: np.ndarray) -> np.ndarray:
    # The floor keeps subnormal numbers, which are slow, out of the products that follow.
    odds = np.exp(np.maximum(scores - scores.max((1, 2), keepdims=True), -40))
    return odds / odds.sum((1, 2), keepdims=True)
