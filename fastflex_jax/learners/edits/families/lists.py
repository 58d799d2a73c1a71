"""Edits that add, remove and rearrange the items of lists and objects."""

import itertools
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from fastflex_jax.learners.edits import memory, numerals, text_trees, traits, trees
from fastflex_jax.learners.edits.families import rewrites
from fastflex_jax.learners.edits.families.local import blank_of, claim_of, edit_of
from fastflex_jax.learners.edits.places import Place
from fastflex_jax.learners.edits.traits import at
from fastflex_jax.learners.edits.trees import Group, Leaf, put
from fastflex_jax.learners.edits.values import Values, Written
from fastflex_jax.learners.edits.view import Edit, Edits, Part, Traits, View

# An edit of two places pairs only so many of the likeliest.
_MOST_PAIRED, _MOST_NEAR, _MOST_AT_ONCE, _MOST_COPIED_TO = 12, 6, 4, 12


def additions(view: View, values: Values) -> Edits:
    """Puts into a list an item that is known, was removed, is in it already, or is said."""
    lists = [p for p in view.places.likely if trees.is_list(p.node)]
    lists = [p for p in lists if view.allows("add", p.depth + 1, at_first=_looks_like_a_list(p))]
    copied_to = view.places.foremost(lists, _MOST_COPIED_TO)
    for place in lists:
        depth, held = place.depth + 1, {each.node.text for each in place.children}
        known, copy = _known_items(view, values, place), ("copy item", depth)
        is_copied_to = place in copied_to and view.allows(*copy, at_first=True)
        forms, penalty = list(values.items(place)) if is_copied_to else [], _undivided(view, place)
        for index, spot, need in _spots(view, place, depth):
            needs = ("add", depth), need
            for node, parts, words in known:
                here = (view.having(("is present",)),) * (node.text in held)
                rewrite, parts = rewrites.insert(index, [node]), (*parts, spot, *penalty)
                edit = edit_of(view, "add", place, rewrite, parts, needs, here, value=words)
                # A list can gain several items, so each claims its own words.
                yield edit._replace(claim=claim_of(view, None, words) if index == -1 else None)
            for form in forms:

                def inserting(node: Any, index: int = index) -> trees.Rewrite:
                    return rewrites.insert(index, [node])

                parts, field = (spot, *penalty), f"{place.field}[]"
                yield blank_of(view, "add", place, field, form, inserting, parts, (*needs, copy))
        if view.allows("duplicate"):
            for child in view.places.foremost(place.children, _MOST_PAIRED):
                steps = ((place.path, rewrites.insert(child.index, [child.node])),)
                yield Edit("duplicate", at(view, child), steps, (("duplicate",), ("add", depth)))


def _known_items(view: View, values: Values, place: Place) -> list[Written]:
    """Those that turns have written or just removed, and for a list of numbers those said."""
    offered = list(values.known(place.depth + 1, f"{place.field}[]", None))
    texts = {each.node.text for each in offered}
    removed = {
        old.text: old
        for past in view.memory.past
        for path, old, new in past.changes
        if old and new is None and len(path) == place.depth + 1 and old.text not in texts
    }
    offered += map(values.written, list(removed.values())[:4])
    items = [each.node for each in place.children[:4]]
    if place.node.is_json and all(numerals.number_in(item) is not None for item in items):
        offered += values.said_numbers(items[0] if items else None)
    return [
        *values.allowed(
            Place(Leaf(None, "null"), (*place.path, len(place.children)), place), offered
        )
    ]


def _spots(view: View, place: Place, depth: int) -> Iterator[tuple[int, Part, tuple]]:
    """The indices at which an item may go, each with its part and its need. -1 is the end."""
    count = len(place.children)
    ends = {
        heading: line.index + 1
        for heading, line in zip(place.headings, place.children, strict=False)
        if heading and line.node.text.strip() and view.tokens.match(heading[1]).share > 0.5
    }
    for index in ends.values():
        yield index, view.having(("layout", "ends the section that is said")), ("add", depth)
    if not view.allows("insert", depth):
        yield -1, view.having(("position", "to", depth, -1)), ("add", depth)
        if count and view.allows("prepend", depth):
            yield 0, view.having(("position", "to", depth, 1)), ("prepend", depth)
        return

    def spot(index: int) -> Part:
        key = "spot", place.path, index
        return view.part(key, _spot_traits, view, place, index, meaning=("spot", index))

    yield -1, spot(count), ("add", depth)
    if count:
        yield 0, spot(0), ("prepend", depth)
    near = view.places.foremost(place.children, _MOST_NEAR)
    for index in sorted({c.index + side for c in near for side in (0, 1)} - {0, count}):
        yield index, spot(index), ("insert", depth)


