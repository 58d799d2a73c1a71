"""States as text: how they split into tokens, their limits, and their differences.

>>> split("red  fox", "words"), split("fox", "characters")
(['red', 'fox'], ['f', 'o', 'x'])
>>> draw("a <b> d", "a c d", "words")
Markup('<samp>a <del>c</del> <ins>&lt;b&gt;</ins> d</samp>')
"""

import difflib
import functools
import reprlib
import unicodedata
from collections.abc import Iterable, Sequence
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
MAX_TOKENS = 128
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


def differences(before: Sequence[str], after: Sequence[str]) -> Sequence[tuple]:
    """`difflib`'s opcodes."""
    return difflib.SequenceMatcher(None, before, after, autojunk=False).get_opcodes()


def draw(state: str | None, before: str | None, tokens: str | None) -> Markup:
    if state is None:
        return Markup("<em>no valid state</em>")
    before = state if before is None else before
    tokens = tokens or ("words" if " " in before + state else "characters")
    old, new, parts = split(before, tokens), split(state, tokens), []
    for kind, start, end, first, last in differences(old, new):
        if kind != "equal" and start < end:
            parts.append(Markup("<del>{}</del>").format(join(old[start:end], tokens)))
        if first < last:
            form = Markup("{}" if kind == "equal" else "<ins>{}</ins>")
            parts.append(form.format(join(new[first:last], tokens)))
    return Markup("<samp>{}</samp>").format(Markup(join(parts, tokens)))


def parse_state(value: Any, tokens: str | None, name: str = "state") -> str:
    """With "words", white space becomes single spaces. Without `tokens`, only length is checked."""
    if isinstance(value, bool) or not isinstance(value, str | int):
        empty = '; write an empty one as ""' * (value is None)
        raise InputError(f"the {name} must be text, not {reprlib.repr(value)}{empty}")
    if len(text := str(value)) > utterances.MAX_CHARACTERS:
        raise InputError(
            f"the {name} is over the limit of {utterances.MAX_CHARACTERS:,} characters"
        )
    utterances.require_unicode(name, text)
    text = normalized(text)
    if tokens and len(parts := split(text, tokens)) > MAX_TOKENS:
        raise InputError(f"the {name} has {len(parts):,} {tokens}, over the limit of {MAX_TOKENS}")
    return join(parts, tokens) if tokens else text


def parse_turn(state: Any, utterance: Any, target: Any, tokens: str | None) -> Turn:
    return Turn(
        parse_state(state, tokens),
        utterances.parse_utterance(utterance),
        parse_state(target, tokens, "target"),
    )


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
    """`tokens` is None where no model decides it, as when another system's outputs are scored."""
    if tokens is not None:
        require_choice("tokens", tokens, TOKENS)
    parse = functools.partial(parse_turn, tokens=tokens)
    return Domain(
        {"task": TASK, "tokens": tokens},
        functools.partial(parse_state, tokens=tokens),
        parse,
        Schema((Turn._fields,), None, doubt=_doubt, keeps_spaces=tokens != "words"),
        functools.partial(draw, tokens=tokens),
        "Deleted text is struck through, and inserted text is underlined.",
        functools.partial(string_edits.published, parse_turn=parse),
    )
