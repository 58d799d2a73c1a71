"""Algorithm 1 for one session: a buffer of examples, and k copies trained on it."""

from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float, Int, PyTree

from fastflex_jax.errors import InputError
from fastflex_jax.online import padding, selection, steps
from fastflex_jax.online.padding import Shape
from fastflex_jax.online.settings import Settings
from fastflex_jax.online.tiles import Program, Shared, Tiler

# The buffer is scored in pieces of one size, so its growth compiles nothing.
_SCORED_AT_ONCE = 16

Example = Mapping[str, np.ndarray]


def draw_examples(
    settings: Settings, turn: int, sizes: Int[np.ndarray, " pool"]
) -> Int[np.ndarray, "steps copies"]:
    """Which examples each copy trains on after `turn` turns, given a size class for each.

    Each copy draws its own examples, uniformly and independently. Each sorts them by size, and all
    then shuffle in the same way. For any one copy that is still a sequence of independent uniform
    draws, but at each step the copies hold examples of about one size, and little is padding.
    """
    rng = np.random.default_rng([settings.seed, 0, turn])
    shuffle = rng.permutation(settings.steps)
    draws = rng.integers(len(sizes), size=(settings.copies, settings.steps))
    by_size = np.argsort(sizes[draws], axis=1, kind="stable")
    return np.take_along_axis(draws, by_size[:, shuffle], axis=1).T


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
        self._sizes: list[int] = []
        self._longest: Shape = {}

    def probabilities(
        self, inputs: Example, copies: PyTree | None = None
    ) -> Float[np.ndarray, "copies *outputs"]:
        """What each copy (by default, of `self.copies`) makes of `inputs`, padding included."""
        shape = padding.doubled_to_fit(self._objective.shapes[-1], self._shape_of(inputs))
        padded = {name: rows[0] for name, rows in _stack([inputs], shape).items()}
        program = Program(steps.predict_copies, (self._objective,))
        copies = self.copies if copies is None else copies
        return np.asarray(self._tiler.call(program, self._frozen, copies, padded))

    def weights(self, rule: selection.Rule) -> Float[np.ndarray, " copies"]:
        """How much `rule` trusts each copy, given the examples so far."""
        first = 0 if rule.scored is None else max(len(self._buffer) - rule.scored, 0)
        weights, copies = np.asarray(rule.weigh(self._losses(first))), self._settings.copies
        if weights.shape != (copies,):
            raise InputError(
                f"the rule {rule.name!r} must give one weight for each of the {copies} copies, "
                f"not an array of shape {weights.shape}"
            )
        return weights

    def predict(self, inputs: Example) -> Float[np.ndarray, "*outputs"] | None:
        """The selected probabilities, or None if every selected copy has diverged."""
        return selection.mix(self.probabilities(inputs), self.weights(self._settings.rule))

    def remember(self, example: Example) -> None:
        """Adds to the buffer without training."""
        shape = self._shape_of(example)
        self._buffer.append(example)
        self._sizes.append(int(padding.first_fit(self._objective.shapes, shape)))
        self._longest = padding.envelope([self._longest, shape])

    def learn(self, example: Example) -> None:
        self.remember(example)
        settings, turn = self._settings, len(self._buffer)
        pool = turn - settings.rule.held_out
        if pool <= 0 or settings.steps == 0:
            return
        examples, fits = self._gather(draw_examples(settings, turn, np.array(self._sizes[:pool])))
        rates = steps.Rates(np.float32(settings.learning_rate), np.float32(settings.l2))
        program = Program(steps.train_copies, (self._objective, settings.optimizer), slow=True)
        self.copies = self._tiler.call(program, self._frozen, self.copies, examples, rates, fits)

    def _losses(self, first: int) -> Float[np.ndarray, "copies examples"]:
        """Losses on the buffer from `first` on. A diverged copy's are infinite."""
        losses = np.zeros((self._settings.copies, len(self._buffer) - first))
        by_size = np.argsort(self._sizes[first:], kind="stable")
        program = Program(steps.score_copies, (self._objective,))
        for start in range(0, len(by_size), _SCORED_AT_ONCE):
            piece = by_size[start : start + _SCORED_AT_ONCE]
            examples, fit = self._gather(first + np.resize(piece, _SCORED_AT_ONCE))
            scored = self._tiler.call(program, self._frozen, self.copies, examples, fit)
            losses[:, piece] = np.asarray(scored)[:, : len(piece)]
        return np.where(np.isnan(losses), np.inf, losses)

    def _gather(
        self, indices: Int[np.ndarray, "*batches batch"]
    ) -> tuple[Example, Int[np.ndarray, "*batches"] | None]:
        """Padded batches of the buffer's examples, and which shape each batch can be cut down to.

        Gathering on the host keeps the size of the buffer out of every compiled shape.
        """
        used, where = np.unique(indices, return_inverse=True)
        chosen, where = [self._buffer[index] for index in used], where.reshape(indices.shape)
        shapes, fits = self._objective.shapes, None
        if self._tiler.width > 1 or len(shapes) == 1:
            # The sessions of a wide tile cannot each take their own branch.
            shape = padding.doubled_to_fit(shapes[-1], self._longest)
        elif padding.first_fit(shapes, self._longest) == 0:
            shape = shapes[0]  # This compiles in a fraction of the time.
        else:
            spare = {name: 2 * length for name, length in shapes[-1].items()}
            shape = padding.doubled_to_fit(spare, self._longest)
            lengths = {name: np.array([len(one[name]) for one in chosen]) for name in shape}
            fits = padding.first_fit(shapes, {n: lengths[n][where].max(-1) for n in shape})
        return {name: rows[where] for name, rows in _stack(chosen, shape).items()}, fits

    def _shape_of(self, example: Example) -> Shape:
        return {name: len(example[name]) for name in self._objective.shapes[-1] if name in example}


def _stack(examples: Sequence[Example], shape: Shape) -> Example:
    return {
        name: padding.stack_padded([example[name] for example in examples], shape.get(name))
        for name in examples[0]
    }
