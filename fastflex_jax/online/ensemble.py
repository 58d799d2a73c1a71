"""Algorithm 1 for one session: a buffer of examples, and k copies trained on it."""

from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float, Int, PyTree

from fastflex_jax.online import padding, selection, steps
from fastflex_jax.online.settings import Settings
from fastflex_jax.online.tiles import Program, Shared, Tiler

# The buffer is scored in pieces of one size, so its growth compiles nothing.
_SCORED_AT_ONCE = 16

Example = Mapping[str, np.ndarray]


def draw_examples(settings: Settings, turn: int, pool: int) -> Int[np.ndarray, "copies steps"]:
    """Which of the buffer's first `pool` examples each copy trains on after `turn` turns."""
    rng = np.random.default_rng([settings.seed, 0, turn])
    return rng.integers(pool, size=(settings.copies, settings.steps))


class Ensemble:
    """Holds the state of a session between calls to the pure functions of `steps`.

    Attributes:
      copies: the adapted weights, with a leading axis of copies. A task may replace them between
        turns, for instance to give a new word an embedding.
    """

    def __init__(
        self,
        objective: steps.Objective,
        frozen: Shared,
        copies: PyTree,
        settings: Settings,
        tiler: Tiler | None = None,
    ) -> None:
        self.copies = copies
        self._objective = objective
        self._frozen = frozen
        self._settings = settings
        self._tiler = tiler or Tiler()
        self._buffer: list[Example] = []
        self._longest: dict[str, int] = {}

    def probabilities(
        self, inputs: Example, copies: PyTree | None = None
    ) -> Float[np.ndarray, "copies *outputs"]:
        """What each copy (by default, of `self.copies`) makes of `inputs`, padding included."""
        lengths = self._bucketed(self._lengths(inputs), coarse=True)
        padded = {name: rows[0] for name, rows in _stack([inputs], lengths).items()}
        program = Program(steps.predict_copies, (self._objective,))
        copies = self.copies if copies is None else copies
        return np.asarray(self._tiler.call(program, self._frozen, copies, padded))

    def weights(self, rule: selection.Rule) -> Float[np.ndarray, " copies"]:
        """How much `rule` trusts each copy, given the examples so far."""
        first = 0 if rule.scored is None else max(len(self._buffer) - rule.scored, 0)
        return np.asarray(rule.weigh(self._losses(self._buffer[first:])))

    def predict(self, inputs: Example) -> Float[np.ndarray, "*outputs"] | None:
        """The selected probabilities, or None if every selected copy has diverged."""
        return selection.mix(self.probabilities(inputs), self.weights(self._settings.rule))

    def remember(self, example: Example) -> None:
        """Adds to the buffer without training."""
        self._buffer.append(example)
        for name, length in self._lengths(example).items():
            self._longest[name] = max(length, self._longest.get(name, 0))

    def learn(self, example: Example) -> None:
        self.remember(example)
        settings = self._settings
        pool = len(self._buffer) - settings.rule.held_out
        if pool <= 0 or settings.steps == 0:
            return
        # Examples are gathered on the host, so the buffer's size is in no compiled shape.
        draws = draw_examples(settings, len(self._buffer), pool)
        used, where = np.unique(draws, return_inverse=True)
        stacked = self._stack_as_buffer([self._buffer[index] for index in used])
        examples = {name: rows[where.reshape(draws.shape)] for name, rows in stacked.items()}
        rates = steps.Rates(np.float32(settings.learning_rate), np.float32(settings.l2))
        program = Program(steps.train_copies, (self._objective, settings.optimizer), slow=True)
        self.copies = self._tiler.call(program, self._frozen, self.copies, examples, rates)

    def _losses(self, examples: list[Example]) -> Float[np.ndarray, "copies examples"]:
        program = Program(steps.score_copies, (self._objective,))
        pieces = [np.zeros((self._settings.copies, 0))]
        for start in range(0, len(examples), _SCORED_AT_ONCE):
            piece = examples[start : start + _SCORED_AT_ONCE]
            filled = self._stack_as_buffer(piece + piece[:1] * (_SCORED_AT_ONCE - len(piece)))
            losses = self._tiler.call(program, self._frozen, self.copies, filled)
            pieces.append(np.asarray(losses)[:, : len(piece)])
        joined = np.concatenate(pieces, axis=1)
        return np.where(np.isnan(joined), np.inf, joined)

    def _stack_as_buffer(self, examples: Sequence[Example]) -> Example:
        # Wide tiles fill only if most sessions have one shape, so they pad more.
        return _stack(examples, self._bucketed(self._longest, coarse=self._tiler.width > 1))

    def _lengths(self, example: Example) -> dict[str, int]:
        return {name: len(example[name]) for name in self._objective.buckets if name in example}

    def _bucketed(self, lengths: Mapping[str, int], *, coarse: bool) -> dict[str, int]:
        buckets = self._objective.buckets
        return {
            name: padding.bucket(length, buckets[name][-1:] if coarse else buckets[name])
            for name, length in lengths.items()
        }


def _stack(examples: Sequence[Example], lengths: Mapping[str, int]) -> Example:
    return {
        name: padding.stack_padded([example[name] for example in examples], lengths.get(name))
        for name in examples[0]
    }
