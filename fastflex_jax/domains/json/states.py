"""Any JSON object or list as a state: its limits, its equality, and its differences.

>>> parse_state({"a": 1, "b": 2}) == {"b": 2, "a": 1}, parse_state([1]) == [True]
(True, False)
>>> draw({"a": 2, "b": 0}, {"a": 1, "b": 0})
Markup('<samp>a: <del>1</del> <ins>2</ins></samp>')
"""

import functools
import json
import math
import reprlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from markupsafe import Markup

from fastflex_jax.domains.json import forms, published
from fastflex_jax.errors import InputError
from fastflex_jax.sessions import utterances
from fastflex_jax.sessions.domains import Domain, SessionFile
from fastflex_jax.sessions.turns import Turn
from fastflex_jax.storage import json_tables
from fastflex_jax.storage.schemas import Schema

TASK = "json"
MAX_VALUES, MAX_DEPTH, MAX_CHARACTERS = 20_000, 64, 1_000_000
_DRAWN_CHARACTERS, _DRAWN_CHANGES = 300, 12
ABSENT: Any = object()
_ALWAYS_VALID = {int, bool, type(None)}
# How each of the parser's messages starts, and what it means to someone who typed the text.
_CAUSES = {
    "Expecting property name": "a key in double quotes must come next, with no comma before a }",
    "Expecting value": "a value must come next, such as a number, true, or text in double quotes",
    "Expecting ','": "a comma or a closing bracket is missing",
    "Expecting ':'": "a colon must follow the key",
    "Unterminated string": "some text has no closing quote",
    "Invalid control character": "some text has no closing quote, or holds a tab or a line break",
    "Invalid \\": "a backslash in text must be doubled",
    "Extra data": "something follows the last closing bracket",
    "Illegal trailing comma": "no comma may come before a closing bracket",
}


class JsonState:
    """States are equal if they hold the same values, of the same types, in any order of keys."""

    @functools.cached_property
    def canonical(self) -> str:
        return _canonical(self)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, JsonState):
            return self.canonical == other.canonical
        try:
            return isinstance(other, dict | list) and self.canonical == _canonical(other)
        except (TypeError, ValueError):
            return False

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.canonical)


class JsonObject(JsonState, dict):  # type: ignore[misc]
    pass


class JsonList(JsonState, list):  # type: ignore[misc]
    pass


def parse_state(value: Any, name: str = "state") -> Any:
    """A copy of an object or a list, or of the one that a string spells."""
    typed = ""
    if isinstance(value, str):
        typed, value = value.strip(), _from_text(value, name)
    if not isinstance(value, dict | list):
        shown = f"{typed:.40}" if typed else reprlib.repr(value)
        raise InputError(f"the {name} must be a JSON object or list, not {shown}")
    _require_json(value, name)
    try:
        text = json.dumps(value, ensure_ascii=False)
    except ValueError:
        raise InputError(f"the {name} has a number that is too long") from None
    utterances.require_unicode(name, text)
    return (JsonObject if isinstance(value, dict) else JsonList)(json.loads(text))


def parse_turn(state: Any, utterance: Any, target: Any) -> Turn:
    return Turn(
        parse_state(state), utterances.parse_utterance(utterance), parse_state(target, "target")
    )


def exported(state: Any) -> Any:
    """Plain dicts and lists, which the caller may change."""
    return json.loads(json.dumps(state))


