"""Giving a speaker words of their own. Every simulator and experiment does it through this file.

>>> turns = [Turn((), "Drop the red, drop it", ())]
>>> reworded(turns, {"drop": "zup", ",": ""})[0].utterance
'zup the red zup it'
"""

import dataclasses
import functools
import json
import random
import string
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence

import regex

from fastflex_jax.sessions.turns import Session, Turn
from fastflex_jax.sessions.utterances import UNSPACED, WORD, split_words

# In a domain of characters, these are words, and other pairs of letters are values.
_SHORT_WORDS = regex.compile("a[nst]|b[ey]|do|i[fnst]|no|o[fnr]|so|to|up|we")
# In these scripts, one or two characters are a whole word.
_SYLLABLE = regex.compile(rf"[{UNSPACED}\p{{Hangul}}]")


def replace_words(session: Session, seed: int = 0) -> Session:
    """Gives each word an invented one, the same throughout the session. It reads no target.

    For text and JSON, values that an instruction spells out stay as they are: numbers, if the
    states hold any, and where no state has a space, signs and one or two letters of the states'
    alphabet.
    """
    turns = (*(session.studied or ()), *session.turns, *(each[1] for each in session.rejected))
    is_value = value_test(turns)
    names = {
        word: consonants(random.Random(f"{seed} {session.name} {word}"))
        for word in words_in(turns)
        if not is_value(word)
    }
    studied = session.studied and reworded(session.studied, names)
    rejected = tuple((n, reworded([turn], names)[0], opens) for n, turn, opens in session.rejected)
    return dataclasses.replace(
        session, turns=reworded(session.turns, names), studied=studied, rejected=rejected
    )


def value_test(turns: Sequence[Turn]) -> Callable[[str], bool]:
    """Tells the words that `replace_words` leaves alone."""
    states = [turn.state for turn in turns if isinstance(turn.state, str)]
    characters = set("".join(states))
    # A blocks state is a tuple, whose numbers are only codes for colours.
    written = (
        json.dumps(turn.state, ensure_ascii=False)
        for turn in turns
        if isinstance(turn.state, dict | list)
    )
    has_numbers = any(map(str.isdigit, characters)) or any(
        regex.search(r"\d", text) for text in written
    )
    has_characters = bool(states) and " " not in characters
    alphabets = {"LATIN", *_scripts(characters)}

    def is_value(word: str) -> bool:
        is_short = len(word) <= 2 and not (_SHORT_WORDS.match(word) or _SYLLABLE.search(word))
        if has_characters and is_short and _scripts(word) <= alphabets:
            return True
        return has_numbers and not any(map(str.isalpha, word))

    return is_value


def _scripts(characters: Iterable[str]) -> set[str]:
    """A letter's name in Unicode starts with that of its script."""
    return {unicodedata.name(each, "").partition(" ")[0] for each in characters if each.isalpha()}


def words_in(turns: Iterable[Turn]) -> list[str]:
    """In the order of their first use."""
    return list(dict.fromkeys(word for turn in turns for word in split_words(turn.utterance)))


def reworded(turns: Iterable[Turn], names: Mapping[str, str]) -> tuple[Turn, ...]:
    """`names` is by word, as `split_words` gives them. Other words stay as they were typed."""

    def rename(typed: regex.Match) -> str:
        words = _split(typed[0])
        if not any(word in names for word in words):
            return typed[0]
        return f" {' '.join(names.get(word, word) for word in words)} "

    def say(utterance: str) -> str:
        return " ".join(WORD.sub(rename, utterance).split()) or utterance

    return tuple(turn._replace(utterance=say(turn.utterance)) for turn in turns)


def consonants(rng: random.Random, length: int = 10) -> str:
    """Ten consonants are neither a real word nor a slip away from another such."""
    return "".join(rng.choices("bcdfghjklmnpqrstvwxz", k=length))


def invented(rng: random.Random) -> str:
    """A word of one of the sorts that people and programs make up."""
    if (draw := rng.random()) < 0.2:
        return "".join(rng.choices(string.ascii_lowercase + string.digits, k=rng.randint(3, 5)))
    if draw < 0.35:
        return consonants(rng, rng.choice([6, 10, 10]))
    syllables = (rng.choice("bcdfghjklmnprstvwz") + rng.choice("aeiou") for _ in range(4))
    return "".join(syllables)[: rng.randint(3, 8)]


def mistyped(rng: random.Random, word: str) -> str:
    at, letter = rng.randrange(len(word)), rng.choice(string.ascii_lowercase)
    head, tail = word[:at], word[at:]
    return rng.choice([head + letter + tail, head + letter + tail[1:], head + tail[1:] or word])


_split = functools.lru_cache(maxsize=2**16)(split_words)