def _spot_traits(view: View, place: Place, index: int) -> Traits:
    depth, items = place.depth + 1, place.children
    found = dict(traits.position_traits(view, depth, index, len(items) + 1))
    for side, other in (("after", index - 1), ("before", index)):
        if 0 <= other < len(items):
            found["beside what is said", depth, side] = items[other].rank
    turns = () if "conversation" in view.without else view.memory.past
    for age, past in enumerate(turns, start=1):
        if how := past.touched.get((*place.path, index)):
            found["just touched", depth, -age, how] = 1
            _, old, new = past.changes[0]
            if old and new is None:
                is_gone = all(each.node.text != old.text for each in items)
                found["just touched", depth, "where", is_gone] = 1
    return {(trait[0], "to", *trait[1:]): amount for trait, amount in found.items()}


def removals(view: View, values: Values) -> Edits:
    """Removes a key or an item, or the last few items of a list, or all of them."""
    for place in view.places.likely:
        needs = (("remove", place.depth),)
        is_item = place.parent and (place.node.is_json or _looks_like_a_list(place.parent))
        if place.is_distinct and view.allows(*needs[0], at_first=bool(is_item)):
            involved = (_involving(view, place),)
            yield edit_of(view, "remove", place, trees.remove, (), needs, involved, value=())
        if place.children and view.allows("shorten", place.depth):
            for count, part in _counts(view, values, place):
                needs = (("shorten", place.depth),)
                here = _involving(view, place), _leaving(view, place, count)
                parts = part, *_undivided(view, place)
                yield edit_of(view, "remove", place, rewrites.shorten(count), parts, needs, here)


def _counts(view: View, values: Values, place: Place) -> Iterator[tuple[int, Part]]:
    """How many items an edit may take from a list's end, each with its part. 0 takes all."""
    yield 0, view.having(("value", "all"))
    said = {number.value: values.number_part(number) for number in view.numbers}
    most = min(len(place.children), _MOST_AT_ONCE) if trees.is_list(place.node) else 0
    for count in range(1, most + 1):
        yield count, said.get(Decimal(count)) or values.amount_part(Decimal(count))


def _leaving(view: View, place: Place, count: int) -> Part:
    """What share of a list is taken."""
    share = f"{(count or len(place.children)) / len(place.children):.2f}"
    return view.having(("size", "at", 0, "share", share))


def _involving(view: View, place: Place) -> Part:
    return view.having(
        *(("involves", label[1]) for label in place.labels[:1] if label[0] == "last")
    )


def moves(view: View, values: Values) -> Edits:
    """Moves an item within its list or to another, or pours the end of one list onto another."""
    places = view.places
    for depth in sorted({place.depth for place in places.likely}):
        groups = [p for p in places.likely if p.depth == depth and isinstance(p.node, Group)]
        holders = places.foremost(groups, _MOST_PAIRED)
        items = places.foremost([p for p in places.likely if p.parent in holders], _MOST_PAIRED)
        for item in items:
            is_likely = (
                item.rank == 1
                and bool(item.own_match.share)
                and item.node.is_json
                and not item.children
            )
            if view.allows("move", depth + 1, in_doubt=is_likely):
                yield from (edit for to in holders for edit in _move(view, item, to))
        if view.allows("shift", depth + 1):
            for item in items:
                yield from _shift(view, item)
        if view.allows("pour", depth):
            lists = [each for each in holders if trees.is_list(each.node)]
            for source, to in itertools.permutations(lists, 2):
                for count, part in _counts(view, values, source) if source.children else ():
                    yield from _pour(view, source, to, count, part)


def _move(view: View, item: Place, to: Place) -> Edits:
    if to is not item.parent and trees.is_list(to.node) == (item.key is None):
        arrive = (
            rewrites.insert(-1, [item.node])
            if item.key is None
            else rewrites.add_key(item.key, item.node)
        )
        steps = (item.path, trees.remove), (to.path, arrive)
        parts = *at(view, item), *at(view, to, "to")
        yield Edit("move", parts, steps, (("move", item.depth),), claim_of(view, item, ()))


