"""Utterances: their limits, and their words."""

import difflib
import re
import reprlib
import unicodedata
from collections.abc import Sequence
from typing import Any

import regex

from fastflex_jax.errors import InputError

# Real speakers reach 44 words.
MAX_WORDS = 256
MAX_CHARACTERS = 4096

# Scripts that are written without spaces are split into characters, as is punctuation.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
WORD = regex.compile(rf"[\w--[{UNSPACED}]]+|(?=\S)\X", regex.VERSION1)


def split_words(utterance: str) -> list[str]:
    """
    >>> split_words("Remove  the 2nd 红块!")
    ['remove', 'the', '2nd', '红', '块', '!']
    """
    return WORD.findall(unicodedata.normalize("NFKC", utterance).casefold())


def spellings_of(utterance: str) -> dict[str, str]:
    """Each of `split_words`, and how it was typed.

    >>> spellings_of("Große Blöcke")
    {'grosse': 'Große', 'blöcke': 'Blöcke'}
    """
    typed = {"".join(split_words(word)): word for word in WORD.findall(utterance)}
    return {word: typed.get(word, word) for word in split_words(utterance)}


def parse_utterance(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise InputError(f"the utterance must be text, not {reprlib.repr(value)}")
    text = str(value).strip()
    if len(text) > MAX_CHARACTERS:
        raise InputError(
            f"the utterance is over the limit of {MAX_CHARACTERS:,} characters or {MAX_WORDS} words"
        )
    require_unicode("utterance", text)
    if not (words := len(split_words(text))):
        raise InputError("the utterance is empty")
    if words > MAX_WORDS:
        raise InputError(f"the utterance has {words} words, over the limit of {MAX_WORDS}")
    return text


def require_unicode(name: str, text: str) -> None:
    if re.search("[\ud800-\udfff]", text):
        raise InputError(f"the {name} holds half of a surrogate pair, which is not Unicode text")


def differences(before: Sequence[str], after: Sequence[str]) -> Sequence[tuple]:
    """`difflib`'s opcodes."""
    # Ignoring the commonest items keeps long sequences from taking quadratic time.
    return difflib.SequenceMatcher(None, before, after, len(after) > 500).get_opcodes()
