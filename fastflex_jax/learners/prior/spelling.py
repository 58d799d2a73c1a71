"""From what was typed to words, forgiving slips.

>>> Speller(["add", "red", "orange", "1st"]).words("addred oragne 1st pos2")
['add', 'red', 'orange', '1st', 'pos', '2']
"""

import functools
import re
from collections.abc import Sequence

from fastflex_jax.learners.prior import network
from fastflex_jax.sessions.utterances import split_words

# Shorter words are too easily one slip from another word, or part of one.
_SHORTEST_SLIP, _SHORTEST_PART, _LONGEST_COMPOUND = 5, 3, 24


class Speller:
    def __init__(self, vocabulary: Sequence[str]) -> None:
        self._ids = {word: row for row, word in enumerate(vocabulary, start=network.FIRST_WORD)}
        self._mended = functools.lru_cache(maxsize=2**14)(self._mend)

    def words(self, utterance: str) -> list[str]:
        return [part for word in split_words(utterance) for part in self._mended(word)]

    def ids(self, words: Sequence[str]) -> list[int]:
        return [self._ids.get(word, network.UNKNOWN) for word in words]

    def _mend(self, word: str) -> tuple[str, ...]:
        from rapidfuzz import distance, process  # The other learners must work without it.

        if word in self._ids or len(word) > _LONGEST_COMPOUND:
            return (word,)
        if len(parts := re.findall(r"\d+(?:st|nd|rd|th)?|\D+", word)) > 1:
            return tuple(mended for part in parts for mended in self._mended(part))
        if len(word) >= _SHORTEST_SLIP and (
            near := process.extractOne(
                word, self._ids.keys(), scorer=distance.OSA.distance, score_cutoff=1
            )
        ):
            return (near[0],)
        return self._known_parts(word) or (word,)

    def _known_parts(self, word: str) -> tuple[str, ...]:
        if word in self._ids:
            return (word,)
        for cut in range(len(word) - _SHORTEST_PART, _SHORTEST_PART - 1, -1):
            if word[:cut] in self._ids and (rest := self._known_parts(word[cut:])):
                return (word[:cut], *rest)
        return ()