def _shift(view: View, item: Place) -> Edits:
    """By one place, to either end, or to the place of an item that is named."""
    if item.key is not None or not item.parent:
        return
    siblings = item.parent.children
    indices = {each.index for each in view.places.foremost(siblings, _MOST_NEAR)}
    indices |= {
        0,
        len(siblings) - 1,
        max(item.index - 1, 0),
        min(item.index + 1, len(siblings) - 1),
    }
    for index in sorted(indices - {item.index}):
        steps = ((item.parent.path, rewrites.move_item(item.index, index)),)
        yield Edit("move", _pair(view, item, siblings[index]), steps, (("shift", item.depth),))


def _pour(view: View, source: Place, to: Place, count: int, part: Part) -> Edits:
    need = "pour", source.depth, *["some"] * bool(count)
    if count == len(source.children) or not view.allows(*need):
        return
    moved = [each.node for each in source.children[-count:]]
    orders = {"in order": moved, "one by one": moved[::-1]} if moved != moved[::-1] else {"": moved}
    for name, nodes in orders.items():
        steps = (source.path, rewrites.shorten(count)), (to.path, rewrites.insert(-1, nodes))
        parts = *_pair(view, source, to), part, view.having(*[("variant", name)] * bool(name))
        yield Edit("pour", parts, steps, (need[:2], need))


def swaps(view: View, values: Values) -> Edits:
    """Exchanges the values of two places of one kind, or gives one the other's value."""
    kinds: dict[Any, list[Place]] = {}
    # A value may be taken from a place that does not change, if that is named.
    named = [p for p in view.places.all if view.hints and _is_best_named(p)]
    for place in dict.fromkeys([*view.places.likely, *named]):
        if place.is_distinct:
            kind = place.depth, place.key if place.depth > 1 else None
            kinds.setdefault(kind, []).append(place)
    for (depth, _), alike in kinds.items():
        for first, second in itertools.permutations(view.places.foremost(alike, _MOST_PAIRED), 2):
            if first.node.text == second.node.text:
                continue
            steps = (first.path, put(second.node)), (second.path, put(first.node))
            if view.allows("swap", depth) and not memory.is_empty(first.node):
                yield Edit("swap", _pair(view, first, second), steps, (("swap", depth),))
            if view.allows("match", depth) and isinstance(first.node, Leaf):
                more = *_pair(view, first, second), view.having(("unusual", "match"))
                yield Edit("match", more, steps[:1], (("match", depth),))


def _pair(view: View, first: Place, second: Place) -> tuple[Part, ...]:
    """Both places, and how far apart they are."""
    steps = zip(first.path, second.path, strict=False)
    here, there = next(((a, b) for a, b in steps if a != b), (None, None))
    facts: list[tuple] = []
    if isinstance(here, int) and isinstance(there, int):
        offset = max(min(there - here, 9), -9)
        side = "right" if offset > 0 else "left"
        facts = [("offset", offset), ("offset", side), ("offset", "by", abs(offset))]
    if first.labels[:1] == second.labels[:1]:
        facts.append(("offset", "alike"))
    return *at(view, first)[:2], *at(view, second, "to")[:2], view.having(*facts)


def orders(view: View, values: Values) -> Edits:
    """Reverses a list, or sorts it by its items or by one of their fields."""
    for place in view.places.likely if view.allows("order") else ():
        if trees.is_list(place.node) and len(place.children) > 1:
            needs = (("order",),)
            yield edit_of(view, "reverse", place, rewrites.reverse, (), needs)
            ways = [path for path, _ in itertools.islice(trees.leaves(place.children[0].node), 5)]
            for way, is_descending in itertools.product(ways, (False, True)):
                name = (
                    ("variant", "by", str(way[-1:])),
                    ("variant", "descending" if is_descending else "ascending"),
                )
                yield edit_of(
                    view,
                    "sort",
                    place,
                    rewrites.sort(way, is_descending),
                    (view.having(*name),),
                    needs,
                )


def _looks_like_a_list(place: Place) -> bool:
    is_divided = len(place.children) > 1 and place.depth not in (
        text_trees.FIELDS,
        text_trees.WORDS,
    )
    return place.node.is_json or is_divided


def _undivided(view: View, place: Place) -> tuple[Part, ...]:
    """A penalty for treating text as a list at a level where the state has no separator."""
    is_list = place.node.is_json or place.depth in (text_trees.WORDS, *view.places.divided)
    return () if is_list else (view.having(("unusual", "undivided")),)


def _is_best_named(place: Place) -> bool:
    return any(each.rank == 1 for each in place.lineage[:2])
