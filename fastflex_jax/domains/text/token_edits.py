"""The ways to describe what a turn did, so that it can be done again on another state.

One turn is ambiguous: the block that moved was the first, and was also red. So `describe` gives
every description that fits, and later turns tell them apart.

>>> from fastflex_jax.domains.text.alignment import parse
>>> edits = describe(parse(tuple("ab|c|d")), parse(tuple("a|c|db")))
>>> "xy|zw" in {"".join(apply(edit, parse(tuple("xyw|z"))).tokens) for edit in edits}
True
"""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from fastflex_jax.domains.text.alignment import Change, Segmented, Tokens, align

# How a rule picks its segments, its span in each, and the tokens to write there.
PLACES = NEARER_END, LEFT, RIGHT, HEADING, TOP, EVERY = range(6)
SPANS = NEARER, FROM_START, FROM_END, TO_THE_END, WHOLE, AFTER_MATCH, BEFORE_MATCH = range(7)
VALUES = LITERAL, COPIED, ADDED = range(3)
_PARTIAL_SPANS = [kind for kind in SPANS if kind != WHOLE]
_MOST_CHANGES, _MOST_SOURCES = 12, 2
_INTEGER = re.compile(r"-?[0-9]{1,9}")

# A segment's index, or the pair of HEADING or TOP with a token, or None for every segment.
_Place = int | tuple[int, Tokens] | None
# Two offsets, of which -1 is the segment's end. Or the tokens to find, with the part to replace.
_Span = tuple[int, int] | tuple[Tokens, int, int]
# The last is one of VALUES with the tokens, a place and span to copy, or a number to add.
_Rule = tuple[_Place, _Span, tuple[int, Any]]


class Edit(NamedTuple):
    """Rules that apply at once. With `is_whole` they see the state as one segment."""

    rules: frozenset[_Rule]
    is_whole: bool

    @property
    def size(self) -> int:
        """Its rules, of which one that spells out several tokens counts for each."""
        return sum(len(given) or 1 if kind == LITERAL else 1 for _, _, (kind, given) in self.rules)


class Style(NamedTuple):
    """One each of `PLACES`, `SPANS` and `VALUES`."""

    place: int
    span: int
    value: int


class Result(NamedTuple):
    """`changes` are to the segments of `state`."""

    tokens: Tokens
    state: Segmented
    changes: list[Change]


def apply(edit: Edit, state: Segmented) -> Result | None:
    """None if two rules disagree. A rule that finds no place does nothing."""
    state = state.whole() if edit.is_whole else state
    found, segments = [], state.segments
    for place, span, (kind, given) in edit.rules:
        for index in _segments_at(place, segments):
            segment = segments[index]
            for start, end in _spans_in(span, segment, place is not None):
                old = segment[start:end]
                new = given if kind == LITERAL else _value_of(kind, given, segments, segment, old)
                if new != old:
                    found.append(Change(index, start, end, new))
    tokens = state.changed(changes := sorted(set(found)) if len(edit.rules) > 1 else found)
    return None if tokens is None else Result(tokens, state, changes)


def explains(edit: Edit, state: Segmented, target: Tokens) -> bool:
    result = apply(edit, state)
    return result is not None and result.tokens == target


@functools.lru_cache(maxsize=256)
def describe(before: Segmented, after: Segmented) -> dict[Edit, Style]:
    """Edits that turn `before` into `after`, the plainest first."""
    state, changes = align(before, after)
    is_whole, segments = before.separators != after.separators, state.segments
    rewritten = _whole_segments(state, after.whole() if is_whole else after, changes)
    found: dict[Edit, Style] = {}
    ways = [(changes, _PARTIAL_SPANS)] * (len(changes) <= _MOST_CHANGES)
    for spanned, kinds in (*ways, (rewritten, [WHOLE])):
        for style, rules, is_exact in _rule_sets(spanned, kinds, segments):
            edit = Edit(rules, is_whole)
            if edit not in found and (is_exact or explains(edit, before, after.tokens)):
                found[edit] = style
    return found


