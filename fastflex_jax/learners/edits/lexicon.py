"""Cross-situational word learning, in which the traits compete to be a word's one meaning.

Gradient steps spread the credit for a turn over all its words and traits. This gives it to the few
pairs that occur together most reliably, so it is sure of a word after fewer turns.

>>> turns = [("zap ro", "remove red"), ("zap bu", "remove blue"), ("pop ro", "add red")] * 3
>>> uses = [Use(frozenset(said.split()), tuple(edit.split())) for said, edit in turns]
>>> sorted(trait for trait, chance in meant(uses, ["zap", "ro"]).items() if chance > 0.5)
['red', 'remove']
"""

import collections
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaln

_REMEMBERED, _MOST_WORDS, _MOST_TRAITS = 128, 40, 256
# Beta priors on how often a trait is possible: in the turns of a word that means it, and in others.
_MEANT, _USUAL = (6.0, 0.6), (0.6, 2.0)
# The prior odds that a word means a given trait.
_ODDS = 0.02


class Use(NamedTuple):
    """A turn's words, and the traits of all the edits that give its target."""

    words: frozenset[str]
    traits: tuple[Any, ...]


def with_use(uses: Sequence[Use], words: Collection[str], traits: Sequence[Any]) -> tuple[Use, ...]:
    return (*uses[1 - _REMEMBERED :], Use(frozenset(words), tuple(traits[:_MOST_TRAITS])))


def meant(uses: Sequence[Use], words: Collection[str]) -> Mapping[Any, float]:
    """For each trait, the probability that one of these words means it."""
    in_all = collections.Counter(trait for use in uses for trait in use.traits)
    unmeant: dict[Any, float] = {}
    for word in list(dict.fromkeys(words))[:_MOST_WORDS]:
        own = [use.traits for use in uses if word in use.words]
        if counts := collections.Counter(trait for traits in own for trait in traits):
            hits = np.array(list(counts.values()))
            others = np.array([in_all[trait] for trait in counts]) - hits
            usual = _USUAL[0] + others, _USUAL[1] + len(uses) - len(own) - others
            log_odds = _log_marginal_likelihood(hits, len(own), *_MEANT) - _log_marginal_likelihood(
                hits, len(own), *usual
            )
            odds = _ODDS * np.exp(log_odds)
            for trait, chance in zip(counts, (odds / (1 + odds.sum())).tolist(), strict=True):
                unmeant[trait] = unmeant.get(trait, 1) * (1 - chance)
    return {trait: 1 - chance for trait, chance in unmeant.items()}


def _log_marginal_likelihood(hits: Any, turns: int, yes: Any, no: Any) -> Any:
    return betaln(yes + hits, no + turns - hits) - betaln(yes, no)
