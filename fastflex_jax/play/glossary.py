"""What a player's words have come to mean, from their turns and any learner's guesses.

A word is tied to a trait of the change, such as "the leftmost", only if two instructions differ in
just that word, and their turns differ in just that trait. So a word that merely goes with a trait
is not listed. The learner must show the trait too, on the mirror image of one of those boards.
"""

import collections
import functools
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from scipy import special

from fastflex_jax.domains.blocks.world import COLOURS, State
from fastflex_jax.sessions.turns import Guess, Request, Turn
from fastflex_jax.sessions.utterances import spellings_of, split_words

_RECENT_TURNS, _MOST_ENTRIES = 200, 12
# A trait must hold in most of a word's turns, and must be unlikely to fit so well by chance.
_SHARE_OF_TURNS, _BY_CHANCE = 0.85, 0.03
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
    """Words, the one trait that they make a difference to, and the turns that had them."""
    stems = _stems({word for turn in turns for word in split_words(turn.utterance)})
    instructions = collections.defaultdict[frozenset[str], list[int]](list)
    uses = collections.defaultdict[str, set[int]](set)
    for number, turn in enumerate(turns):
        if traits[number]:
            said = frozenset(stems[word] for word in split_words(turn.utterance))
            instructions[said].append(number)
            for stem in said:
                uses[stem].add(number)
    groups = collections.defaultdict[frozenset[int], set[str]](set)
    for stem, numbers in uses.items():
        groups[frozenset(numbers)].add(stem)
    always = {
        said: frozenset.intersection(*(traits[n] for n in numbers))
        for said, numbers in instructions.items()
    }
    tied: dict[str, str] = {}

    def contrasted(group: set[str]) -> Iterator[str]:
        """The traits that an instruction loses with these words, which no other word explains."""
        for ours, theirs in itertools.permutations(instructions, 2):
            if group <= ours - theirs and (rest := ours - theirs - group) <= tied.keys():
                usual = collections.Counter(t for n in instructions[ours] for t in traits[n])
                half = len(instructions[ours]) / 2
                lost = {trait for trait, count in usual.items() if count > half} - always[theirs]
                yield from lost - {tied[stem] for stem in rest}

    def has_own_evidence(shared: frozenset[int], trait: str) -> bool:
        """Whether two of these turns show the trait plainly, with no other word that fits it."""
        rivals = (
            other
            for other in groups
            if other != shared
            and sum(trait in traits[n] for n in other) >= _SHARE_OF_TURNS * len(other)
        )
        alone = (n for n in shared.difference(*rivals) if trait in traits[n])
        return sum(not _is_ambiguous(trait, turns[n]) for n in alone) > 1

    ties = []
    # A second pass finds words, such as one for adding, that never change without another.
    for shared, group in 2 * sorted(groups.items(), key=lambda pair: -len(pair[0])):
        if not group & tied.keys() and (fitting := _fitting(shared, turns, traits)):
            # Words that always come together, with a verb and a colour, may each mean one of them.
            if (
                len(group) > 1
                and fitting.keys() & {"add", "remove"}
                and fitting.keys() & {*COLOURS}
            ):
                continue
            found = list(fitting.keys() & set(contrasted(group)))
            if len(found) == 1 and fitting[found[0]] and has_own_evidence(shared, found[0]):
                tied |= dict.fromkeys(group, found[0])
                ties.append(([word for word in stems if stems[word] in group], found[0], shared))
    return ties


def _fitting(
    numbers: frozenset[int], turns: Sequence[Turn], traits: Sequence[frozenset[str]]
) -> dict[str, bool]:
    """The traits that nearly all of these turns have, each with whether chance is ruled out."""
    found = {}
    for trait, count in collections.Counter(t for n in numbers for t in traits[n]).items():
        total = sum(trait in each for each in traits)
        elsewhere = (total - count + total / len(turns)) / (len(turns) - len(numbers) + 1)
        # An instruction that lacks the trait again and again is no slip.
        against = [turns[n].utterance for n in numbers if trait not in traits[n]]
        if count >= max(2, _SHARE_OF_TURNS * len(numbers)) and len(set(against)) == len(against):
            found[trait] = special.bdtrc(count - 1, len(numbers), elsewhere) < _BY_CHANCE
    return found


def _is_ambiguous(trait: str, turn: Turn) -> bool:
    """Moving the only red block, at the left end, shows neither "red" nor "the leftmost"."""
    changed = [n for n, pile in enumerate(turn.state) if pile != turn.target[n]]
    occupied = [n for n, pile in enumerate(turn.state) if pile]
    if trait in COLOURS and any(
        pile[-1:] == (COLOURS.index(trait),) and len(pile) > len(old)
        for old, pile in zip(turn.state, turn.target, strict=True)
    ):
        return False
    alike = [n for n in occupied if turn.state[n][-1:] == turn.state[changed[0]][-1:]]
    at_an_end = changed in (occupied[:1], occupied[-1:], occupied[1:], occupied[:-1])
    return at_an_end if trait in COLOURS else trait.startswith("the ") and changed == alike


def _stems(words: set[str]) -> dict[str, str]:
    """Forms of one word, such as "block" and "blocks", differ in at most their last two letters."""
    stems: dict[str, str] = {}
    for word in sorted(words):
        alike = (
            other
            for other in stems
            if (shared := len(os.path.commonprefix([word, other]))) >= 3  # noqa: RUF071
            and max(len(word), len(other)) - shared <= min(2, shared - 2)
        )
        stems[word] = stems.get(next(alike, word), word)
    return stems
