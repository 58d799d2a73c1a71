"""Reads any text as a tree, without loss. A tree's `text` is always the text that it was read from.

Pasted JSON is read as JSON, and keeps its layout. Other text always has five levels, so that a
list of one item is still a list: lines, the parts of a line, the fields of a part, the items of a
field, and words.

>>> tree = read("todo: call Ann, pay 21.50 | done:")
>>> todo = trees.find(tree, (0, 0, 1))
>>> [item.text for item in todo.items]
['call Ann', 'pay 21.50']
>>> trees.apply(tree, [((0, 0, 1, 0), trees.remove)]).text
'todo: pay 21.50 | done:'
"""

import collections
import contextlib
import decimal
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import regex

from fastflex_jax.domains.json import states
from fastflex_jax.errors import InputError
from fastflex_jax.learners.edits import trees
from fastflex_jax.learners.edits.trees import Group, Layout, Leaf, Node

LINES, PARTS, FIELDS, ITEMS, WORDS = range(5)
# A sign inside a number, a time or an address divides nothing.
_COMMA = r"(?<!\d),|,(?!\d)|[\uff0c\u3001\u060c]"
_COLON = r"(?<!\d):(?!//)|(?<=\d):(?![\d/])|[\uff1a=]"
# The first of these that a line holds divides it into parts.
_STRONG = (r"\|", r"\t", r"[;\uff1b]", r"(?<!\S)[#/•·](?!\S)")
# What a check box says, as JSON would write it.
TRUTH_VALUES = {"[x]": "true", "[ ]": "false"}
_CHECKBOX = r"\[[^\]\n]?\]"
# Unicode keeps this code point for a program's own use. It stands for the number of a list's item.
ANY_NUMBER = "\ufdd0"
SERIAL_NUMBER = regex.compile(r"^([ \t]*)(\d{1,3}|[a-z]|[A-Z](?=\)))(?=[.)] )", regex.MULTILINE)
_BULLET = regex.compile(rf"\s*(?:(?:[-*+•]|{ANY_NUMBER}[.)])\s+)?")
_WORD = regex.compile(rf'{_CHECKBOX}|(?:(?!{_COLON})[^\s()\[\]{{}}"])+')
_JSON_TOKEN = regex.compile(r'"(?:[^"\\]|\\.)*+"|[\[\]{}]|[^\s,:\[\]{}"]+')


def _spaced(sign: str) -> Any:
    return regex.compile(rf"(?:(?<! ) ++)?(?:{sign}) *+")


_NEW_LINE, _PAIRS = regex.compile(r"\r\n?|\n"), regex.compile(r"(?<! ) ++(?=[^\s=]++=\S)")
_STRONG_SIGNS, _COMMAS, _COLONS = list(map(_spaced, _STRONG)), _spaced(_COMMA), _spaced(_COLON)
# Fields end at a check box or a serial number, and at the first colon.
_FIELD_SIGNS = regex.compile(
    rf"(?<=^{_CHECKBOX}|^\d{{1,3}}[.)]) +|{_COLONS.pattern}(?<=^(?:(?!{_COLON}).)*. *)"
)


class Style(NamedTuple):
    """How earlier states were written. It decides only how a new item is written.

    Attributes:
      separators: for each level.
      is_tight: as in `trees.Layout`.
      numbers_stay: whether a numbered list has had a gap, so that its numbers name its items.
    """

    separators: tuple[str, ...] = ("\n", ", ", ": ", ", ", " ")
    is_tight: bool = True
    numbers_stay: bool = False

    def having_seen(self, tree: Node) -> "Style":
        separators, is_tight = list(self.separators), self.is_tight
        for level, node in _groups(tree, LINES):
            if len(node.items) > 1 and node.layout:
                separators[level] = node.layout.separator
                if node.layout.gaps is None and level in (PARTS, FIELDS):
                    is_tight = is_tight if all(i.text for i in node.items) else node.layout.is_tight
        has_gap = not tree.is_json and SERIAL_NUMBER.search(tree.text) is not None
        return Style(tuple(separators), is_tight, self.numbers_stay or has_gap)


def read(text: str, style: Style = Style(), level: int = LINES) -> Node:  # noqa: B008
    if level == LINES and text.lstrip()[:1] in ("{", "["):
        with contextlib.suppress(InputError):
            states.parse_state(text)
            return _read_json(text)
        with contextlib.suppress(json.JSONDecodeError, RecursionError):
            json.loads(text, parse_float=_require_decimal, parse_int=str)
    if level > WORDS:
        return Leaf(text, text)
    opening, texts, gaps, closing = _divided(text, level)
    items = tuple(read(each, style, level + 1) for each in texts)
    layout = _layout(opening, texts, gaps, closing, style.separators[level], style.is_tight)
    if level == LINES:
        layout = layout._replace(is_tight=False, gaps=None if len(set(gaps)) < 2 else ("", *gaps))
    return Group(items, None, layout, False, text)


