"""What a text model knows of its domain's words and tokens, as counted in its training data."""

import collections
import dataclasses
import functools
from collections.abc import Mapping, Sequence

from fastflex_jax.domains.text import texts
from fastflex_jax.errors import require_choice, require_range
from fastflex_jax.learners.in_context.text import mentions
from fastflex_jax.sessions import utterances
from fastflex_jax.sessions.turns import Request, Turn

# The first rows of the tables, after 0, which pads.
UNKNOWN, START, FINISH = 1, 2, 3
MAX_WORDS, MAX_ENTRIES = 8192, 2048
# As a kind of token: characters, until the session shows a state with a space, and then words.
EITHER = "either"


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """
    Attributes:
      kind: "words", "characters" or `EITHER`.
      words: those of utterances that have embeddings of their own, commonest first.
      tokens: the same for the tokens of states.
      entries: the tokens that it can write without copying them.
      longest_spelling: the length of the longest word whose characters it can copy.
      version: the model's format. Version 1 splits states and utterances in its own way.
    """

    kind: str
    words: tuple[str, ...] = ()
    tokens: tuple[str, ...] = ()
    entries: tuple[str, ...] = ()
    longest_spelling: int = utterances.MAX_CHARACTERS
    version: int = 2

    def __post_init__(self) -> None:
        require_choice("tokens", self.kind, (*texts.TOKENS, EITHER))
        require_range("longest_spelling", self.longest_spelling, 0, utterances.MAX_CHARACTERS)

    def read(
        self, request: Request, kind: str | None = None, units: frozenset[str] = frozenset()
    ) -> mentions.Mentions:
        kind, is_new = kind or self.kind, self.version > 1
        said = mentions.read(request.utterance, kind, self.longest_spelling, is_new, units)
        return mentions.in_state(said, request.state) if is_new and kind != "words" else said

    def extended(self, turns: Sequence[Turn]) -> "Vocabulary":
        """With what is common in these turns, after all that it already has."""
        words, tokens, entries = (collections.Counter[str]() for _ in range(3))
        for state, utterance, target in turns:
            said, cells = self.read(Request(state, utterance)), texts.split(state, self.kind)
            words.update(said.words)
            tokens.update(cells)
            at_hand = {*cells, *(piece.text for piece in said.pieces)}
            entries.update(t for t in texts.split(target, self.kind) if t not in at_hand)

        def added(known: tuple, counts: collections.Counter, least: int, most: int) -> tuple:
            common = (text for text, count in counts.most_common(most) if count >= least)
            return tuple(dict.fromkeys([*known, *common]))[: max(most, len(known))]

        # Rare words are left out, so that training meets unknown ones.
        least = max(len(turns) // 20_000, 2)
        return dataclasses.replace(
            self,
            words=added(self.words, words, least, MAX_WORDS),
            tokens=added(self.tokens, tokens, least, MAX_WORDS),
            entries=added(self.entries, entries, 1, MAX_ENTRIES),
        )

    @functools.cached_property
    def word_rows(self) -> Mapping[str, int]:
        return {word: row for row, word in enumerate(self.words, start=UNKNOWN + 1)}

    @functools.cached_property
    def token_rows(self) -> Mapping[str, int]:
        return {texts.normalized(t): row for row, t in enumerate(self.tokens, start=FINISH + 1)}
