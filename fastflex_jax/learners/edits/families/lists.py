"""Edits that add, remove and rearrange the items of lists and objects."""

import functools
import itertools
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from fastflex_jax.learners.edits import memory, numerals, text_trees, traits, trees
from fastflex_jax.learners.edits.families import rewrites
from fastflex_jax.learners.edits.listing import Listing, Traits
from fastflex_jax.learners.edits.places import Place
from fastflex_jax.learners.edits.trees import Group, Leaf, put
from fastflex_jax.learners.edits.values import Values, Written

# An edit of two places pairs only so many of the likeliest.
_MOST_PAIRED, _MOST_NEAR, _MOST_AT_ONCE = 12, 6, 4


def additions(listing: Listing, values: Values) -> None:
    """Puts into a list an item that is known, was removed, is in it already, or is said."""
    lists = [p for p in listing.places.likely if trees.is_list(p.node)]
    lists = [p for p in lists if listing.allows("add", p.depth + 1, at_first=_looks_like_a_list(p))]
    copied_to = listing.places.foremost(lists, listing.most_copied_to)
    for place in lists:
        depth, held = place.depth + 1, {each.node.text for each in place.children}
        offered, copy = _known_items(listing, values, place), ("copy item", depth)
        if place in copied_to and listing.allows(*copy, at_first=True):
            offered += values.items(place)
        penalty = _undivided(listing, place)
        for index, spot, habit in _spots(listing, place, depth):
            for node, parts, span in offered:
                here = listing.having(("is present",)) if node.text in held else listing.having()
                listing.edit(
                    "add",
                    place,
                    rewrites.insert(index, [node]),
                    (*parts, spot, *penalty),
                    (("add", depth), habit, copy) if span else (("add", depth), habit),
                    only_here=(here,),
                    slot=(place.path, span.start if span else node.text) if index == -1 else None,
                    span=span,
                )
        if listing.allows("duplicate"):
            for child in listing.places.foremost(place.children, _MOST_PAIRED):
                steps = ((place.path, rewrites.insert(child.index, [child.node])),)
                listing.add("duplicate", listing.at(child), steps, (("duplicate",), ("add", depth)))


def _known_items(listing: Listing, values: Values, place: Place) -> list[Written]:
    """Those that turns have written or just removed, and for a list of numbers those said."""
    offered = list(values.known(place.depth + 1, f"{place.field}[]", None))
    texts = {each.node.text for each in offered}
    removed = {
        old.text: old
        for past in listing.memory.past
        for path, old, new in past.changes
        if old and new is None and len(path) == place.depth + 1 and old.text not in texts
    }
    offered += [Written(node, (values.part_of(node),)) for node in list(removed.values())[:4]]
    items = [each.node for each in place.children[:4]]
    if place.node.is_json and all(numerals.number_in(item) is not None for item in items):
        offered += values.said_numbers(items[0] if items else None)
    return offered


def _spots(listing: Listing, place: Place, depth: int) -> Iterator[tuple[int, int, tuple]]:
    """The indices at which an item may go, each with its part and its habit. -1 is the end."""
    count = len(place.children)
    if not listing.allows("insert", depth):
        yield -1, listing.having(("position", "to", depth, -1)), ("add", depth)
        if count and listing.allows("prepend", depth):
            yield 0, listing.having(("position", "to", depth, 1)), ("prepend", depth)
        return

    def spot(index: int) -> int:
        describe = functools.partial(_spot_traits, listing, place, index)
        return listing.part(("spot", place.path, index), describe, ("spot", index))

    yield -1, spot(count), ("add", depth)
    if count:
        yield 0, spot(0), ("prepend", depth)
    near = listing.places.foremost(place.children, _MOST_NEAR)
    for index in sorted({c.index + side for c in near for side in (0, 1)} - {0, count}):
        yield index, spot(index), ("insert", depth)


