"""What a player's words have come to mean, from their turns and any learner's guesses.

A word is tied to a trait of the change, such as "the leftmost", if nearly all of its turns have
that trait, far more than the other turns would explain, and no second trait fits as well. It is
listed only if the learner also shows that trait on the mirror image of one of those boards.
"""

import collections
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from scipy import special

from fastflex_jax.domains.blocks.world import COLOURS, State
from fastflex_jax.sessions.turns import Guess, Request, Turn
from fastflex_jax.sessions.utterances import spellings_of, split_words

_RECENT_TURNS, _MOST_ENTRIES = 200, 12
# A trait must hold in most of a word's turns, must not be common in the others, and must be
# unlikely to fit so well by chance.
_SHARE_OF_TURNS, _COMMON, _BY_CHANCE = 0.8, 0.6, 0.03
# The probability that the learner must give to the trait.
_SURE = 0.6


class Entry(NamedTuple):
    """`word` holds several if they were always said together. The rest is a confirmed turn."""

    word: str
    text: str
    strength: float
    utterance: str
    state: State
    result: State


def entries(turns: Sequence[Turn], rank: Callable[[Request], Sequence[Guess]]) -> list[Entry]:
    turns, rank = turns[-_RECENT_TURNS:], functools.cache(rank)
    traits = [traits_of(turn.state, turn.target) for turn in turns]
    found = []
    for words, trait, uses in _ties(turns, traits)[:_MOST_ENTRIES]:
        # The commonest reading of an instruction is no slip, and the plainest is easiest to see.
        readings = collections.Counter((turns[n].utterance, traits[n]) for n in uses)
        ranks = {
            n: (readings[turns[n].utterance, traits[n]] == 1, len(traits[n]), -n) for n in uses
        }
        example = turns[min((n for n in uses if trait in traits[n]), key=ranks.__getitem__)]
        mirrored = example.state[::-1]
        guesses = rank(Request(mirrored, example.utterance))
        fitting = [guess for guess in guesses if trait in traits_of(mirrored, guess.state)]
        strength = min(sum(guess.probability for guess in fitting), 1.0)
        if strength >= _SURE and fitting[0] == guesses[0]:
            typed = spellings_of(example.utterance)
            word = " ".join(spelling for word, spelling in typed.items() if word in words)
            found.append(
                Entry(word, trait, strength, example.utterance, example.state, example.target)
            )
    return found


@functools.lru_cache(maxsize=2**14)
def traits_of(state: State, target: State) -> frozenset[str]:
    """
    >>> sorted(traits_of(((2,), (1,), (2,)), ((2,), (1, 0), (2, 0))))
    ['add', 'all but', 'cyan', 'the leftmost']
    """
    return frozenset(_traits(state, target))


def _traits(state: State, target: State) -> Iterator[str]:
    changed = [n for n, pile in enumerate(state) if pile != target[n]]
    added = {block for n in changed for block in target[n][len(state[n]) :]}
    removes = any(len(target[n]) < len(state[n]) for n in changed)
    if bool(added) == removes:  # Nothing changed, or it was a move of the player's own.
        return
    yield "remove" if removes else "add"
    yield from (COLOURS[colour] for colour in added)
    occupied = [n for n, pile in enumerate(state) if pile]
    if changed == occupied and len({state[n][-1] for n in occupied}) > 1:
        yield "every pile"
    for end, place in (("the leftmost", 0), ("the rightmost", -1)):
        if occupied and changed == [occupied[place]]:
            yield end
        elif changed == [n for n in occupied if n != occupied[place]]:
            yield from (end, "all but")
    for colour, name in enumerate(COLOURS):
        alike = [n for n in occupied if state[n][-1] == colour]
        if changed in (alike, alike[:1], alike[-1:]):
            yield name
            if changed != alike:
                yield "the leftmost" if changed == alike[:1] else "the rightmost"


def _ties(
    turns: Sequence[Turn], traits: Sequence[frozenset[str]]
) -> list[tuple[list[str], str, frozenset[int]]]:
    """Words, the one trait that they go with, and the turns that had them. Commonest first."""
    uses = collections.defaultdict[str, set[int]](set)
    for number, turn in enumerate(turns):
        for word in split_words(turn.utterance) if traits[number] else ():
            uses[word].add(number)
    groups = collections.defaultdict[frozenset[int], list[str]](list)
    for word, said in uses.items():
        # Forms of one word, such as "block" and "blocks", are judged on the turns of both.
        forms = (numbers for other, numbers in uses.items() if _are_forms_of_one(word, other))
        groups[frozenset(said.union(*forms))].append(word)
    totals = collections.Counter(trait for each in traits for trait in each)

    def fitting(numbers: frozenset[int]) -> Iterator[tuple[str, bool]]:
        counts = collections.Counter(trait for number in numbers for trait in traits[number])
        for trait, count in counts.items():
            overall = totals[trait] / len(turns)
            elsewhere = (totals[trait] - count + overall) / (len(turns) - len(numbers) + 1)
            # An instruction that lacks the trait again and again is no slip.
            against = [turns[n].utterance for n in numbers if trait not in traits[n]]
            shown = {turns[n].utterance for n in numbers if trait in traits[n]}
            is_refuted = any(against.count(said) > 1 for said in set(against) - shown)
            is_usual = count >= max(2, _SHARE_OF_TURNS * len(numbers))
            if is_usual and elsewhere < _COMMON and not is_refuted:
                yield trait, special.bdtrc(count - 1, len(numbers), elsewhere) < _BY_CHANCE

    def with_trait(numbers: frozenset[int], trait: str) -> set[int]:
        return {number for number in numbers if trait in traits[number]}

    fits = {numbers: dict(fitting(numbers)) for numbers in groups}
    ties = []
    for numbers in sorted(groups, key=len, reverse=True):
        # A trait is explained by a word that was there each time, and that fits it in more turns.
        explained = {
            trait
            for others in groups
            for trait in fits[others].keys() & fits[numbers].keys()
            if numbers < others or with_trait(numbers, trait) < with_trait(others, trait)
        }
        rest = [(t, unlikely) for t, unlikely in fits[numbers].items() if t not in explained]
        if len(rest) == 1 and rest[0][1]:
            ties.append((groups[numbers], rest[0][0], numbers))
    return ties


def _are_forms_of_one(word: str, other: str) -> bool:
    shorter, longer = sorted((word, other), key=len)
    return len(shorter) > 3 and longer.startswith(shorter) and longer[len(shorter) :] in ("s", "es")
