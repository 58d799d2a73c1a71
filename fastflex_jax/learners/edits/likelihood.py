"""The probability of a turn's result, given the scores of its traits and of its words as spans.

A turn makes one edit, or several whose claims on the instruction's words do not overlap. Its
probability is a softmax over all such sets, of the sum of their scores. A forward pass over the
words, as in a semi-Markov model, sums over the sets exactly.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from fastflex_jax.models import lookups
from fastflex_jax.online.algorithm import Fields

MOST_EDITS = 16
# A derivation's role: it gives the whole answer, or from the next number on, one of its changes.
WHOLE = 1
# What an answer is.
SKIPPED, CONFIRMED, REJECTED = range(3)
_IMPOSSIBLE, _TINY = -1e4, 1e-25
# How much of each of the first four parts a turn has, by its count of edits.
_COUNTS = np.array(
    [(n == 2, n == 3, n >= 4, max(n - 4, 0)) for n in range(1, MOST_EDITS + 1)], np.float32
)


class Spans(NamedTuple):
    """Each blank's score for each span, by its start and its end. `shares` are their softmax."""

    scores: Float[Array, "blanks starts ends"]
    log_totals: Float[Array, " blanks"]
    shares: Float[Array, "blanks starts ends"]


class Scores(NamedTuple):
    """A set of edits scores the sum of theirs, of their spans', and that of its count."""

    edits: Float[Array, " edits"]
    counts: Float[Array, " counts"]


def spans_of(by_word: Float[Array, "words blanks 3"], turn: Fields) -> Spans:
    """From each word's scores for being inside a span, starting it, and ending it.

    Here a span's end is its last word.
    """
    inside, starts, ends = by_word.transpose(2, 1, 0)
    is_word = (turn["words"] > 0) & (np.arange(len(by_word)) > 0)
    upper = np.tri(len(by_word), dtype=bool).T
    through = inside @ upper.astype(np.float32)
    scores = (starts - through + inside)[:, :, None] + (ends + through)[:, None]
    scores = jnp.where(upper & is_word[:, None] & is_word, scores, _IMPOSSIBLE)
    top = jax.lax.stop_gradient(scores.max((1, 2), keepdims=True))
    totals = (weights := jnp.exp(scores - top)).sum((1, 2), keepdims=True)
    return Spans(scores, (top + jnp.log(totals))[:, 0, 0], weights / totals)


def scores_of(weights: Float[Array, " traits"], turn: Fields) -> Scores:
    """Sums the weights over each part's traits, and then over each edit's parts."""
    parts, traits = turn["entries"].astype(int).T
    amounts = lookups.take_rows(weights[:, None], traits) * turn["amounts"][:, None]
    by_part = lookups.sum_segments(amounts, parts, len(weights))
    edits = lookups.sum_rows(by_part, turn["edit_parts"].astype(int))[:, 0]
    counts = _COUNTS @ by_part[1:5, 0]
    is_allowed = turn["takes_several"] | (np.arange(MOST_EDITS) == 0)
    return Scores(
        jnp.where(turn["edit_parts"][:, 0] > 0, edits, _IMPOSSIBLE),
        jnp.where(is_allowed, counts, _IMPOSSIBLE),
    )


def alone(scores: Scores, spans: Spans, turn: Fields) -> Float[Array, " edits"]:
    """Each edit's score, summed over its spans if it has a blank."""
    return scores.edits + _blank_of(turn, spans) @ spans.log_totals


def log_total(scores: Scores, spans: Spans, turn: Fields, most: int = MOST_EDITS) -> Array:
    """Over all sets of up to `most` edits."""
    singles, words = alone(scores, spans, turn), len(turn["words"])
    start, end = turn["claims"].T.astype(int)
    joinable = jnp.where((end > 0) | (turn["blanks"] > 0), singles, _IMPOSSIBLE)
    weights = jnp.exp(joinable - (top := jax.lax.stop_gradient(joinable.max())))
    by_span = (jax.nn.one_hot(start, words).T * weights) @ jax.nn.one_hot(end - 1, words)
    by_span += jnp.tensordot(weights @ _blank_of(turn, spans), spans.shares, 1)
    # From sets that end before each word, to sets with one more edit that end before each word.
    step = _log(by_span @ (1 - np.tri(words, words + 1, dtype=np.float32)), top)

    def one_more(before: Array, _: None) -> tuple[Array, Array]:
        ways = before[:, None] + step
        best = jax.lax.stop_gradient(ways.max(0))
        after = best + jnp.log(jnp.exp(ways - best).sum(0))
        return after[:-1], after[-1]

    sets = jax.lax.scan(one_more, jnp.zeros(words), length=most)[1]
    return jax.nn.logsumexp(jnp.concatenate([singles, (sets + scores.counts[:most])[1:]]))


def log_answer(scores: Scores, spans: Spans, turn: Fields, most: int = MOST_EDITS) -> Array:
    """Over the sets that give the answer, which `turn` must hold."""
    edit, start, end, role = turn["derivations"].T.astype(int)
    blank = jnp.asarray(turn["blanks"])[edit].astype(int) - 1
    place = jnp.ravel_multi_index((blank, start, end - 1), spans.scores.shape, "clip")
    each = lookups.take_rows(scores.edits[:, None], edit)[:, 0]
    each += jnp.where(blank >= 0, lookups.take_rows(spans.scores.reshape(-1, 1), place)[:, 0], 0)
    has_role = role == WHOLE + 1 + np.arange(most)[:, None]
    tops = jax.lax.stop_gradient(jnp.where(has_role, each, _IMPOSSIBLE).max(1))
    weights = jnp.exp(jnp.where(has_role, each - tops[:, None], _IMPOSSIBLE))
    follows = (end[:, None] <= start).astype(np.float32)

    def one_more(before: Array, own: Array) -> tuple[Array, Array]:
        return (after := before * own) @ follows, after.sum()

    totals = jax.lax.scan(one_more, jnp.ones(len(each)), weights)[1]
    is_made = has_role.any(1)
    is_last = np.arange(most) == is_made.sum() - 1
    several = _log(totals @ is_last, tops @ is_made) + scores.counts[:most] @ is_last
    ways = (
        jnp.where(turn["gives"], scores.edits, _IMPOSSIBLE),
        jnp.where(role == WHOLE, each, _IMPOSSIBLE),
        jnp.where(is_made.any(), several, _IMPOSSIBLE)[None],
    )
    return jax.nn.logsumexp(jnp.concatenate(ways))


def loss(log_chance: Array, kind: Array) -> Array:
    """Of an answer with this probability. For a rejection, any other result is right."""
    otherwise = jnp.log(1.001 - jnp.exp(log_chance.clip(max=0)))
    return -jnp.select([kind == CONFIRMED, kind == REJECTED], [log_chance, otherwise])


def _log(weights: Array, shift: Array) -> Array:
    """Too small a weight is impossible, however large the shift, and has no gradient."""
    return jnp.where(weights > _TINY, jnp.log(weights.clip(_TINY)) + shift, _IMPOSSIBLE)


def _blank_of(turn: Fields, spans: Spans) -> Float[Array, "edits blanks"]:
    return jax.nn.one_hot(turn["blanks"] - 1, len(spans.log_totals))