def _spot_traits(listing: Listing, place: Place, index: int) -> Traits:
    depth, items = place.depth + 1, place.children
    found = dict(traits.position_traits(listing, depth, index, len(items) + 1))
    for side, other in (("after", index - 1), ("before", index)):
        if 0 <= other < len(items):
            found["beside what is said", depth, side] = items[other].rank
    turns = () if "conversation" in listing.without else listing.memory.past
    for age, past in enumerate(turns, start=1):
        if how := past.touched.get((*place.path, index)):
            found["just touched", depth, -age, how] = 1
            _, old, new = past.changes[0]
            if old and new is None:
                is_gone = all(each.node.text != old.text for each in items)
                found["just touched", depth, "where", is_gone] = 1
    return {(trait[0], "to", *trait[1:]): amount for trait, amount in found.items()}


def removals(listing: Listing, values: Values) -> None:
    """Removes a key or an item, or the last few items of a list, or all of them."""
    for place in listing.places.likely:
        habits = (("remove", place.depth),)
        is_item = place.parent and (place.node.is_json or _looks_like_a_list(place.parent))
        if place.is_distinct and listing.allows(*habits[0], at_first=bool(is_item)):
            involved = (_involving(listing, place),)
            listing.edit(
                "remove", place, trees.remove, (), habits, only_here=involved, slot=place.path
            )
        if place.children and listing.allows("shorten", place.depth):
            for count, part in _counts(listing, values, place):
                habits = (("shorten", place.depth),)
                here = _involving(listing, place), _leaving(listing, place, count)
                parts = part, *_undivided(listing, place)
                listing.edit(
                    "remove", place, rewrites.shorten(count), parts, habits, only_here=here
                )


def _counts(listing: Listing, values: Values, place: Place) -> Iterator[tuple[int, int]]:
    """How many items an edit may take from a list's end, each with its part. 0 takes all."""
    yield 0, listing.having(("value", "all"))
    said = {number.value: values.number_part(number) for number in values.numbers}
    most = min(len(place.children), _MOST_AT_ONCE) if trees.is_list(place.node) else 0
    for count in range(1, most + 1):
        yield count, said.get(Decimal(count)) or values.amount_part(Decimal(count))


def _leaving(listing: Listing, place: Place, count: int) -> int:
    """What share of a list is taken."""
    share = f"{(count or len(place.children)) / len(place.children):.2f}"
    return listing.having(("size", "at", 0, "share", share))


def _involving(listing: Listing, place: Place) -> int:
    return listing.having(
        *(("involves", label[1]) for label in place.labels[:1] if label[0] == "last")
    )


def moves(listing: Listing, values: Values) -> None:
    """Moves an item within its list or to another, or pours the end of one list onto another."""
    places = listing.places
    for depth in sorted({place.depth for place in places.likely}):
        holders = [p for p in places.likely if p.depth == depth and isinstance(p.node, Group)]
        holders = places.foremost(holders, _MOST_PAIRED)
        items = places.foremost([p for p in places.likely if p.parent in holders], _MOST_PAIRED)
        if listing.allows("move", depth + 1):
            for item, to in itertools.product(items, holders):
                _move(listing, item, to)
        if listing.allows("shift", depth + 1):
            for item in items:
                _shift(listing, item)
        if listing.allows("pour", depth):
            lists = [each for each in holders if trees.is_list(each.node)]
            for source, to in itertools.permutations(lists, 2):
                for count, part in _counts(listing, values, source) if source.children else ():
                    _pour(listing, source, to, count, part)


def _move(listing: Listing, item: Place, to: Place) -> None:
    if to is not item.parent and trees.is_list(to.node) == (item.key is None):
        arrive = (
            rewrites.insert(-1, [item.node])
            if item.key is None
            else rewrites.add_key(item.key, item.node)
        )
        steps = (item.path, trees.remove), (to.path, arrive)
        parts = *listing.at(item), *listing.at(to, "to")
        listing.add("move", parts, steps, (("move", item.depth),))


