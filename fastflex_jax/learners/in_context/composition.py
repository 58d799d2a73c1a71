"""Reads a new utterance as known ones, joined by words whose use earlier turns have shown.

A turn shows a rule if doing its known parts in some order gives its target. So "hop twice" shows
that "X twice" is X and X again. Rules nest, and longer turns show which one goes inside the other.

>>> from fastflex_jax.domains.text import token_edits as edits
>>> empty = parse(())
>>> known = {(w,): next(iter(edits.describe(empty, parse((w[0],))))) for w in ("hop", "jog")}
>>> shown = [Example(("hop", "twice"), empty, ("h", "h"))]
>>> compose(("jog", "twice"), empty, known.get, shown)
[Composed(tokens=('j', 'j'), right=1, tried=1)]
"""

import collections
import contextlib
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from fastflex_jax.domains.text.alignment import Segmented, Tokens, parse
from fastflex_jax.domains.text.token_edits import Edit, apply

Words = tuple[str, ...]
_MOST_WORDS, _MOST_STEPS, _MOST_EDITS, _MOST_TOKENS = 16, 4, 32, 256
_READINGS, _PARTS = 4, 8
# Repeated words have exponentially many readings. So learning the rules, and then reading the
# utterance, may each do only this much work. A unit takes one or two microseconds.
_MOST_WORK = 60_000


class Example(NamedTuple):
    words: Words
    state: Segmented
    target: Tokens


class Composed(NamedTuple):
    """A result, with the record of the least certain choice that led to it."""

    tokens: Tokens
    right: int
    tried: int


class _Rule(NamedTuple):
    """`pattern` has None for each of one or two parts, and `steps` has the order to do them in."""

    pattern: tuple[str | None, ...]
    steps: tuple[int, ...]


class _Reading(NamedTuple):
    """`choices` are its rules, and the pairs of an outer and an inner one. `rule` is outermost."""

    edits: tuple[Edit, ...]
    choices: frozenset[Any] = frozenset()
    rule: _Rule | None = None


def compose(
    words: Words,
    state: Segmented,
    known: Callable[[Words], Edit | None],
    examples: Iterable[Example],
) -> list[Composed]:
    """The results of each reading of `words`, the likeliest first."""

    def has_parts(said: Words) -> bool:
        return len(said) <= _MOST_WORDS and any(known(said[a:b]) for a, b in _spans(len(said)))

    if not has_parts(words):
        return []
    grammar, found = _Grammar(known), []
    with grammar.within_budget():
        for example in sorted(examples, key=lambda each: len(each.words)):
            if has_parts(example.words):
                grammar.learn(example)
    with grammar.within_budget():
        for reading in grammar.by_rules(words):
            if result := grammar.done(reading.edits, state):
                weakest = min(reading.choices, key=lambda c: (grammar.chance(c), grammar.tried[c]))
                found.append(
                    Composed(result.tokens, grammar.right[weakest], grammar.tried[weakest])
                )
    return found


class _OverBudgetError(Exception):
    pass


