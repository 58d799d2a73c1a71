"""Proposes whole earlier edits for a new turn, each with the evidence for it. Nothing is trained.

For each utterance, it keeps the edits that best explain that utterance's last few uses. A new one
may be composed of known ones. The network weighs these proposals against its own answer.

>>> from fastflex_jax.meta.alignment import parse
>>> history = History().learned(("flip",), parse(tuple("a|b")), parse(tuple("b|a")))
>>> history.recall(("flip",), parse(tuple("c|d"))).proposals[0].result.tokens
('d', '|', 'c')
"""

import collections
import functools
import heapq
import math
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from fastflex_jax.meta import composition, edits
from fastflex_jax.meta.alignment import Segmented, Tokens, align, parse
from fastflex_jax.meta.composition import Example, Words
from fastflex_jax.meta.edits import Edit, Result, Style

PROPOSALS, FEATURES = 6, 38
# The earlier tokens that are on offer at a turn.
TOKENS = 12
# The turns that are searched for similar utterances, and the utterances that are kept.
_RECENT, _UTTERANCES = 128, 2048
# For each utterance: its uses, and the edits that do and do not explain the last of them.
_USES, _FITTING, _FAILING = 6, 8, 3
_NEIGHBOURS, _EDITS_OF_A_NEIGHBOUR, _WITNESSES, _EXAMPLES = 3, 3, 12, 24
# How much less each earlier use of an utterance counts, so that a new meaning soon wins.
_DECAY = 0.7
_NONE: Mapping[Any, Any] = MappingProxyType({})


class _Turn(NamedTuple):
    number: int
    words: Words
    word_set: frozenset[str]
    state: Segmented
    target: Tokens
    edits: Mapping[Edit, Style]
    written: Tokens


class _Hypothesis(NamedTuple):
    """`record` has whether it explains each use of an utterance, the latest first."""

    edit: Edit
    style: Style
    record: tuple[bool, ...]

    @property
    def score(self) -> float:
        return _score(self.record)


class _Meaning(NamedTuple):
    """An utterance's last uses, the latest first, and its hypotheses, the best first."""

    uses: tuple[_Turn, ...]
    hypotheses: tuple[_Hypothesis, ...]


class Proposal(NamedTuple):
    result: Result
    features: list[float]


class Recalled(NamedTuple):
    """Distinct proposals, and the tokens that similar turns wrote. The best of each come first."""

    proposals: list[Proposal]
    tokens: list[str]


