"""States as text: how they split into tokens, their limits, and their differences.

>>> split("red  fox", "words"), split("fox", "characters")
(['red', 'fox'], ['f', 'o', 'x'])
>>> draw("a <b> d", "a c d", "words")
Markup('<samp>a <del>c</del> <ins>&lt;b&gt;</ins> d</samp>')
"""

import difflib
import functools
import reprlib
from collections.abc import Iterable, Sequence
from typing import Any

from markupsafe import Markup

from fastflex_jax.errors import InputError, require_choice
from fastflex_jax.sessions import utterances
from fastflex_jax.sessions.domains import Domain
from fastflex_jax.sessions.turns import Turn
from fastflex_jax.tasks.text import string_edits

TASK = "text"
TOKENS = ("words", "characters")
MAX_TOKENS = 128
# Names that people give to the three columns. A row of only these is a header.
_COLUMN_NAMES = {*Turn._fields, "input", "output", "before", "after", "source", "instruction"}
_COLUMN_NAMES |= {"command", "result", "text", "start", "end", "src", "tgt", "speaker", "session"}


def split(text: str, tokens: str) -> list[str]:
    return text.split() if tokens == "words" else list(text)


def join(parts: Iterable[str], tokens: str) -> str:
    return (" " if tokens == "words" else "").join(parts)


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
    if tokens and len(parts := split(text, tokens)) > MAX_TOKENS:
        raise InputError(f"the {name} has {len(parts):,} {tokens}, over the limit of {MAX_TOKENS}")
    return join(parts, tokens) if tokens else text


def parse_turn(state: Any, utterance: Any, target: Any, tokens: str | None) -> Turn:
    turn = Turn(
        parse_state(state, tokens),
        utterances.parse_utterance(utterance),
        parse_state(target, tokens, "target"),
    )
    if all(field.lower() in _COLUMN_NAMES for field in turn) and len(set(turn)) == len(turn):
        raise InputError("this looks like a header; name the columns state, utterance and target")
    return turn


def _count_states(cells: Sequence[str]) -> int:
    """A title fills one cell, and a header is mostly names. Any other row may be data."""
    filled = [cell.lower() for cell in cells if cell]
    is_header = 2 * len(_COLUMN_NAMES.intersection(filled)) > len(filled)
    has_field = not set(Turn._fields).isdisjoint(filled)
    return 0 if len(filled) < 2 or (is_header and has_field) else len(filled)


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
        _count_states,
        functools.partial(draw, tokens=tokens),
        "Deleted text is struck through, and inserted text is underlined.",
        functools.partial(string_edits.published, parse_turn=parse),
    )