def _rule_sets(
    changes: Sequence[Change], kinds: Sequence[int], segments: Sequence[Tokens]
) -> Iterator[tuple[Style, frozenset, bool]]:
    """Each with whether it is sure to make just these changes, and so needs no check."""
    touched = [change.segment for change in changes]
    options = [
        (value, sources, _places(touched, [each.segment for each in sources if each], segments))
        for value, sources in _sources(changes, segments, kinds[0] == WHOLE)
    ]
    tried = set()
    for kind in kinds:
        spans = tuple(_span_of(kind, change, segments[change.segment]) for change in changes)
        if None in spans:
            continue
        for number, (value, sources, places) in enumerate(options):
            copied = tuple(
                source and _span_of(kind * (kind <= WHOLE), source, segments[source.segment])
                for source in sources
            )
            if (number, spans, copied) in tried:
                continue
            tried.add((number, spans, copied))
            fixed = [_fixed_value(value, change, segments) for change in changes]
            for place, names in places:
                # A rewritten segment, or a match, is seldom counted from one particular end.
                if kind >= WHOLE and place in (RIGHT, TOP) and value != COPIED:
                    continue
                if place == EVERY and kind < AFTER_MATCH and len(names) == 1:
                    continue
                values = fixed
                if value == COPIED:
                    values = [
                        (COPIED, (None if s.segment == n else names[s.segment], span)) if s else v
                        for n, s, span, v in zip(touched, sources, copied, fixed, strict=True)
                    ]
                rules = frozenset(zip(map(names.get, touched), spans, values, strict=True))
                is_exact = kind <= WHOLE and (place < TOP or (place == TOP and len(touched) == 1))
                yield Style(place, kind, value), rules, is_exact


def _segments_at(place: _Place, segments: Sequence[Tokens]) -> Sequence[int]:
    if isinstance(place, int):
        return [place % len(segments)] if -len(segments) <= place < len(segments) else []
    if place is None:
        return range(len(segments))
    part = slice(1) if place[0] == HEADING else slice(-1, None)
    return [index for index, segment in enumerate(segments) if segment[part] == place[1]]


def _spans_in(span: _Span, segment: Tokens, clips: bool = True) -> list[tuple[int, int]]:
    """With `clips`, a span that reaches past the segment is cut to fit."""
    length = len(segment)
    if len(span) == 2:
        start, end = span
        start, end = start + (length + 1) * (start < 0), end + (length + 1) * (end < 0)
        if 0 <= start <= end <= length:
            return [(start, end)]
        return [(min(max(start, 0), length), min(max(start, end, 0), length))] * clips
    wanted, first, last = span
    found, start = [], 0
    while start + len(wanted) <= length:
        if is_match := segment[start : start + len(wanted)] == wanted:
            found.append((start + first, start + last))
        start += len(wanted) if is_match else 1
    return found


def _value_of(
    kind: int, given: Any, segments: Sequence[Tokens], own: Tokens, old: Tokens
) -> Tokens:
    if kind == ADDED:
        return tuple(str(int(each) + given) if _INTEGER.fullmatch(each) else each for each in old)
    place, span = given
    sources = [own] if place is None else [segments[n] for n in _segments_at(place, segments)]
    return next((each[start:end] for each in sources for start, end in _spans_in(span, each)), old)


def _whole_segments(state: Segmented, target: Segmented, changes: list[Change]) -> list[Change]:
    touched = dict.fromkeys(change.segment for change in changes)
    return [Change(n, 0, len(state.segments[n]), target.segments[n]) for n in touched]