class _Grammar:
    """Rules, and how often each choice has been part of a right reading."""

    def __init__(self, known: Callable[[Words], Edit | None]) -> None:
        self._known, self._rules = known, list[_Rule]()
        self._explained, self._read = dict[Words, list[_Reading]](), dict[Words, list[_Reading]]()
        self.right, self.tried = collections.Counter[Any](), collections.Counter[Any]()
        self._work_left = 0

    @contextlib.contextmanager
    def within_budget(self) -> Iterator[None]:
        """The block ends early if it does too much work. What it has found by then stands."""
        self._work_left = _MOST_WORK
        self._read.clear()
        with contextlib.suppress(_OverBudgetError):
            yield

    def done(self, edits: Iterable[Edit], state: Segmented) -> Segmented | None:
        for edit in edits:
            self._spend(1 + len(state.tokens) * len(edit.rules) // 4)
            if not (result := apply(edit, state)) or len(result.tokens) > _MOST_TOKENS:
                return None
            state = parse(result.tokens)
        return state

    def chance(self, choice: Any) -> float:
        return (self.right[choice] + 0.5) / (self.tried[choice] + 1)

    def learn(self, example: Example) -> None:
        def explains(reading: _Reading) -> bool:
            result = self.done(reading.edits, example.state)
            return result is not None and result.tokens == example.target

        if not any(map(explains, readings := self.by_rules(example.words))):
            new = [rule for rule in self._rules_shown(example) if rule not in self._rules]
            self._rules += dict.fromkeys(new)
            readings += [each for rule in new for each in self._by_rule(rule, example.words)]
        if right := list(filter(explains, readings)):
            self._explained[example.words] = right
        self.right.update({choice for each in right for choice in each.choices})
        self.tried.update({choice for each in readings for choice in each.choices})
        self._read.clear()

    def by_rules(self, words: Words) -> list[_Reading]:
        found = [each for rule in self._rules for each in self._by_rule(rule, words)]
        found.sort(key=lambda each: -math.prod(sorted(map(self.chance, each.choices))))
        return found[:_READINGS]

    def _readings(self, words: Words) -> list[_Reading]:
        """A known phrase is read by its parts if it can be, since that shows how rules nest."""
        if words not in self._read:
            whole = [_Reading((edit,))] if (edit := self._known(words)) else []
            self._read[words] = self._explained.get(words) or whole or self.by_rules(words)
        return self._read[words]

    def _by_rule(self, rule: _Rule, words: Words) -> Iterator[_Reading]:
        self._spend(len(words))
        for phrases in _matches(rule.pattern, words):
            self._spend(1)
            for parts in itertools.product(*map(self._readings, phrases)):
                self._spend(2)
                edits = tuple(edit for step in rule.steps for edit in parts[step].edits)
                nested = {(rule, part.rule) for part in parts if part.rule}
                choices = frozenset({rule, *nested}).union(*(part.choices for part in parts))
                if len(edits) <= _MOST_EDITS:
                    yield _Reading(edits, choices, rule)

    def _rules_shown(self, example: Example) -> Iterator[_Rule]:
        words, state, target = example
        readings = {(a, b): self._readings(words[a:b]) for a, b in _spans(len(words))}
        spans = [span for span, found in readings.items() if found][:_PARTS]
        pairs = (pair for pair in itertools.combinations(spans, 2) if pair[0][1] <= pair[1][0])
        for chosen in (*zip(spans), *pairs):
            pattern: list[str | None] = list(words)
            for start, end in reversed(chosen):
                pattern[start:end] = [None]
            for steps in self._orders([readings[span][0].edits for span in chosen], state, target):
                yield _Rule(tuple(pattern), steps)

    def _orders(
        self, parts: Sequence[Sequence[Edit]], state: Segmented, target: Tokens
    ) -> list[tuple[int, ...]]:
        """The shortest orders of two steps or more that use every part. No step may be idle."""
        reached: dict[tuple[int, ...], Segmented] = {(): state}
        for length in range(1, _MOST_STEPS + 1):
            reached = {
                (*steps, step): after
                for steps, before in reached.items()
                for step, edits in enumerate(parts)
                if (after := self.done(edits, before)) and after != before
            }
            if found := [steps for steps, after in reached.items() if after.tokens == target]:
                return [steps for steps in found if length > 1 and len(set(steps)) == len(parts)]
        return []

    def _spend(self, work: int) -> None:
        self._work_left -= work
        if self._work_left < 0:
            raise _OverBudgetError


def _spans(length: int) -> Iterator[tuple[int, int]]:
    """Every span but the whole."""
    return (span for span in itertools.combinations(range(length + 1), 2) if span != (0, length))


def _matches(pattern: Sequence[str | None], words: Words) -> Iterator[tuple[Words, ...]]:
    """Each way to fill the pattern's gaps so that it spells `words`."""
    if not pattern or not words:
        yield from [()] * (not pattern and not words)
    elif pattern[0] is None:
        for end in range(1, len(words) - len(pattern) + 2):
            yield from ((words[:end], *rest) for rest in _matches(pattern[1:], words[end:]))
    elif pattern[0] == words[0]:
        yield from _matches(pattern[1:], words[1:])
