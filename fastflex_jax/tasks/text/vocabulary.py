"""What a text model knows of its domain's words and tokens, as counted in its training data."""

import collections
import dataclasses
import functools
from collections.abc import Mapping, Sequence

from fastflex_jax.errors import require_choice, require_range
from fastflex_jax.sessions import utterances
from fastflex_jax.sessions.turns import Turn
from fastflex_jax.tasks.text import mentions, texts

# The first rows of the tables, after 0, which pads.
UNKNOWN, START, FINISH = 1, 2, 3
MAX_WORDS, MAX_ENTRIES = 8192, 2048
_ALWAYS_SPELLED, _ANY_LENGTH = 3, 6


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """
    Attributes:
      kind: "words" or "characters".
      words: those of utterances that have embeddings of their own, commonest first.
      tokens: the same for the tokens of states.
      entries: the tokens that it can write without copying them.
      longest_spelling: the length of the longest word whose characters it can copy.
    """

    kind: str
    words: tuple[str, ...]
    tokens: tuple[str, ...]
    entries: tuple[str, ...]
    longest_spelling: int

    def __post_init__(self) -> None:
        require_choice("tokens", self.kind, texts.TOKENS)
        require_range("longest_spelling", self.longest_spelling, 0, utterances.MAX_CHARACTERS)

    @classmethod
    def of(cls, turns: Sequence[Turn], kind: str) -> "Vocabulary":
        longest = _longest_spelling(turns) if kind == "characters" else 0
        words, tokens, entries = (collections.Counter[str]() for _ in range(3))
        for state, utterance, target in turns:
            said, cells = mentions.read(utterance, kind, longest), texts.split(state, kind)
            words.update(said.words)
            tokens.update(cells)
            at_hand = {*cells, *(piece.text for piece in said.pieces)}
            entries.update(token for token in texts.split(target, kind) if token not in at_hand)
        # Rare words are left out, so that training meets unknown ones.
        least = max(len(turns) // 20_000, 2)
        known = (
            tuple(text for text, count in each.most_common(MAX_WORDS) if count >= least)
            for each in (words, tokens)
        )
        written = tuple(text for text, _ in entries.most_common(MAX_ENTRIES))
        return cls(kind, next(known), next(known), written, longest)

    @functools.cached_property
    def word_rows(self) -> Mapping[str, int]:
        return {word: row for row, word in enumerate(self.words, start=UNKNOWN + 1)}

    @functools.cached_property
    def token_rows(self) -> Mapping[str, int]:
        return {texts.normalized(t): row for row, t in enumerate(self.tokens, start=FINISH + 1)}


def _longest_spelling(turns: Sequence[Turn]) -> int:
    """Spelling out every word would be slow, and most domains only ever spell short ones."""
    lengths = collections.Counter(
        len(word)
        for state, utterance, target in turns
        for word in utterances.split_words(utterance)
        if (word in state.lower()) != (word in target.lower())
    )
    longest = max((n for n, count in lengths.items() if 200 * count > len(turns)), default=0)
    return max(longest, _ALWAYS_SPELLED) if longest < _ANY_LENGTH else utterances.MAX_CHARACTERS
