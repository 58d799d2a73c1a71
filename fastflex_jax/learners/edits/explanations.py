"""Why the learner predicts what it does, and what its words have come to mean."""

import collections
import dataclasses
import functools
import heapq
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fastflex_jax.engine.learners import Example
from fastflex_jax.learners.edits import decoding, lessons, wording
from fastflex_jax.learners.edits.candidates import Candidates, Choice
from fastflex_jax.learners.edits.codec import EditsCodec
from fastflex_jax.learners.edits.history import History
from fastflex_jax.learners.edits.rule import Buffer
from fastflex_jax.learners.edits.scorer import Prediction
from fastflex_jax.sessions.turns import Meaning, Rejected, State, Turn

_SHOWN, _MOST_HIDDEN_WORDS, _SEARCHED_RESULTS = 3, 16, 200
# In nats. Less support than this is not worth showing.
_LEAST_SUPPORT = 0.05
# A word has a meaning only if it holds in this share of the word's turns. A clear one is a reason.
_MOSTLY, CLEAR = 0.75, 0.55
_NAMING = {"key is said", "name is said", "best named", "named", "value is said", "number is said"}


@dataclasses.dataclass(frozen=True)
class Explanation:
    """
    Attributes:
      state: the result that it explains.
      edit: how that result comes about, in words. It is None if no edit that it knows gives it.
      words: those of the instruction that speak for the edit, each with its support in nats.
      turns: the same for earlier turns.
      reasons: sentences for people to read, with the words' meanings as `meanings` gives them.
    """

    state: Any
    confidence: float
    edit: str | None
    words: tuple[tuple[str, float], ...] = ()
    turns: tuple[tuple[Turn, float], ...] = ()
    reasons: tuple[str, ...] = ()

    def __str__(self) -> str:
        if self.edit is None:
            return "No edit that this learner knows gives that result."
        return "\n  ".join([f"It {self.edit} ({self.confidence:.0%} sure).", *self.reasons])


@dataclasses.dataclass(frozen=True)
class Explainer:
    """The support of a word or a turn is how far the result's log odds fall once it is hidden.

    Attributes:
      examples: the session's lessons and rejections.
    """

    asked: Any
    codec: EditsCodec
    buffer: Buffer
    predict: Callable[[Buffer, Mapping[str, np.ndarray]], Prediction]
    examples: Sequence[Example]

    def explain(self, target: State | None) -> Explanation:
        asked, exported = self.asked, self.codec.domain.exported
        candidates, found = asked.context.candidates, None
        for limit in (1,) if target is None else (5, _SEARCHED_RESULTS):
            results = self.codec.results(asked.context, asked.request, asked.predicted, limit)
            if found := next((each for each in results if target in (None, each.state)), None):
                break
        if found is None:
            return self._unlisted(target)
        odds = functools.partial(_log_odds, candidates, found.choices)
        whole, typed = odds(asked.predicted), candidates.view.tokens.typed
        words = {n: whole - odds(each) for n, each in self._without_words.items()}
        for word, support in self._arguments(found.choices).items():
            words[word] = max(words.get(word, 0), support)
        turns = _best({n: whole - odds(each) for n, each in self._without_turns.items()}, _SHOWN)
        earlier = tuple(
            (Turn(exported(request.state), request.utterance, exported(answer)), support)
            for number, support in turns
            for request, answer in [self.examples[number - 1]]
        )
        alike = dict.fromkeys(wording.quoted(turn.utterance) for turn, _ in earlier)
        reasons = [
            *self._meant(found.choices),
            *(f"It is like your earlier {each}." for each in alike),
        ]
        return Explanation(
            exported(found.state),
            found.probability,
            in_words(candidates, found.choices),
            _best({typed[n]: support for n, support in sorted(words.items())}, 2 * _SHOWN),
            earlier,
            tuple(reasons),
        )

    def _meant(self, choices: Sequence[Choice]) -> list[str]:
        """A sentence for each run of words whose meaning is clear, and is true of these edits."""
        candidates = self.asked.context.candidates
        gists = {gist for choice in choices for gist in wording.gists(candidates, choice)}
        tokens, found = candidates.view.tokens, []

        def meaning(index: int) -> str | None:
            known = self._meanings.get(tokens.typed[index].lower())
            return known.text if known and known.strength >= CLEAR else None

        for text, run in itertools.groupby(range(len(tokens.typed)), meaning):
            if text in gists:
                words = list(run)
                found.append(f"{wording.quoted(tokens.text(words[0], words[-1] + 1))} {text}.")
        return found

    @functools.cached_property
    def _meanings(self) -> dict[str, Meaning]:
        return meanings(self.asked.context.history)

    @functools.cached_property
    def _without_words(self) -> dict[int, Prediction]:
        inputs, found = self.asked.inputs, {}
        words = self.asked.context.candidates.view.tokens.words
        for index in range(min(len(words), _MOST_HIDDEN_WORDS)):
            is_hidden = np.arange(len(inputs["words"])) == index + 1
            unknown = {"words": 2, "stems": 2, "word_rows": 1}
            hidden = {n: np.where(is_hidden, code, inputs[n]) for n, code in unknown.items()}
            found[index] = self.predict(self.buffer, {**inputs, **hidden})
        return found

    @functools.cached_property
    def _without_turns(self) -> dict[int, Prediction]:
        """For the lessons that share the most words with the instruction, by their numbers."""
        context, numbers = self.asked.context, np.asarray(self.buffer.numbers)
        said = {*context.candidates.view.tokens.words}
        likeness = {
            turn.number: sum(1 / context.history.heard[word] for word in turn.plain & said)
            for turn in context.history.turns[::-1]
            if turn.plain & said and not isinstance(self.examples[turn.number - 1][1], Rejected)
        }
        return {
            n: self.predict(
                self.buffer._replace(numbers=numbers * (numbers != n)), self.asked.inputs
            )
            for n in heapq.nlargest(_SHOWN + 1, likeness, key=likeness.__getitem__)
        }

    def _arguments(self, choices: Sequence[Choice]) -> dict[int, float]:
        """The words that name or fill these edits, each with the score that this earns them."""
        context, predicted, found = self.asked.context, self.asked.predicted, dict[int, float]()
        candidates, weights = context.candidates, predicted.weights[-1]
        for number, span in choices:
            edit = candidates.edits[number]
            amounts = (pair for part in edit.parts for pair in part.traits.items())
            score = sum(
                weights[context.encoded.traits[t]] * n for t, n in amounts if n and t[0] in _NAMING
            )
            named = edit.local and edit.local.place.named
            words = [*range(*edit.claim or (0, 0)), *(named.name.words if named else ())]
            found |= dict.fromkeys((word for word in words if word >= 0), float(score))
            if span:
                scores = decoding.span_scores(candidates, predicted)[
                    candidates.blanks[edit.blank[:2]]
                ]
                margin = scores[span[0], span[1] - 1] - np.median(scores[np.isfinite(scores)])
                found |= dict.fromkeys(range(*span), float(margin))
        return found

    def _unlisted(self, target: State | None) -> Explanation:
        """Teaching the target may bring an edit that gives it."""
        if target is None:
            return Explanation(None, 0.0, None)
        candidates = self.asked.context.candidates
        tree = self.codec.tree(target, candidates.view.memory)
        found = (
            lessons.in_hindsight(listed := lessons.derivations(candidates, tree), tree) or listed
        )
        choices = [group[0] for group in found.explanations()]
        edit = in_words(found.candidates, choices) if choices else None
        return Explanation(self.codec.domain.exported(target), 0.0, edit)


