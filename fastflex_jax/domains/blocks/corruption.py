"""Generated speakers, who use the grammar with some words replaced (section 4.2).

>>> session = corrupted_speaker(["red"], seed=1)
>>> any("red" in turn.utterance.split() for turn in session.turns)
False
"""

import random
from collections.abc import Collection, Iterable, Sequence

from fastflex_jax.domains.blocks import corpus, grammar
from fastflex_jax.errors import InputError, require_choice
from fastflex_jax.sessions import invented_words
from fastflex_jax.sessions.turns import Session, Turn

# The paper tunes on these and tests on the rest.
VALIDATION_WORDS = ("add", "orange", "red", "1st", "3rd", "5th", "even")


def invent_words(words: Iterable[str], seed: int) -> dict[str, str]:
    """A distinct nonsense word for each of `words`."""
    syllables = [consonant + vowel for consonant in "bdfgklmnpsvz" for vowel in "aiou"]
    inventions = [first + second for first in syllables for second in syllables]
    ordered = sorted(set(words))
    return dict(zip(ordered, random.Random(seed).sample(inventions, len(ordered)), strict=True))


def corrupted_speaker(
    words: Collection[str], *, seed: int = 0, repeats: int = 3, name: str = "speaker"
) -> Session:
    """A speaker who has a word of their own for each of `words`.

    They say each held-out instruction that has one of those words `repeats` times, in a random
    order, about held-out piles. Words that no held-out instruction has take theirs from training.
    """
    if not words:
        raise InputError("a corrupted speaker needs at least one word to corrupt")
    held_out = corpus.instructions_of("validation") + corpus.instructions_of("test")
    said: set[grammar.Instruction] = set()
    for word in words:
        require_choice("a corrupted word", word, grammar.WORDS)
        said.update(_containing(word, held_out) or _containing(word, grammar.INSTRUCTIONS)[::3])
    rng = random.Random(seed)
    order = rng.sample(sorted(said) * repeats, len(said) * repeats)
    piles = corpus.PileSampler(corpus.piles_of("validation") + corpus.piles_of("test"))
    turns = [piles.turn(rng, instruction, [6]) for instruction in order]
    return Session(name, _translate(turns, invent_words(words, seed), range(5)))


def scramble(turns: Iterable[Turn], seed: int) -> tuple[Turn, ...]:
    """The grammar's turns with every word, and the word order, replaced in one consistent way."""
    order = random.Random(seed).sample(range(5), 5)
    return _translate(turns, invent_words(grammar.WORDS, seed), order)


def _containing(
    word: str, instructions: Iterable[grammar.Instruction]
) -> list[grammar.Instruction]:
    return [one for one in instructions if word in str(one).split()]


def _translate(
    turns: Iterable[Turn], lexicon: dict[str, str], order: Sequence[int]
) -> tuple[Turn, ...]:
    def reordered(turn: Turn) -> Turn:
        words = turn.utterance.split()
        return turn._replace(utterance=" ".join(words[index] for index in order))

    return invented_words.reworded(map(reordered, turns), lexicon)
