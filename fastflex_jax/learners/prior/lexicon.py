"""Beliefs about what each of a speaker's words means, whatever their language.

Each word is taken to mean one concept. It is said at some rate when that concept holds, and hardly
ever otherwise. With Beta priors on the two rates, the posterior follows exactly from counts.
Silence is evidence too: if the word for red is not said, the change is unlikely to be about red.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float
from scipy import special

from fastflex_jax.domains.blocks.world import COLOURS
from fastflex_jax.engine.learners import copy_with
from fastflex_jax.learners.prior.candidates import CONCEPTS

# Imagined turns on which a word was said, and was not.
_WHEN_IT_HOLDS = (0.6, 0.5)
_OTHERWISE = (0.1, 8.0)
_ODDS = {
    "anything": 40,
    "remove": 15,
    "add": 15,
    **dict.fromkeys(COLOURS, 8),
    **dict.fromkeys(("all piles", "every", "except", "leftmost block", "rightmost block"), 4),
    **{concept: 3 for concept in CONCEPTS if concept.endswith((" pile", "all but it"))},
}
_LOG_PRIOR = np.log([_ODDS.get(concept, 1) for concept in CONCEPTS])


class Beliefs(NamedTuple):
    """A row for each word heard. A word's chance of being said is `base + gain @ concepts`."""

    meanings: Float[np.ndarray, "words concepts"]
    base: Float[np.ndarray, " words"]
    gain: Float[np.ndarray, "words concepts"]


class Lexicon:
    """
    Attributes:
      rows: each word's row in `beliefs` and `heard`.
    """

    def __init__(self) -> None:
        self.rows: dict[str, int] = {}
        self._turns, self._held = 0, np.zeros(len(CONCEPTS))
        self._together = np.zeros((0, len(CONCEPTS)))

    @property
    def heard(self) -> Float[np.ndarray, " words"]:
        return self._together[:, CONCEPTS.index("anything")]

    def learn(self, words: Sequence[str], concepts: Float[np.ndarray, " concepts"]) -> None:
        said = [self.rows.setdefault(word, len(self.rows)) for word in dict.fromkeys(words)]
        new = np.zeros((len(self.rows) - len(self._together), len(CONCEPTS)))
        self._together = np.concatenate([self._together, new])
        self._together[said] += concepts
        self._turns, self._held = self._turns + 1, self._held + concepts
        vars(self).pop("beliefs", None)

    def copy(self) -> Self:
        return copy_with(self, "rows")

    def names(self) -> Float[np.ndarray, "words concepts"]:
        """The posterior over the concepts that a word could name: those that make it likelier.

        In `beliefs`, a word that avoids a concept is tied to it too, since that helps to predict.
        """
        evidence, when_it_holds, otherwise = self._evidence()
        possible = (when_it_holds > otherwise) & (self._together > 0)
        possible[:, CONCEPTS.index("anything")] = True
        return special.softmax(np.where(possible, evidence, -np.inf), axis=1)

    @functools.cached_property
    def beliefs(self) -> Beliefs:
        evidence, when_it_holds, otherwise = self._evidence()
        meanings = special.softmax(evidence, axis=1)
        base, gain = (meanings * otherwise).sum(1), meanings * (when_it_holds - otherwise)
        return Beliefs(*(part.astype(np.float32) for part in (meanings, base, gain)))

    def _evidence(self) -> list[Float[np.ndarray, "words concepts"]]:
        """Each concept's log posterior up to a constant, and the word's two rates under it."""
        apart = self.heard[:, None] - self._together
        cases = (
            (self._together, self._held, _WHEN_IT_HOLDS),
            (apart, self._turns - self._held, _OTHERWISE),
        )
        evidence, rates = _LOG_PRIOR, []
        for said, turns, (yes, no) in cases:
            counts = np.arange(self._turns + 1)
            # The log of the Beta function, by table, since every count is a small whole number.
            for part, extra in ((said, yes), (turns - said, no)):
                evidence = evidence + special.gammaln(counts + extra)[part.astype(int)]
            evidence = evidence - special.gammaln(turns + yes + no)
            rates.append((said + yes) / (turns + yes + no))
        return [evidence, *rates]
