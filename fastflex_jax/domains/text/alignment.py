"""A state as segments of tokens, and the changes that turn one state into another.

>>> before, after = parse(tuple("ab|c")), parse(tuple("a|cb"))
>>> before.segments
(('a', 'b'), ('c',))
>>> changes = align(before, after)[1]
>>> [tuple(change) for change in changes]
[(0, 1, 2, ()), (1, 1, 1, ('b',))]
>>> "".join(before.changed(changes))
'a|cb'
"""

import difflib
import functools
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

Tokens = tuple[str, ...]
# People mark an empty place with these, so they divide a state only if no other sign does.
_PLACEHOLDERS = frozenset(".-*?~")
_ONLY_A_PLACEHOLDER = "_"


class Change(NamedTuple):
    """Replaces `segment[start:end]` with `new`."""

    segment: int
    start: int
    end: int
    new: Tokens


class Segmented(NamedTuple):
    """`starts` has the index in `tokens` at which each segment begins."""

    tokens: Tokens
    segments: tuple[Tokens, ...]
    starts: tuple[int, ...]

    @property
    def separators(self) -> Tokens:
        return tuple(self.tokens[start - 1] for start in self.starts[1:])

    def whole(self) -> "Segmented":
        """The same state as one segment, in which separators are ordinary tokens."""
        return Segmented(self.tokens, (self.tokens,), (0,))

    def changed(self, changes: Iterable[Change]) -> Tokens | None:
        """The tokens after these sorted changes, or None if two of them overlap."""
        result: list[str] = []
        done = 0
        for segment, start, end, new in changes:
            if (start := start + self.starts[segment]) < done:
                return None
            result += self.tokens[done:start] + new
            done = end + self.starts[segment]
        return (*result, *self.tokens[done:])


@functools.lru_cache(maxsize=256)
def parse(tokens: Tokens) -> Segmented:
    """Tokens with no letter or digit are separators."""
    signs = set(filter(_is_sign, tokens))
    signs = signs - _PLACEHOLDERS or signs
    starts = (0, *(place for place, token in enumerate(tokens, start=1) if token in signs))
    ends = (*(start - 1 for start in starts[1:]), len(tokens))
    return Segmented(tokens, tuple(tokens[a:b] for a, b in zip(starts, ends, strict=True)), starts)


@functools.lru_cache(maxsize=256)
def align(before: Segmented, after: Segmented) -> tuple[Segmented, list[Change]]:
    """The state as the changes see it, and the changes. It is whole if its separators changed."""
    if before.separators != after.separators:
        before, after = before.whole(), after.whole()
    pairs = enumerate(zip(before.segments, after.segments, strict=True))
    return before, [
        Change(segment, *change)
        for segment, (old, new) in pairs
        if old != new
        for change in _differences(old, new)
    ]


def _differences(old: Tokens, new: Tokens) -> Iterator[tuple[int, int, Tokens]]:
    """Within a run of equal tokens, a change goes at the end, as it does on a stack."""
    head = _common_length(old, new)
    tail = _common_length(old[head:][::-1], new[head:][::-1])
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    spans: Sequence[tuple[int, int, int, int]] = [(0, len(old), 0, len(new))]
    in_place = [(n, n + 1, n, n + 1) for n, (a, b) in enumerate(zip(old, new)) if a != b]  # noqa: B905
    if len(old) == len(new) and len(in_place) <= 2:
        spans = in_place
    elif len(old) == len(new) or not set(old).isdisjoint(new):
        matcher = difflib.SequenceMatcher(None, old, new, autojunk=False)
        spans = [opcode[1:] for opcode in matcher.get_opcodes() if opcode[0] != "equal"]
        moved = sum(end - start + last - first for start, end, first, last in spans)
        if len(old) == len(new) and moved >= 2 * len(in_place):
            spans = in_place
    return ((head + start, head + end, new[first:last]) for start, end, first, last in spans)


def _common_length(first: Tokens, second: Tokens) -> int:
    unequal = (n for n, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(unequal, min(len(first), len(second)))


@functools.lru_cache(maxsize=2**16)
def _is_sign(token: str) -> bool:
    has_letter = any(unicodedata.category(character)[0] in "LMN" for character in token)
    # Emoji and the like are things that a state holds.
    is_picture = unicodedata.category(token[0]) == "So" and not "─" <= token[0] <= "╿"
    return not (has_letter or is_picture or token == _ONLY_A_PLACEHOLDER)
