"""How the words of each turn match those of earlier turns. None of it is learned."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from fastflex_jax.learners.in_context import spellings

# Stores a named value of the present turns, and gives that value of the earlier ones.
HistoryAccess = Callable[[str, Array], Array]


class Overlap(NamedTuple):
    """
    Attributes:
      has_word: whether an earlier turn has this word.
      has_similar_word: whether it has a word that starts or ends as this one does.
      unsaid: whether a word of an earlier turn is absent from this turn.
      features: of each pair of turns, the first of which is their share of words in common.
    """

    same: Bool[Array, "turns words earlier words"]
    has_word: Bool[Array, "turns words earlier"]
    has_similar_word: Bool[Array, "turns words earlier"]
    unsaid: Bool[Array, "turns earlier words"]
    features: Float[Array, "turns earlier features"]


def word_overlap(
    words: Int[Array, "turns words spelling"],
    cells: Int[Array, "turns cells features"],
    ages: Int[Array, "turns earlier"],
    store_and_read_history: HistoryAccess,
) -> Overlap:
    def equal(name: str, keys: Array) -> Array:
        return (keys[:, :, None, None] == store_and_read_history(name, keys)) & (keys != 0)[
            :, :, None, None
        ]

    whole, starts, ends = (words[..., column] for column in spellings.MATCHED)
    is_word = whole != 0
    same, was_word = equal("words", whole), store_and_read_history("is word", is_word)
    has_word, said = same.any(-1), same.any(1)
    pairs = (whole * 31 + jnp.pad(whole, [(0, 0), (1, 0)])[:, :-1]) * is_word
    rarity = is_word / (1 + (has_word & (ages > 0)[:, None]).sum(-1))
    ours, theirs = _share(has_word, is_word), said.sum(-1) / was_word.sum(-1).clip(1)
    has_pair = equal("pairs", pairs).any(-1)
    in_order, unsaid = _share(has_pair, is_word), was_word & ~said
    # This compares no shares, since a GPU's division need not give exactly 1 for `a / a`.
    is_repeat = (has_pair == is_word[..., None]).all(1) & has_pair.any(1) & ~unsaid.any(-1)
    is_repeat &= said.any(-1)
    same_state = (cells[:, None] == store_and_read_history("cells", cells)).all((-2, -1))
    features = [
        *(ours * theirs, ours, theirs, in_order, is_repeat, _share(has_word, rarity)),
        *(same_state, ages == 1, jnp.log(ages.clip(1)) / 3),
    ]
    similar = (equal("starts", starts) | equal("ends", ends)).any(-1)
    return Overlap(same, has_word, similar, unsaid, jnp.stack(features, -1, dtype=float))


def _share(has_word: Bool[Array, "turns words earlier"], weights: Array) -> Array:
    return (has_word * weights[..., None]).sum(1) / weights.sum(1, keepdims=True).clip(1e-6)
