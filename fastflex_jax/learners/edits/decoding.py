"""From a turn's scores to its likeliest results."""

import heapq
import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fastflex_jax.learners.edits.candidates import UNLISTED, Candidates, Choice
from fastflex_jax.learners.edits.families.repeats import REPEAT
from fastflex_jax.learners.edits.likelihood import MOST_EDITS
from fastflex_jax.learners.edits.scorer import Prediction
from fastflex_jax.learners.edits.trees import Node
from fastflex_jax.sessions.turns import State

# So many choices may be combined, in a beam of this width. Results are added up in such batches.
_COMBINED, _BEAM, _SUMMED = 40, 24, 32
# In nats. A choice that would make any set this much less likely joins none.
_NEGLIGIBLE = 7.0
_Scored = tuple[float, tuple[Choice, ...]]


class Result(NamedTuple):
    """`choices` together are its likeliest explanation."""

    state: State
    probability: float
    choices: tuple[Choice, ...]


def results(
    candidates: Candidates,
    predicted: Prediction,
    allowed: Callable[[Node], State | None],
    limit: int,
    is_left_out: Callable[[Choice], bool] | None = None,
) -> list[Result]:
    """The likeliest distinct states. `allowed` gives a tree's state, or None to leave it out."""
    singles = _singles(candidates, predicted, max(limit, _COMBINED))
    singles = [each for each in singles if not is_left_out(each[1][0])] if is_left_out else singles
    sets = _sets(candidates, predicted, singles)
    ranked, found = heapq.merge(singles, sets, key=lambda each: -each[0]), list[Result]()
    totals: dict[str, tuple[list[float], Node, tuple[Choice, ...]]] = {}
    while len(found) < limit and (batch := list(itertools.islice(ranked, _SUMMED))):
        known = len(totals)
        for score, choices in batch:
            if len(totals) - known >= limit and score < batch[0][0] - _NEGLIGIBLE:
                ranked = itertools.chain(batch[batch.index((score, choices)) :], ranked)  # type: ignore[assignment]
                break
            if node := candidates.result(*choices):
                chance = math.exp(min(score - float(predicted.log_total), 0))
                chances, _, first = totals.setdefault(node.text, ([], node, choices))
                chances.append(chance)
                # A routine explains nothing, and it has the keys in the order of an earlier state.
                if _is_routine(candidates, first) and not _is_routine(candidates, choices):
                    totals[node.text] = chances, node, choices
        for chances, node, choices in sorted([*totals.values()][known:], key=lambda r: -sum(r[0])):
            if len(found) < limit and (state := allowed(node)) is not None:
                found.append(Result(state, min(sum(chances), 1 - 1e-6), choices))
    return found


def _is_routine(candidates: Candidates, choices: tuple[Choice, ...]) -> bool:
    return candidates.edits[choices[0][0]].action == REPEAT


def span_scores(candidates: Candidates, predicted: Prediction) -> np.ndarray:
    """By blank, first word and last word."""
    words, blanks = len(candidates.view.tokens.words), len(candidates.blanks)
    inside, starts, ends = np.asarray(predicted.by_word)[1 : 1 + words, :blanks].transpose(2, 1, 0)
    through = inside.cumsum(1)
    scores = (starts - through + inside)[:, :, None] + (ends + through)[:, None]
    return np.where(np.tri(words, dtype=bool).T, scores, -np.inf)


def _singles(candidates: Candidates, predicted: Prediction, spans: int) -> list[_Scored]:
    """Every edit alone, the best first. One with a blank comes with each of its best spans."""
    scores, found = np.asarray(predicted.scores.edits).tolist(), list[_Scored]()
    by_span, words = span_scores(candidates, predicted), len(candidates.view.tokens.words)
    flat = by_span.reshape(len(by_span), words * words)
    best = np.argsort(-flat, axis=1, kind="stable")[:, : min(spans, words * (words + 1) // 2)]
    filled = []
    for number, edit in enumerate(candidates.edits):
        if edit.blank:
            filled.append((number, candidates.blanks[edit.blank[:2]]))
        elif number != UNLISTED:
            found.append((scores[number], ((number, None),)))
    if filled:
        numbers, blanks = np.array(filled).T
        totals = np.take(scores, numbers)[:, None] + np.take_along_axis(flat, best, 1)[blanks]
        for place in np.argsort(-totals, axis=None, kind="stable")[: 4 * spans].tolist():
            row, column = divmod(place, totals.shape[1])
            first, last = divmod(int(best[blanks[row], column]), words)
            found.append((float(totals[row, column]), ((int(numbers[row]), (first, last + 1)),)))
    return sorted(found, key=lambda each: -each[0])


def _sets(
    candidates: Candidates, predicted: Prediction, singles: list[_Scored]
) -> Iterator[_Scored]:
    """A beam search from left to right, over choices whose claims do not overlap."""
    counts = np.asarray(predicted.scores.counts).tolist()
    least = -_NEGLIGIBLE - max(np.diff(counts[:6]))
    good = itertools.takewhile(lambda each: each[0] > least, singles)
    claimed = ((claim, score, c) for score, (c,) in good if (claim := candidates.claim(c)))
    beam: list[tuple[float, int, tuple[Choice, ...]]] = []
    for (start, end), score, choice in sorted(
        itertools.islice(claimed, _COMBINED), key=lambda c: c[0]
    ):
        longer = [
            (total + score + counts[len(made)] - counts[len(made) - 1], end, (*made, choice))
            for total, last, made in beam
            if last <= start and len(made) < MOST_EDITS
        ]
        beam = heapq.nlargest(_BEAM, [*beam, *longer], key=lambda each: each[0])
        beam.append((score, end, (choice,)))
    return ((total, made) for total, _, made in sorted(beam, key=lambda b: -b[0]) if len(made) > 1)