def in_words(candidates: Candidates, choices: Sequence[Choice]) -> str:
    state = candidates.view.state
    return wording.described(state, candidates.result(*choices) or state)


def meanings(history: History) -> dict[str, Meaning]:
    """A word means what nearly all of its turns did, and the other turns did least.

    The difference between those two shares is its strength. Names and values have no entry.
    """
    turns = [turn for turn in history.turns if turn.gists]
    totals = collections.Counter(gist for turn in turns for gist in turn.gists)
    uses, spellings = collections.defaultdict[str, list[Any]](list), dict[str, str]()
    for turn in turns:
        for word, typed in dict(zip(turn.tokens.words, turn.tokens.typed, strict=True)).items():
            if word in turn.plain and word not in turn.names and word.isalpha():
                uses[word].append(turn.gists)
                spellings.setdefault(word, typed.lower())
    found = {}
    for word, own in uses.items():
        others = len(turns) - len(own)
        strengths = {
            gist: count / (len(own) + 0.75) - (totals[gist] - count + 0.25) / (others + 0.5)
            for gist, count in collections.Counter(gist for each in own for gist in each).items()
            if count >= _MOSTLY * len(own)
        }
        # The plainest comes first, and keeps its place against one that fits a little better.
        best = max(strengths.values(), default=0)
        if gist := next((g for g, each in strengths.items() if each > max(best - 0.1, 0)), None):
            found[spellings[word]] = Meaning(gist, strengths[gist])
    return found


def _log_odds(candidates: Candidates, choices: Sequence[Choice], predicted: Prediction) -> float:
    score = predicted.scores.counts[len(choices) - 1] - predicted.log_total
    for number, span in choices:
        score += predicted.scores.edits[number]
        if span and (blank := candidates.edits[number].blank):
            scores = decoding.span_scores(candidates, predicted)[candidates.blanks[blank[:2]]]
            score += scores[span[0], span[1] - 1]
    return float(score) - math.log(max(-math.expm1(float(score)), 1e-5))


def _best(support: Mapping[Any, float], count: int) -> tuple[tuple[Any, float], ...]:
    ranked = sorted(support.items(), key=lambda pair: -pair[1])[:count]
    return tuple((key, round(each, 2)) for key, each in ranked if each >= _LEAST_SUPPORT)