class History(NamedTuple):
    """A session so far. It never changes, and its size is bounded.

    Attributes:
      styles: how often edits of each style have predicted an utterance's next use, and were tried.
    """

    turns: tuple[_Turn, ...] = ()
    meanings: Mapping[Words, _Meaning] = _NONE
    styles: Mapping[Style, tuple[int, int]] = _NONE

    def learned(self, words: Words, state: Segmented, target: Segmented) -> "History":
        written = tuple(token for change in align(state, target)[1] for token in change.new)
        number, described = self._count, edits.describe(state, target)
        turn = _Turn(number, words, frozenset(words), state, target.tokens, described, written)
        meanings, styles = dict(self.meanings), dict(self.styles)
        uses, old = meanings.pop(words, _Meaning((), ()))
        found = {}
        for edit, style, record in old:
            found[edit] = _Hypothesis(edit, style, (_fits(edit, turn), *record[: _USES - 1]))
            right, tried = styles.get(style, (0, 0))
            styles[style] = right + found[edit].record[0], tried + 1
        uses = uses[: _USES - 1]
        # While some edit has never been wrong, no other could rank above it.
        is_settled = any(all(each.record) and len(each.record) > 2 for each in found.values())
        new = [] if is_settled else [*described.items(), *_unions(list(found.values()), turn)]
        for edit, style in new:
            if edit not in found:
                found[edit] = _Hypothesis(edit, style, (True, *_record(edit, uses)))
        ranked = sorted(found.values(), key=lambda each: _rank(each, styles))
        # The last use may be a slip, or the first with a new meaning, so both readings are kept.
        fitting, failing = ([each for each in ranked if each.record[0] == fits] for fits in (1, 0))
        kept = sorted(fitting[:_FITTING] + failing[:_FAILING], key=lambda each: -each.score)
        meanings[words] = _Meaning((turn, *uses), tuple(kept))
        if len(meanings) > _UTTERANCES:
            del meanings[next(iter(meanings))]
        return History((*self.turns[1 - _RECENT :], turn), meanings, styles)

    def recall(self, words: Words, state: Segmented) -> Recalled:
        said = frozenset(words)
        similar = [
            (len(said & turn.word_set) / len(said | turn.word_set), turn.number, turn)
            for turn in self.turns
        ]
        nearest = (examples := heapq.nlargest(_EXAMPLES, similar))[:_WITNESSES]
        others = dict.fromkeys(turn.words for _, _, turn in nearest if turn.words != words)
        own = self.meanings.get(words) or self._composed(words, state, examples)
        sources = [own, *(self.meanings[each] for each in list(others)[:_NEIGHBOURS])]
        votes: dict[Tokens, list[tuple[Result, _Meaning, _Hypothesis]]] = {}
        for meaning in sources:
            if len(votes) >= PROPOSALS:
                break
            for each in meaning.hypotheses[: None if meaning is own else _EDITS_OF_A_NEIGHBOUR]:
                if result := edits.apply(each.edit, state):
                    votes.setdefault(result.tokens, []).append((result, meaning, each))
        proposals = []
        for rank, voters in enumerate(list(votes.values())[:PROPOSALS]):
            result, meaning, best = voters[0]
            best_count = sum(each.score == best.score and m is meaning for _, m, each in voters)
            features = [
                *(1, rank == 0, rank / PROPOSALS, not result.changes, len(result.changes) > 1),
                *(best_count / 6, len({id(m) for _, m, _ in voters}) / 2),
                *self._about_the_utterance(words, meaning.uses, result),
                *self._about_the_edit(best, meaning),
                *_about_similar_turns(best.edit, said, nearest),
            ]
            proposals.append(Proposal(result, features))
        return Recalled(proposals, _likely_tokens(similar))

    def replayed(self, words: Words, state: Segmented) -> Tokens | None:
        """The state after the edit that these words last made, or None if they are new."""
        hypotheses = self.meanings[words].hypotheses if words in self.meanings else ()
        results = (edits.apply(each.edit, state) for each in hypotheses if each.record[0])
        return next((result.tokens for result in results if result), None)

    @property
    def _count(self) -> int:
        return self.turns[-1].number + 1 if self.turns else 0

    def _composed(
        self, words: Words, state: Segmented, similar: Sequence[tuple[float, int, _Turn]]
    ) -> _Meaning:
        """As if these words had just been used, with the record of the rules that read them."""
        examples = (Example(turn.words, turn.state, turn.target) for _, _, turn in similar)
        hypotheses = []
        for tokens, right, tried in composition.compose(words, state, self._edit_of, examples):
            record = sorted([True] * right + [False] * (tried - right), reverse=2 * right > tried)
            for edit, style in list(edits.describe(state, parse(tokens)).items())[:1]:
                hypotheses.append(_Hypothesis(edit, style, tuple(record[:_USES]) or (False, True)))
        use = _Turn(self._count - 1, words, frozenset(words), state, (), _NONE, ())
        return _Meaning((use,) * len(hypotheses[0].record) if hypotheses else (), tuple(hypotheses))

    def _edit_of(self, words: Words) -> Edit | None:
        meaning = self.meanings.get(words)
        return meaning.hypotheses[0].edit if meaning and meaning.hypotheses else None

    def _about_the_utterance(self, words: Words, uses: Sequence[_Turn], result: Result) -> list:
        said, last = set(words), uses[0]
        unsaid = last.word_set - said
        return [
            *(last.words == words, words in self.meanings, 1 / len(uses)),
            *(len(said & last.word_set) / len(each) for each in (said, last.word_set)),
            math.log(min(self._count - last.number, _RECENT)) / 3,
            # Such a token was probably an argument of the earlier utterance.
            any(token.casefold() in unsaid for change in result.changes for token in change.new),
        ]

    def _about_the_edit(self, hypothesis: _Hypothesis, meaning: _Meaning) -> list:
        _, style, record = hypothesis
        right, tried = self.styles.get(style, (0, 0))
        return [
            *(record[age : age + 1] == (each,) for age in range(3) for each in (True, False)),
            *(hypothesis.score / 2, hypothesis.score - meaning.hypotheses[0].score),
            *((right + 1) / (tried + 2), 2 / (tried + 2)),
            *(style.place == each for each in edits.PLACES[1:]),
            *(style.span == edits.WHOLE, style.span > edits.WHOLE, style.span == edits.NEARER),
            *(style.value == each for each in edits.VALUES[1:]),
        ]


@functools.cache
def _score(record: tuple[bool, ...]) -> float:
    return sum(_DECAY**age for age, is_right in enumerate(record) if is_right)


def _fits(edit: Edit, turn: _Turn) -> bool:
    return edit in turn.edits or edits.explains(edit, turn.state, turn.target)


def _record(edit: Edit, uses: Sequence[_Turn]) -> Iterator[bool]:
    """It stops at the first use that the edit does not explain."""
    for use in uses:
        yield (is_right := _fits(edit, use))
        if not is_right:
            return


def _unions(old: Sequence[_Hypothesis], turn: _Turn) -> Iterator[tuple[Edit, Style]]:
    """A use shows only the parts of an edit that had work to do. A light may already be on."""
    for edit, style, record in old:
        if record[0] or not record[1] or style.value == edits.COPIED:
            continue
        for new, new_style in turn.edits.items():
            if new_style == style and new.is_whole == edit.is_whole:
                union = Edit(edit.rules | new.rules, new.is_whole)
                if _fits(union, turn):
                    yield union, style


def _rank(hypothesis: _Hypothesis, styles: Mapping[Style, tuple[int, int]]) -> tuple:
    right, tried = styles.get(hypothesis.style, (0, 0))
    reliability = round((right + 1) / (tried + 2), 1)
    return -hypothesis.score, hypothesis.edit.size, -reliability


def _about_similar_turns(
    edit: Edit, said: frozenset[str], nearest: Sequence[tuple[float, int, _Turn]]
) -> list:
    """How many of them made this edit, and whether the words that those share were said again."""
    alike = [(similarity, turn) for similarity, _, turn in nearest if edit in turn.edits]
    common = frozenset.intersection(*(turn.word_set for _, turn in alike)) if alike else frozenset()
    weight = sum(each**3 for each, _ in alike) / (sum(each**3 for each, _, _ in nearest) + 0.05)
    return [weight, math.log1p(len(alike)) / 2, bool(common) and common <= said, len(alike) > 1]


def _likely_tokens(similar: Sequence[tuple[float, int, _Turn]]) -> list[str]:
    scores: dict[str, float] = collections.defaultdict(float)
    for similarity, _, turn in reversed(similar):
        for token in turn.written:
            scores[token] = max(scores[token], similarity) + 0.02
    return heapq.nlargest(TOKENS, scores, key=scores.__getitem__)
