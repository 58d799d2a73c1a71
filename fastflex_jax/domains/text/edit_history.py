"""For each utterance of a session, the edits of tokens that best explain its last few uses.

>>> from fastflex_jax.domains.text.alignment import parse
>>> history = History().learned(("flip",), parse(tuple("a|b")), parse(tuple("b|a")))
>>> history.replayed(("flip",), parse(tuple("c|d")))
('d', '|', 'c')
"""

import functools
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from fastflex_jax.domains.text import token_edits
from fastflex_jax.domains.text.alignment import Segmented, Tokens, align
from fastflex_jax.domains.text.token_edits import Edit, Style

Words = tuple[str, ...]
# The turns that are searched for similar utterances, and the utterances that are kept.
RECENT, _UTTERANCES = 128, 2048
# For each utterance: its uses, and the edits that do and do not explain the last of them.
USES, _FITTING, _FAILING = 6, 8, 3
# How much less each earlier use of an utterance counts, so that a new meaning soon wins.
_DECAY = 0.7
_NONE: Mapping[Any, Any] = MappingProxyType({})


class Use(NamedTuple):
    number: int
    words: Words
    word_set: frozenset[str]
    state: Segmented
    target: Tokens
    edits: Mapping[Edit, Style]
    written: Tokens


class Hypothesis(NamedTuple):
    """`record` has whether it explains each use of an utterance, the latest first."""

    edit: Edit
    style: Style
    record: tuple[bool, ...]

    @property
    def score(self) -> float:
        return _score(self.record)


class Meaning(NamedTuple):
    """An utterance's last uses, the latest first, and its hypotheses, the best first."""

    uses: tuple[Use, ...]
    hypotheses: tuple[Hypothesis, ...]


class History(NamedTuple):
    """A session so far. It never changes, and its size is bounded.

    Attributes:
      styles: how often edits of each style have predicted an utterance's next use, and were tried.
    """

    turns: tuple[Use, ...] = ()
    meanings: Mapping[Words, Meaning] = _NONE
    styles: Mapping[Style, tuple[int, int]] = _NONE

    def learned(self, words: Words, state: Segmented, target: Segmented) -> "History":
        written = tuple(token for change in align(state, target)[1] for token in change.new)
        number, described = self.count_of_turns, token_edits.describe(state, target)
        turn = Use(number, words, frozenset(words), state, target.tokens, described, written)
        meanings, styles = dict(self.meanings), dict(self.styles)
        uses, old = meanings.pop(words, Meaning((), ()))
        found = {}
        for edit, style, record in old:
            found[edit] = Hypothesis(edit, style, (_fits(edit, turn), *record[: USES - 1]))
            right, tried = styles.get(style, (0, 0))
            styles[style] = right + found[edit].record[0], tried + 1
        uses = uses[: USES - 1]
        # While some edit has never been wrong, no other could rank above it.
        is_settled = any(all(each.record) and len(each.record) > 2 for each in found.values())
        new = [] if is_settled else [*described.items(), *_unions(list(found.values()), turn)]
        for edit, style in new:
            if edit not in found:
                found[edit] = Hypothesis(edit, style, (True, *_record(edit, uses)))
        ranked = sorted(found.values(), key=lambda each: _rank(each, styles))
        # The last use may be a slip, or the first with a new meaning, so both readings are kept.
        fitting, failing = ([each for each in ranked if each.record[0] == fits] for fits in (1, 0))
        kept = sorted(fitting[:_FITTING] + failing[:_FAILING], key=lambda each: -each.score)
        meanings[words] = Meaning((turn, *uses), tuple(kept))
        if len(meanings) > _UTTERANCES:
            del meanings[next(iter(meanings))]
        return History((*self.turns[1 - RECENT :], turn), meanings, styles)

    def replayed(self, words: Words, state: Segmented) -> Tokens | None:
        """The state after the edit that these words last made, or None if they are new."""
        hypotheses = self.meanings[words].hypotheses if words in self.meanings else ()
        results = (token_edits.apply(each.edit, state) for each in hypotheses if each.record[0])
        return next((result.tokens for result in results if result), None)

    @property
    def count_of_turns(self) -> int:
        return self.turns[-1].number + 1 if self.turns else 0


@functools.cache
def _score(record: tuple[bool, ...]) -> float:
    return sum(_DECAY**age for age, is_right in enumerate(record) if is_right)


def _fits(edit: Edit, turn: Use) -> bool:
    return edit in turn.edits or token_edits.explains(edit, turn.state, turn.target)


def _record(edit: Edit, uses: Sequence[Use]) -> Iterator[bool]:
    """It stops at the first use that the edit does not explain."""
    for use in uses:
        yield (is_right := _fits(edit, use))
        if not is_right:
            return


def _unions(old: Sequence[Hypothesis], turn: Use) -> Iterator[tuple[Edit, Style]]:
    """A use shows only the parts of an edit that had work to do. A light may already be on."""
    for edit, style, record in old:
        if record[0] or not record[1] or style.value == token_edits.COPIED:
            continue
        for new, new_style in turn.edits.items():
            if new_style == style and new.is_whole == edit.is_whole:
                union = Edit(edit.rules | new.rules, new.is_whole)
                if _fits(union, turn):
                    yield union, style


def _rank(hypothesis: Hypothesis, styles: Mapping[Style, tuple[int, int]]) -> tuple:
    right, tried = styles.get(hypothesis.style, (0, 0))
    reliability = round((right + 1) / (tried + 2), 1)
    return -hypothesis.score, hypothesis.edit.size, -reliability
