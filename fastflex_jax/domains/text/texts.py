"""States as text: how they split into tokens, their limits, and their differences.

>>> split("red  fox", "words"), split("fox", "characters")
(['red', 'fox'], ['f', 'o', 'x'])
>>> draw("a <b> d", "a c d")
Markup('<samp>a <del>c</del><ins>&lt;b&gt;</ins> d</samp>')
"""

import difflib
import functools
import reprlib
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import regex
from markupsafe import Markup

from fastflex_jax.domains.text import string_edits
from fastflex_jax.errors import InputError, require_choice
from fastflex_jax.sessions import utterances
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.turns import Turn
from fastflex_jax.storage.schemas import Schema

TASK = "text"
TOKENS = ("words", "characters")
MAX_CHARACTERS = 50_000
# For the models that write a state token by token.
MAX_TOKENS = 128
_PIECE = regex.compile(rf"[^\s,;|{utterances.UNSPACED}]+|\s+|.", regex.DOTALL)
# Words that people use in the names of columns.
_COLUMN_WORDS = regex.compile(
    "state|utterance|target|input|output|before|after|source|instruction|command|response|prompt",
    regex.IGNORECASE,
)
_NAME = regex.compile(r"[\p{L}_][\w.()-]*( [\w.()-]+){0,2}")


def split(text: str, tokens: str) -> list[str]:
    return text.split() if tokens == "words" else list(text)


def join(parts: Iterable[str], tokens: str) -> str:
    return (" " if tokens == "words" else "").join(parts)


def normalized(text: str) -> str:
    """Unicode's NFC, in which texts that differ only in how their accents are stored are equal."""
    return unicodedata.normalize("NFC", text)


def is_letter(character: str) -> bool:
    """Digits count, and so do combining marks, such as the vowel signs of Hindi."""
    return unicodedata.category(character)[0] in "LMN"


def difference(before: str, after: str, piece: Any = _PIECE) -> list[tuple[str, str]]:
    """The pieces that stay ("span"), are deleted ("del") and are inserted ("ins"), in order."""
    old, new = piece.findall(before), piece.findall(after)
    if len(old) < 2 and len(new) < 2:
        old, new = list(before), list(after)
    parts = []
    for kind, start, end, first, last in utterances.differences(old, new):
        if kind != "equal" and start < end:
            parts.append(("del", "".join(old[start:end])))
        if first < last:
            parts.append(("span" if kind == "equal" else "ins", "".join(new[first:last])))
    return parts


def draw(state: str | None, before: str | None) -> Markup:
    if state is None:
        return Markup("<em>no valid state</em>")
    parts = (
        text if tag == "span" else Markup(f"<{tag}>{{}}</{tag}>").format(text)
        for tag, text in difference(state if before is None else before, state)
    )
    return Markup("<samp>{}</samp>").format(Markup().join(parts))


def parse_state(value: Any, tokens: str | None, name: str = "state") -> str:
    """Text is kept exactly. With `tokens` it is normalized, and with "words" its spaces are too."""
    if isinstance(value, bool) or not isinstance(value, str | int):
        advice = '; write an empty one as ""' * (value is None)
        advice += "; for dicts and lists, use the json task" * isinstance(value, dict | list)
        raise InputError(f"the {name} must be text, not {reprlib.repr(value)}{advice}")
    if len(text := str(value)) > MAX_CHARACTERS:
        raise InputError(f"the {name} is over the limit of {MAX_CHARACTERS:,} characters")
    utterances.require_unicode(name, text)
    text = normalized(text) if tokens else text
    return " ".join(text.split()) if tokens == "words" else text


def _parse_as_tokens(value: Any, tokens: str, is_exact: bool, name: str = "state") -> str:
    text, advice = parse_state(value, tokens, name), "the default learner for text, edits, takes it"
    if len(text) > utterances.MAX_CHARACTERS:
        raise InputError(
            f"the {name} is over this model's limit of {utterances.MAX_CHARACTERS:,} characters; "
            f"{advice}"
        )
    kind = "characters" if is_exact and " " not in text else tokens
    if (count := len(split(text, kind))) > MAX_TOKENS:
        raise InputError(
            f"the {name} has {count:,} {kind}, over the limit of {MAX_TOKENS}; {advice}"
        )
    if is_exact and text != parse_state(value, "characters"):
        raise InputError(
            f"this model would lose white space of the {name}; {advice} as it is, and tokens=words "
            "lets the white space go"
        )
    return text


def _doubt(rows: Sequence[Sequence[str]]) -> str:
    """Any text is a state, so a first row is taken as a turn only if it is unlike a header."""
    first, *rest = ([cell.strip() for cell in row[:3]] for row in rows)
    if len(first) < 3:
        return ""
    state, utterance, target = first
    likeness = difflib.SequenceMatcher(None, state, target).ratio()
    is_an_edit = likeness >= (0.5 if " " in utterance else 0.8) and "_" not in "".join(first)
    are_names = all(map(_NAME.fullmatch, first)) and not is_an_edit
    has_column_words = sum(bool(_COLUMN_WORDS.search(cell)) for cell in first) > 1
    recurs = any(first != row and first[1:2] == row[1:2] for row in rest)
    if first == ["0", "1", "2"] or ((are_names or has_column_words) and not recurs):
        return f"{', '.join(first):.200} may be the names of columns, or a turn"
    return ""


@functools.cache
def domain(tokens: str | None = None) -> Domain:
    return _domain(tokens, functools.partial(parse_state, tokens=tokens), tokens != "words")


@functools.cache
def token_domain(tokens: str, is_exact: bool = False) -> Domain:
    """For a model that writes a state token by token. If `is_exact`, no space may be lost."""
    parse = functools.partial(_parse_as_tokens, tokens=tokens, is_exact=is_exact)
    return _domain(tokens, parse, is_exact or tokens != "words")


def _domain(tokens: str | None, parse: Callable[..., str], keeps_spaces: bool) -> Domain:
    def parse_turn(state: Any, utterance: Any, target: Any) -> Turn:
        return Turn(
            parse(state), utterances.parse_utterance(utterance), parse(target, name="target")
        )

    if tokens is not None:
        require_choice("tokens", tokens, TOKENS)
    return Domain(
        {"task": TASK, "tokens": tokens},
        parse,
        parse_turn,
        Schema(
            (Turn._fields,),
            None,
            doubt=_doubt,
            keeps_spaces=keeps_spaces,
            max_characters=20 * MAX_CHARACTERS,
        ),
        draw,
        "Deleted text is struck through, and inserted text is underlined.",
        functools.partial(string_edits.published, parse_turn=parse_turn),
    )