def _span_of(kind: int, change: Change, segment: Tokens) -> _Span | None:
    _, start, end, _ = change
    length = len(segment)
    if kind == WHOLE or (kind == TO_THE_END and start < end == length):
        return start, -1
    if kind == FROM_START or (kind in (NEARER, TO_THE_END) and start < length - end):
        return start, end
    if kind < WHOLE:
        return start - length - 1, end - length - 1
    if start < end:
        return (segment[start:end], 0, end - start) if kind == AFTER_MATCH else None
    if kind == AFTER_MATCH:
        return (segment[start - 1 : start], 1, 1) if start else None
    return (segment[start : start + 1], 0, 0) if start < length else None


def _sources(
    changes: Sequence[Change], segments: Sequence[Tokens], only_moves: bool
) -> Iterator[tuple[int, list[Change | None]]]:
    """Each kind of value that fits, with the span that each change copies, if it copies one."""
    removed = {segments[each.segment][each.start : each.end]: each for each in changes}
    moved = [removed.get(change.new) if change.new else None for change in changes]
    if any(moved):
        yield COPIED, moved
    nothing: list[Change | None] = [None] * len(changes)
    yield LITERAL, nothing
    if any(_step(change, segments) for change in changes):
        yield ADDED, nothing
    writing = [change for change in changes if change.new]
    if 0 < len(writing) <= 2 and not (only_moves or any(moved)):
        for source in itertools.islice(_occurrences(writing[0], segments), _MOST_SOURCES):
            yield COPIED, [source if each.new == writing[0].new else None for each in changes]


def _occurrences(change: Change, segments: Sequence[Tokens]) -> Iterator[Change]:
    """The likeliest places to have been copied: beside the change, at an end, or level with it."""
    size, count = len(change.new), len(segments)
    others = sorted(range(count), key=lambda index: min(index, count - 1 - index))
    places = [
        (change.segment, change.start - size),
        *((index, len(segments[index]) - size) for index in others),
        *((index, start) for start in (change.start, 0) for index in others),
    ]
    for index, start in dict.fromkeys(places):
        if start >= 0 and segments[index][start : start + size] == change.new:
            yield Change(index, start, start + size, ())


def _step(change: Change, segments: Sequence[Tokens]) -> int:
    """What the change adds to a number, or 0 if it does something else."""
    pair = segments[change.segment][change.start : change.end], change.new
    if all(len(tokens) == 1 and _INTEGER.fullmatch(tokens[0]) for tokens in pair):
        return int(pair[1][0]) - int(pair[0][0])
    return 0


def _fixed_value(kind: int, change: Change, segments: Sequence[Tokens]) -> tuple[int, Any]:
    step = kind == ADDED and _step(change, segments)
    return (ADDED, step) if step else (LITERAL, change.new)


def _places(
    touched: list[int], sources: list[int], segments: Sequence[Tokens]
) -> list[tuple[int, dict[int, _Place]]]:
    """Each kind of place that fits, with how it names the segments that an edit involves."""
    count, involved = len(segments), sorted({*touched, *sources})
    found: list[tuple[int, Any]] = [
        (NEARER_END, {n: n - count * (2 * n >= count) for n in involved})
    ]
    if count == 1:
        return found
    by_index = [(LEFT, {n: n for n in involved}), (RIGHT, {n: n - count for n in involved})]
    if len(involved) == 2:
        by_index.append((RIGHT, {involved[0]: involved[0], involved[1]: involved[1] - count}))
    found += [each for each in by_index if each[1] != found[0][1]]
    is_local = set(sources) <= set(touched)
    for kind, part in ((TOP, slice(-1, None)), (HEADING, slice(1))):
        marks = [segment[part] for segment in segments]
        named = {n: (kind, marks[n]) for n in involved}
        alike = sum(marks.count(mark) for _, mark in set(named.values()))
        is_unique = len(set(named.values())) == alike
        is_heading = is_unique and is_local and len(set(marks)) == count and all(marks)
        if alike == len(involved) and (is_heading if kind == HEADING else is_local):
            found.append((kind, named))
    if not sources or len(involved) == 1 or sources == touched:
        found.append((EVERY, dict.fromkeys(involved)))
    return found
