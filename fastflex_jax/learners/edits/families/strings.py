"""Edits inside a string. A rule replaces what a pattern finds, at an end or wherever it matches.

>>> rewritten("banana", ("every", "a"), ("", "h")), rewritten("pile", ("start", 1), ())
('bahnahnah', 'ile')
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from fastflex_jax.learners.edits import memory, numerals, trees
from fastflex_jax.learners.edits.families.local import edit_of
from fastflex_jax.learners.edits.places import Place
from fastflex_jax.learners.edits.traits import at
from fastflex_jax.learners.edits.trees import Change, InapplicableError, Leaf, Node
from fastflex_jax.learners.edits.values import Values
from fastflex_jax.learners.edits.view import Edit, Edits, Part, View

# Where, and then a count of characters or the text to find.
Pattern = tuple[str, Any]
# Texts to write, in which "" stands for what was found.
Replacement = tuple[str, ...]
_MOST_RULES, _MOST_STRINGS, _MOST_SAID, _LONGEST_CONSTANT = 12, 8, 6, 40
# A said word of up to so many letters is a pattern even in a string that lacks it.
_LONGEST_ABSENT = 2
_WHOLE: dict[str, Callable[[str], str]] = {
    "upper case": str.upper,
    "lower case": str.lower,
    "capitalise": lambda text: text[:1].upper() + text[1:],
    "title case": str.title,
    "strip": str.strip,
    "reverse": lambda text: text[::-1],
    "twice": lambda text: 2 * text,
    "rotate left": lambda text: text[1:] + text[:1],
    "rotate right": lambda text: text[-1:] + text[:-1],
    "swap the ends": lambda text: text[-1:] + text[1:-1] + text[:1] * (len(text) > 1),
}


def strings(view: View, values: Values) -> Edits:
    """Rewrites a string by a rule that turns have used, or with pieces that are said."""
    rules = [need[1:] for need in view.constants("rule", _MOST_RULES)]
    rules = list(dict.fromkeys([*rules, *_hinted_rules(view)]))
    places = [p for p in view.places.likely if _text_of(p) and view.allows("string", p.depth)]
    most = _MOST_STRINGS * (5 if view.hints else 1)
    for number, place in enumerate(view.places.foremost(places, most)):
        need, text = ("string", place.depth), _text_of(place)
        for pattern, replacement in rules:
            what = view.having(("value", *replacement), ("variant", "writes", len(replacement)))
            parts = _pattern_part(view, pattern), what
            is_idle = rewritten(text, pattern, replacement) == text
            here = view.having(("changes nothing",)) if is_idle else view.having()
            rewrite, needs = (
                _by_rule(pattern, replacement),
                (need, ("rule", pattern, replacement)),
            )
            yield edit_of(view, "rewrite", place, rewrite, parts, needs, (here,))
        for name, function in _WHOLE.items():
            if view.allows("whole string", name):
                yield edit_of(
                    view, name, place, _rewriting(function), (), (need, ("whole string", name))
                )
        if view.allows("said rule") and (number == 0 or place.rank == 1):
            yield from _with_said_pieces(view, values, place, text)


def _with_said_pieces(view: View, values: Values, place: Place, text: str) -> Edits:
    typed = view.tokens.typed
    order = sorted(
        range(len(typed)), key=lambda n: (not typed[n].isalnum(), view.is_usual(n), len(typed[n]))
    )
    pieces, needs = order[:_MOST_SAID], (("string", place.depth), ("said rule",))
    patterns: list[tuple[Pattern, int | None]] = [
        ((end, n), None) for end in ("start", "end") for n in range(3)
    ]
    patterns.append((("each", 1), None))
    for word in pieces:
        # A rule whose letters are absent changes nothing, and that may be the answer.
        if (piece := typed[word].lower()) in text or len(piece) <= _LONGEST_ABSENT:
            wheres = ("every", "first", "last") if text.count(piece) > 1 else ("every",)
            patterns += [((where, piece), word) for where in wheres]
    for pattern, found in patterns:
        shapes: list[tuple[str, Replacement, int | None]] = [
            ("nothing", (), None),
            ("twice", ("", ""), None),
        ]
        for word in (each for each in pieces if each != found):
            new = typed[word].lower() if text.islower() else typed[word]
            ways = ("instead", (new,)), ("after", ("", new)), ("before", (new, ""))
            shapes += [(name, texts, word) for name, texts in ways[: 3 if pattern[1] else 1]]
        where = _pattern_part(view, pattern if found is None else (pattern[0], "said"))
        for shape, replacement, written in shapes[0 if pattern[1] else 2 :]:
            facts: list[tuple] = [("variant", "writes", shape)]
            if found is not None and written is not None:
                facts.append(("variant", "said in order", found < written))
            used = ((found, "found"), (written, "written"))
            parts = [values.piece_part(word, use) for word, use in used if word is not None]
            steps = ((place.path, _by_rule(pattern, replacement)),)
            yield Edit(
                "rewrite", (*at(view, place), where, view.having(*facts), *parts), steps, needs
            )


def rewritten(text: str, pattern: Pattern, replacement: Replacement) -> str:
    where, what = pattern

    def new(found: str) -> str:
        return "".join(piece or found for piece in replacement)

    if where == "each":
        return "".join(map(new, text))
    if where == "every":
        return text.replace(what, new(what))
    if where in ("start", "end"):
        start, size = 0 if where == "start" else max(len(text) - what, 0), what
    else:
        start, size = text.find(what) if where == "first" else text.rfind(what), len(what)
    return (
        text if start < 0 else text[:start] + new(text[start : start + size]) + text[start + size :]
    )


def _pattern_part(view: View, pattern: Pattern) -> Part:
    return view.having(("selection", pattern[0]), ("selection", *pattern))


def _hinted_rules(view: View) -> Iterator[tuple[Pattern, Replacement]]:
    """A rule is the last resort, for changes that no whole word or item explains."""
    hints = view.hints or []
    odd = [change for change in hints[:-1] if _needs_a_rule(view, change)]
    is_spread = len(odd) > 1 or any(not isinstance(change.old, Leaf) for change in odd)
    for change in [*odd[-2:], hints[-1]] if is_spread else odd:
        old, new = _string_in(change.old), _string_in(change.new)
        if old is not None and new is not None and not numerals.NUMBER.fullmatch(new):
            yield from (rule for rule in _rules_between(old, new) if rewritten(old, *rule) == new)


def _needs_a_rule(view: View, change: Change) -> bool:
    path, old, new = change
    if old is None or new is None:
        return False
    if all(numerals.number_in(node) is not None for node in (old, new)):
        return False
    known = view.memory.values.get((len(path), new.text))
    return not (memory.is_said(view.tokens, new) or (known and known.uses))


def _string_in(node: Node | None) -> str | None:
    if isinstance(node, Leaf):
        return node.value if isinstance(node.value, str) else None
    return None if node is None or node.is_json else node.text


def _rules_between(old: str, new: str) -> Iterator[tuple[Pattern, Replacement]]:
    head = trees.shared_length(old, new)
    tail = trees.shared_length(old[::-1], new[::-1])
    for where, gone, came in (
        ("end", old[head:], new[head:]),
        ("start", old[: len(old) - tail], new[: len(new) - tail]),
    ):
        if 2 * len(gone) <= len(old) and len(came) <= _LONGEST_CONSTANT:
            yield (where, len(gone)), (came,) * bool(came)
        yield from (((where, size), ("", "")) for size in (1, 2))
    for start, size, length in itertools.product({head, max(head - 1, 0)}, (1, 2), range(4)):
        if (found := old[start : start + size]) and 2 * size < len(old):
            came = new[start : start + length]
            yield from (
                ((where, found), (came,) * bool(came))
                for where in ("every", "first", "last")[: 3 if old.count(found) > 1 else 1]
            )
    before, inside, after = new.partition(old) if old else ("", "", "")
    if inside and before and after:
        yield ("start", 10**6), (before, "", after)
    yield ("each", 1), ("", "")
    yield ("each", 1), ("", new[1:2])


def _text_of(place: Place) -> str:
    """That of a string, or of a whole text of several words."""
    node = place.node
    if isinstance(node, Leaf):
        return node.value if isinstance(node.value, str) else ""
    return "" if node.is_json or place.depth else node.text


def _by_rule(pattern: Pattern, replacement: Replacement) -> trees.Rewrite:
    return _rewriting(functools.partial(rewritten, pattern=pattern, replacement=replacement))


def _rewriting(function: Callable[[str], str]) -> trees.Rewrite:
    def rewrite(node: Node) -> Node:
        if (text := _string_in(node)) is None:
            raise InapplicableError
        return trees.string(function(text), node.is_json)

    return rewrite
