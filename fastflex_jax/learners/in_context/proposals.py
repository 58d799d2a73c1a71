"""Proposes whole earlier edits for a new turn, each with the evidence for it. Nothing is trained.

An edit comes from the same utterance, from a similar one, or from composing known ones. The network
weighs these proposals against its own answer.
"""

import collections
import functools
import heapq
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fastflex_jax.domains.text import token_edits
from fastflex_jax.domains.text.alignment import Segmented, Tokens, parse
from fastflex_jax.domains.text.edit_history import RECENT, USES, History, Hypothesis, Meaning, Use
from fastflex_jax.domains.text.token_edits import Edit, Result
from fastflex_jax.learners.in_context import composition
from fastflex_jax.learners.in_context.composition import Example, Words

PROPOSALS, FEATURES = 6, 38
# The earlier tokens that are on offer at a turn.
TOKENS = 12
_NEIGHBOURS, _EDITS_OF_A_NEIGHBOUR, _WITNESSES, _EXAMPLES = 3, 3, 12, 24


class Proposal(NamedTuple):
    result: Result
    features: Mapping[str, float]


class Recalled(NamedTuple):
    """Distinct proposals, and the tokens that similar turns wrote. The best of each come first."""

    proposals: list[Proposal]
    tokens: list[str]


def propose(history: History, words: Words, state: Segmented, composes: bool = True) -> Recalled:
    said = frozenset(words)
    similar = [
        (len(said & turn.word_set) / len(said | turn.word_set), turn.number, turn)
        for turn in history.turns
    ]
    nearest = (examples := heapq.nlargest(_EXAMPLES, similar))[:_WITNESSES]
    others = dict.fromkeys(turn.words for _, _, turn in nearest if turn.words != words)
    own = history.meanings.get(words) or Meaning((), ())
    if composes and words not in history.meanings:
        own = _composed(history, words, state, examples)
    sources = [own, *(history.meanings[each] for each in list(others)[:_NEIGHBOURS])]
    votes: dict[Tokens, list[tuple[Result, Meaning, Hypothesis]]] = {}
    for meaning in sources:
        if len(votes) >= PROPOSALS:
            break
        for each in meaning.hypotheses[: None if meaning is own else _EDITS_OF_A_NEIGHBOUR]:
            if result := token_edits.apply(each.edit, state):
                votes.setdefault(result.tokens, []).append((result, meaning, each))
    proposals = []
    for rank, voters in enumerate(list(votes.values())[:PROPOSALS]):
        result, meaning, best = voters[0]
        best_count = sum(each.score == best.score and m is meaning for _, m, each in voters)
        features = {
            "is a proposal": 1,
            "is the first": rank == 0,
            "rank": rank / PROPOSALS,
            "changes nothing": not result.changes,
            "changes several places": len(result.changes) > 1,
            "equally good edits that give it": best_count / 6,
            "utterances whose edits give it": len({id(m) for _, m, _ in voters}) / 2,
            **_about_the_utterance(history, words, meaning.uses, result),
            **_about_the_edit(history, best, meaning),
            **_about_similar_turns(best.edit, said, nearest),
        }
        proposals.append(Proposal(result, features))
    return Recalled(proposals, _likely_tokens(similar))


def _composed(
    history: History, words: Words, state: Segmented, similar: Sequence[tuple[float, int, Use]]
) -> Meaning:
    """As if these words had just been used, with the record of the rules that read them."""
    examples = (Example(turn.words, turn.state, turn.target) for _, _, turn in similar)
    hypotheses = []
    for tokens, right, tried in composition.compose(
        words, state, functools.partial(_edit_of, history), examples
    ):
        record = sorted([True] * right + [False] * (tried - right), reverse=2 * right > tried)
        for edit, style in list(token_edits.describe(state, parse(tokens)).items())[:1]:
            hypotheses.append(Hypothesis(edit, style, tuple(record[:USES]) or (False, True)))
    use = Use(history.count_of_turns - 1, words, frozenset(words), state, (), {}, ())
    return Meaning((use,) * len(hypotheses[0].record) if hypotheses else (), tuple(hypotheses))


def _edit_of(history: History, words: Words) -> Edit | None:
    meaning = history.meanings.get(words)
    return meaning.hypotheses[0].edit if meaning and meaning.hypotheses else None


def _about_the_utterance(
    history: History, words: Words, uses: Sequence[Use], result: Result
) -> dict[str, float]:
    said, last = set(words), uses[0]
    written = (token.casefold() for change in result.changes for token in change.new)
    return {
        "comes from these words": last.words == words,
        "these words were used before": words in history.meanings,
        "inverse of its uses": 1 / len(uses),
        "share of these words in its last use": len(said & last.word_set) / len(said),
        "share of its last use in these words": len(said & last.word_set) / len(last.word_set),
        "age": math.log(min(history.count_of_turns - last.number, RECENT)) / 3,
        # Such a token was probably an argument of the earlier utterance.
        "writes a word that only its last use had": not (last.word_set - said).isdisjoint(written),
    }


def _about_the_edit(history: History, hypothesis: Hypothesis, meaning: Meaning) -> dict[str, float]:
    _, style, record = hypothesis
    right, tried = history.styles.get(style, (0, 0))
    return {
        **{
            f"{'explains' if fits else 'fails'} use {age + 1} from the last": record[age : age + 1]
            == (fits,)
            for age in range(3)
            for fits in (True, False)
        },
        "score": hypothesis.score / 2,
        "score against the best": hypothesis.score - meaning.hypotheses[0].score,
        "reliability of its style": (right + 1) / (tried + 2),
        "novelty of its style": 2 / (tried + 2),
        **{f"place {each}": style.place == each for each in token_edits.PLACES[1:]},
        "span is whole": style.span == token_edits.WHOLE,
        "span is counted": style.span > token_edits.WHOLE,
        "span is from the nearer end": style.span == token_edits.NEARER,
        **{f"value {each}": style.value == each for each in token_edits.VALUES[1:]},
    }


def _about_similar_turns(
    edit: Edit, said: frozenset[str], nearest: Sequence[tuple[float, int, Use]]
) -> dict[str, float]:
    """How many of them made this edit, and whether the words that those share were said again."""
    alike = [(similarity, turn) for similarity, _, turn in nearest if edit in turn.edits]
    common = frozenset.intersection(*(turn.word_set for _, turn in alike)) if alike else frozenset()
    weight = sum(each**3 for each, _ in alike) / (sum(each**3 for each, _, _ in nearest) + 0.05)
    return {
        "share of similar turns that made it": weight,
        "count of those turns": math.log1p(len(alike)) / 2,
        "their common words are said": bool(common) and common <= said,
        "there are several": len(alike) > 1,
    }


def _likely_tokens(similar: Sequence[tuple[float, int, Use]]) -> list[str]:
    scores: dict[str, float] = collections.defaultdict(float)
    for similarity, _, turn in reversed(similar):
        for token in turn.written:
            scores[token] = max(scores[token], similarity) + 0.02
    return heapq.nlargest(TOKENS, scores, key=scores.__getitem__)
