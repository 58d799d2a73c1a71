"""Two classes of tokens that tend to alternate, as vowels and consonants do. Nothing is trained.

This is Sukhotin's algorithm (1962), on the states of a session. It knows no alphabet. With it, what
a word was seen to do to some tokens of a class carries over to the others.

>>> words = [[ord(letter) for letter in word] for word in ("banana", "limit", "medal", "robin")]
>>> "".join(map(chr, hubs(counted(None, words))))
'aieo'
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
from jaxtyping import Int

from fastflex_jax.learners.in_context.associations import VALUES

# How often each two tokens have stood side by side, by their numbers as values of keys.
Neighbours = Int[np.ndarray, "values values"]


def counted(earlier: Neighbours | None, segments: Iterable[Sequence[int]]) -> Neighbours:
    counts = np.zeros((VALUES, VALUES), np.int32) if earlier is None else earlier.copy()
    for segment in segments:
        for left, right in pairwise(segment):
            if left != right:
                counts[left, right] += 1
                counts[right, left] += 1
    return counts


def hubs(counts: Neighbours) -> list[int]:
    """One class. A token joins it while it stands beside the other class more than beside this."""
    margins, chosen = counts.sum(1), []
    while margins[best := int(margins.argmax())] > 0:
        chosen.append(best)
        margins -= 2 * counts[best]
        margins[best] = 0
    return chosen
