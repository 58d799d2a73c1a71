"""The turns that the network can recall, as the host knows them: their words and filled spans."""

import collections
import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fastflex_jax.learners.edits.tokens import Tokens, code_of, shape_of, stem_of

# So many turns are remembered. A new one then replaces one of the oldest.
CAPACITY, _OLDEST = 256, 64
# A word's features are these columns of `_codes` at these offsets. The first is the same for all.
_WORD, _STEM, _ENDING, _SHAPE = range(4)
_TEMPLATES = (
    (),
    *(((column, 0),) for column in (_WORD, _STEM, _ENDING, _SHAPE)),
    *(((_WORD, offset),) for offset in (-2, -1, 1, 2)),
    *(((_WORD, offset), (_WORD, offset + 1)) for offset in (-2, -1, 0)),
    ((_WORD, -1), (_SHAPE, 0)),
    ((_SHAPE, -1), (_SHAPE, 0), (_SHAPE, 1)),
)
FEATURES = len(_TEMPLATES)
# A word may be inside a span, start it, or end it.
POSITIONS = 3


class Remembered(NamedTuple):
    """
    Attributes:
      number: among the session's lessons and rejections, from 1.
      plain: the words that its edits did not claim as a name or a value.
      names: the words that named anything in its state.
      features: of each word, unless it is not known which spans the turn filled.
      spans: the field, start and end of each.
      gists: what it did, in phrases that a word might mean.
    """

    number: int
    tokens: Tokens
    plain: frozenset[str]
    names: Sequence[str]
    features: np.ndarray
    spans: Sequence[tuple[str, int, int]]
    gists: Sequence[str]


class History(NamedTuple):
    """`turns` are in the order of the network's buffer. `heard` counts their plain words."""

    turns: tuple[Remembered, ...] = ()
    heard: Mapping[str, int] = {}
    total: int = 0

    def next_index(self) -> int:
        """Of the oldest turns, the one whose rarest word is commonest, since it tells the least."""
        if len(self.turns) < CAPACITY:
            return len(self.turns)
        oldest = sorted(range(CAPACITY), key=lambda index: self.turns[index].number)[:_OLDEST]
        counts = {n: [self.heard[word] for word in self.turns[n].plain] for n in oldest}
        return max(oldest, key=lambda index: min(counts[index], default=CAPACITY))

    def with_turn(self, index: int, turn: Remembered) -> "History":
        heard = collections.Counter(self.heard)
        heard.update(turn.plain)
        for word in self.turns[index].plain if index < len(self.turns) else ():
            heard[word] -= 1
            if not heard[word]:
                del heard[word]
        return History((*self.turns[:index], turn, *self.turns[index + 1 :]), heard, turn.number)

    def span_counts(self, tokens: Tokens, fields: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """For each feature of each word, how many earlier words had it, and where those stood.

        The second array is by word, field, feature and position. Its last field is any field.
        """
        own = features_of(tokens)
        earlier = np.concatenate([own[:0], *(turn.features for turn in self.turns)])
        ordered = np.sort(earlier, axis=None)
        totals = ordered.searchsorted(own, "right") - ordered.searchsorted(own)
        marked = labels([turn for turn in self.turns if len(turn.features)], fields)
        words, marked = earlier[filling := marked[:, -1, 0] > 0], marked[filling]
        is_same = (own[:, :, None] == words.T).astype(np.float32)
        return totals, np.tensordot(is_same, marked, 1).swapaxes(1, 2)


def labels(turns: Sequence[Remembered], fields: Sequence[str]) -> np.ndarray:
    """Where each word of these turns stood in each field's span. The last field is any field."""
    columns, first = collections.defaultdict(list), 0
    for column, field in enumerate(fields):
        columns[field].append(column)
    found = np.zeros(
        (sum(len(turn.features) for turn in turns), len(fields) + 1, POSITIONS), np.float32
    )
    for turn in turns:
        for field, start, end in turn.spans:
            for column in (*columns.get(field, ()), -1):
                found[first + start : first + end, column, 0] = 1
                found[first + start, column, 1] = found[first + end - 1, column, 2] = 1
        first += len(turn.features)
    return found


def features_of(tokens: Tokens) -> np.ndarray:
    """A hash for each word and template. No two templates share one."""
    codes = np.array([(0,) * 4] * 2 + [*map(_codes, tokens.typed, tokens.words)] + [(1,) * 4] * 2)
    found = np.zeros((len(tokens.words), FEATURES), np.int64)
    for number, template in enumerate(_TEMPLATES):
        for column, offset in template:
            found[:, number] = found[:, number] * 8191 + codes[2 + offset :][: len(found), column]
    return found * FEATURES + np.arange(FEATURES)


@functools.lru_cache(maxsize=2**16)
def _codes(typed: str, word: str) -> tuple[int, ...]:
    return tuple(map(code_of, (word, stem_of(word), word[-3:], shape_of(typed))))