def _require_decimal(number: str) -> None:
    try:
        decimal.Decimal(number)
    except decimal.InvalidOperation:
        raise InputError(f"the number {number:.60} is out of range") from None


def _divided(text: str, level: int) -> tuple[str, list[str], list[str], str]:
    """What comes first, the items, the gaps between them, and what comes last."""
    if level == WORDS:
        if not (words := _WORD.findall(text)):
            return text, [], [], ""
        opening, *gaps, closing = _WORD.split(text)
        return opening, words, gaps, closing
    if level == LINES:
        opening, body = "", text.rstrip("\r\n")
    else:
        opening = _BULLET.match(text)[0] if level == PARTS else ""  # type: ignore[index]
        body = text[len(opening) :]
    closing = text[len(opening) + len(body) :]
    if not body:
        return opening, [], [], closing
    sign = (_NEW_LINE, None, _FIELD_SIGNS, _COMMAS)[level] or _sign_of_parts(body)
    if sign and opening.isspace() and sign.match(body):  # The space belongs to an empty first item.
        opening, body = "", text
    return (
        (opening, sign.split(body), sign.findall(body), closing)
        if sign
        else (opening, [body], [], "")
    )


def _sign_of_parts(line: str) -> Any:
    if strong := next((sign for sign in _STRONG_SIGNS if sign.search(line)), None):
        return strong
    colons, comma = list(_COLONS.finditer(line)), _COMMAS.search(line)
    if not comma:
        return _PAIRS if len(colons) > 1 and "=" in colons[0][0] else None
    # In "todo: a, b" and in "hall: on=1, heat=20", the commas divide one field.
    headings = sum(colon.start() < comma.start() for colon in colons)
    return None if headings > 1 or headings == len(colons) == 1 else _COMMAS


def _layout(
    opening: str,
    texts: Sequence[str],
    gaps: Sequence[str],
    closing: str,
    usual: str,
    is_tight: bool,
) -> Layout:
    """One with a single separator if that gives the text, and otherwise one with every gap."""
    whole = Layout(opening, usual, closing, ("", *gaps) if texts else ())
    full = [gap for gap, a, b in zip(gaps, texts, texts[1:], strict=False) if a and b]
    separators = [gap for gap, _ in collections.Counter(full).most_common(1)]
    if not separators:
        sign = gaps[0].strip(" ") if gaps else ""
        separators = [usual, f" {sign} ", f"{sign} ", *gaps[:1]]
    text = whole.written(texts)
    for separator in separators:
        for tight in (is_tight, not is_tight):
            if (layout := Layout(opening, separator, closing, is_tight=tight)).written(
                texts
            ) == text:
                return layout
    return whole._replace(separator=separators[-1])


def _groups(node: Node, level: int) -> Iterator[tuple[int, Group]]:
    if isinstance(node, Group) and not node.is_json:
        yield level, node
        for item in node.items:
            yield from _groups(item, level + 1)


def _read_json(text: str) -> Node:
    tokens = _JSON_TOKEN.finditer(text)

    def value(token: Any, start: int) -> tuple[Node, int]:
        if token[0] not in "[{":
            return Leaf(json.loads(token[0]), token[0]), token.end()
        items, keys, gaps, labels, end = [], [], [], [], token.end()
        while (first := next(tokens))[0] not in "]}":
            gaps.append(text[end : first.start()])
            inner = next(tokens) if token[0] == "{" else first
            keys.append(json.loads(first[0]) if token[0] == "{" else None)
            labels.append(text[first.start() : inner.start()])
            item, end = value(inner, inner.start())
            items.append(item)
        before, after = text[start : token.start()], text[first.end() :] * (start == 0)
        inside, when_empty = (
            ("".join(gaps[:1]), text[end : first.start()]),
            before + token[0] + first[0] + after,
        )
        if not items:
            when_empty, line = (
                before + text[token.start() : first.end()] + after,
                text[: token.start()].rpartition("\n")[2],
            )
            margin = new_line + line[: len(line) - len(line.lstrip())]
            inside = (margin + indent, margin) if new_line else ("", "")
        separator = gaps[-1] if len(gaps) > 1 else "," + (inside[0] or " " * is_spaced)
        is_object = token[0] == "{"
        layout = Layout(
            *(before + token[0] + inside[0], separator, inside[1] + first[0] + after),
            gaps=("", *gaps[1:])[: len(items)],
            labels=tuple(labels) if is_object else None,
            when_empty=when_empty,
        )
        return trees.group(tuple(items), tuple(keys) if is_object else None, layout), first.end()

    is_spaced = not regex.search(r'":\S|,["\[{]', text)
    # An empty list will be indented as the others are, unless some are on one line.
    indented = not regex.search(r"\[[^\s\]]", text) and regex.search(r"(\r?\n)([ \t]+)", text)
    new_line, indent = indented.groups() if indented else ("", "")
    return value(next(tokens), 0)[0]