def differences(before: Any, after: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Each place that differs, with what it held and what it holds. Either may be `ABSENT`."""
    if before is ABSENT or after is ABSENT:
        yield path, before, after
    elif isinstance(before, dict) and isinstance(after, dict):
        for key in {**before, **after}:
            inner = f"{path}.{key}" if path else key
            yield from differences(before.get(key, ABSENT), after.get(key, ABSENT), inner)
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for index, pair in enumerate(zip(before, after, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif isinstance(before, list) and isinstance(after, list):
        old, new = (list(map(_canonical, each)) for each in (before, after))
        for kind, start, end, first, last in utterances.differences(old, new):
            if kind != "equal":
                yield from ((f"{path}[{n}]", before[n], ABSENT) for n in range(start, end))
                yield from ((f"{path}[{n}]", ABSENT, after[n]) for n in range(first, last))
    elif _canonical(before) != _canonical(after):
        yield path, before, after


def draw(state: Any, before: Any) -> Markup:
    if state is None:
        return Markup("<em>no valid state</em>")
    if before is None:
        return Markup("<samp>{}</samp>").format(shortened(state))
    lines = [
        Markup(" ").join(
            [f"{path:.100}:"] * bool(path)
            + [
                Markup(f"<{tag}>{{}}</{tag}>").format(shortened(value))
                for tag, value in (("del", old), ("ins", new))
                if value is not ABSENT
            ]
        )
        for path, old, new in differences(before, state)
    ]
    if len(lines) > _DRAWN_CHANGES:
        lines[_DRAWN_CHANGES:] = [Markup(f"and {len(lines) - _DRAWN_CHANGES:,} more")]
    return (
        Markup("<samp>{}</samp>").format(Markup("<br>").join(lines))
        if lines
        else Markup("<em>no change</em>")
    )


def shortened(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _DRAWN_CHARACTERS else f"{text[:_DRAWN_CHARACTERS]}…"


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True)


def _from_text(text: str, name: str) -> Any:
    if len(text) > 2 * MAX_CHARACTERS:
        raise InputError(f"the {name} is over the limit of {MAX_CHARACTERS:,} characters")
    try:
        return json_tables.loads(text)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        cause = next((c for start, c in _CAUSES.items() if error.msg.startswith(start)), error.msg)
        raise InputError(f"the {name} is not valid JSON: {cause} ({where})") from None
    except RecursionError:
        raise InputError(f"the {name} is nested past the limit of {MAX_DEPTH} levels") from None
    except ValueError as error:
        raise InputError(f"the {name} is not valid JSON: {error}") from None


def _require_json(state: Any, name: str) -> None:
    waiting: list[tuple[Any, tuple[Any, ...]]] = [(state, ())]
    values = characters = 0
    while waiting:
        value, path = waiting.pop()
        if isinstance(value, dict | list):
            if len(path) == MAX_DEPTH:
                raise InputError(f"the {name} is nested past the limit of {MAX_DEPTH} levels")
            if (values := values + len(value)) > MAX_VALUES:
                raise InputError(f"the {name} is over the limit of {MAX_VALUES:,} values")
            keys = value if isinstance(value, dict) else ()
            if odd := [key for key in keys if not isinstance(key, str)]:
                raise InputError(
                    f"the {name}{_place(path)} has the key {odd[0]!r:.40}, "
                    "and JSON's keys are strings"
                )
            characters += sum(map(len, keys))
            pairs: Any = value.items() if isinstance(value, dict) else enumerate(value)
            waiting += [(v, (*path, step)) for step, v in pairs if type(v) not in _ALWAYS_VALID]
        elif isinstance(value, str):
            characters += len(value)
        elif not (
            value is None
            or isinstance(value, int)
            or (isinstance(value, float) and math.isfinite(value))
        ):
            raise InputError(
                f"the {name}{_place(path)} is {reprlib.repr(value)}, "
                f"and JSON has no such {type(value).__name__.replace('float', 'number')}"
            )
    if characters > MAX_CHARACTERS:
        raise InputError(f"the {name} is over the limit of {MAX_CHARACTERS:,} characters")


def _place(path: Sequence[Any]) -> str:
    return "".join(f"[{step!r:.40}]" for step in path)


def _count_states(cells: Sequence[str]) -> int:
    return sum(cell.lstrip()[:1] in ("{", "[") for cell in cells)


def _published(path: Path, split: str) -> list[SessionFile] | None:
    return published.files_of(path, split, parse_turn) or forms.files_of(path, split, parse_turn)


JSON = Domain(
    {"task": TASK},
    parse_state,
    parse_turn,
    Schema(
        (Turn._fields,),
        _count_states,
        max_nesting=MAX_DEPTH + 2,
        max_characters=20 * MAX_CHARACTERS,
    ),
    draw,
    "A result is shown as its difference from the state before.",
    _published,
    exported=exported,
)