def _shift(listing: Listing, item: Place) -> None:
    """By one place, to either end, or to the place of an item that is named."""
    if item.key is not None or not item.parent:
        return
    siblings = item.parent.children
    indices = {each.index for each in listing.places.foremost(siblings, _MOST_NEAR)}
    indices |= {
        0,
        len(siblings) - 1,
        max(item.index - 1, 0),
        min(item.index + 1, len(siblings) - 1),
    }
    for index in sorted(indices - {item.index}):
        steps = ((item.parent.path, rewrites.move_item(item.index, index)),)
        listing.add("move", _pair(listing, item, siblings[index]), steps, (("shift", item.depth),))


def _pour(listing: Listing, source: Place, to: Place, count: int, part: int) -> None:
    habit = "pour", source.depth, *["some"] * bool(count)
    if count == len(source.children) or not listing.allows(*habit):
        return
    moved = [each.node for each in source.children[-count:]]
    orders = {"in order": moved, "one by one": moved[::-1]} if moved != moved[::-1] else {"": moved}
    for name, nodes in orders.items():
        steps = (source.path, rewrites.shorten(count)), (to.path, rewrites.insert(-1, nodes))
        parts = *_pair(listing, source, to), part, listing.having(*[("variant", name)] * bool(name))
        listing.add("pour", parts, steps, (habit[:2], habit))


def swaps(listing: Listing, values: Values) -> None:
    """Exchanges the values of two places of one kind, or gives one the other's value."""
    kinds: dict[Any, list[Place]] = {}
    # A value may be taken from a place that does not change, if that is named.
    named = [p for p in listing.places.all if listing.hints and _is_best_named(p)]
    for place in dict.fromkeys([*listing.places.likely, *named]):
        if place.is_distinct:
            kind = place.depth, place.key if place.depth > 1 else None
            kinds.setdefault(kind, []).append(place)
    for (depth, _), alike in kinds.items():
        for first, second in itertools.permutations(
            listing.places.foremost(alike, _MOST_PAIRED), 2
        ):
            if first.node.text == second.node.text:
                continue
            steps = (first.path, put(second.node)), (second.path, put(first.node))
            if listing.allows("swap", depth) and not memory.is_empty(first.node):
                listing.add("swap", _pair(listing, first, second), steps, (("swap", depth),))
            if listing.allows("match", depth) and isinstance(first.node, Leaf):
                more = *_pair(listing, first, second), listing.having(("unusual", "match"))
                listing.add("match", more, steps[:1], (("match", depth),))


def _pair(listing: Listing, first: Place, second: Place) -> tuple[int, ...]:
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
    return *listing.at(first)[:2], *listing.at(second, "to")[:2], listing.having(*facts)


def orders(listing: Listing, values: Values) -> None:
    """Reverses a list, or sorts it by its items or by one of their fields."""
    for place in listing.places.likely if listing.allows("order") else ():
        if trees.is_list(place.node) and len(place.children) > 1:
            habits = (("order",),)
            listing.edit("reverse", place, rewrites.reverse, (), habits)
            ways = [path for path, _ in itertools.islice(trees.leaves(place.children[0].node), 5)]
            for way, is_descending in itertools.product(ways, (False, True)):
                name = (
                    ("variant", "by", str(way[-1:])),
                    ("variant", "descending" if is_descending else "ascending"),
                )
                listing.edit(
                    "sort",
                    place,
                    rewrites.sort(way, is_descending),
                    (listing.having(*name),),
                    habits,
                )


def _looks_like_a_list(place: Place) -> bool:
    is_divided = len(place.children) > 1 and place.depth not in (
        text_trees.FIELDS,
        text_trees.WORDS,
    )
    return place.node.is_json or is_divided


def _undivided(listing: Listing, place: Place) -> tuple[int, ...]:
    """A penalty for treating text as a list at a level where the state has no separator."""
    is_list = place.node.is_json or place.depth in (text_trees.WORDS, *listing.places.divided)
    return () if is_list else (listing.having(("unusual", "undivided")),)


def _is_best_named(place: Place) -> bool:
    return any(each.rank == 1 for each in place.lineage[:2])
