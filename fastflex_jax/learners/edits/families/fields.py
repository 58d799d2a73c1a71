"""Edits of the value at one place, and of an object's keys."""

import functools
import itertools
from decimal import Decimal
from typing import Any

import regex

from fastflex_jax.learners.edits import memory, numerals, text_trees, trees
from fastflex_jax.learners.edits.families import rewrites
from fastflex_jax.learners.edits.listing import MOST_COPIED_TO, Listing
from fastflex_jax.learners.edits.places import Place
from fastflex_jax.learners.edits.trees import Group, Leaf, put
from fastflex_jax.learners.edits.values import Values, Written

_MOST_KEYS, _MOST_AMOUNTS = 6, 8


def settings(listing: Listing, values: Values) -> None:
    """Gives a place a value that is known or said, or the opposite of its truth value."""
    places = [p for p in listing.places.likely if _can_be_set(p)]
    places = [p for p in places if listing.allows("set", p.depth, at_first=True)]
    for place in places:
        node = place.node
        known = values.known(place.depth, place.field, node, place.slot)
        if isinstance(node, Group):
            known = [each for each in known if memory.is_empty(each.node)]
        elif numerals.number_in(node) is not None:
            known = [*known, *values.said_numbers(node)]
        for written in known:
            _set(listing, place, written, ())
        if isinstance(node, Leaf) and isinstance(node.value, bool) and listing.allows("toggle"):
            listing.edit("toggle", place, rewrites.toggle, (), (("toggle",),))


def copies(listing: Listing, values: Values) -> None:
    """Gives a string, or several words of text, some words of the instruction."""
    places = [p for p in listing.places.likely if _holds_words(p)]
    places = [p for p in places if listing.allows(*_copy_habit(p))]
    for place in listing.places.foremost(places, listing.most_copied_to):
        for written in values.copies(place.slot, place.node.is_json):
            _set(listing, place, written, (_copy_habit(place),), values)


def _copy_habit(place: Place) -> memory.Habit:
    return "copy", place.depth, "" if place.node.is_json else place.field


@functools.lru_cache(maxsize=2**12)
def _form(text: str) -> str:
    return regex.sub(r"\d+", "0", regex.sub(r"[\p{L}\p{M}][\p{L}\p{M} ]*", "a", text))


def _set(
    listing: Listing, place: Place, written: Written, habits: tuple, values: Any = None
) -> None:
    node, parts, span = written
    facts = []
    if node.text == place.node.text:
        facts.append(("changes nothing",))
    elif place.lineage and place.lineage[0].own_match.share > 0.5:
        facts.append(("overwrites a name",))
    here: tuple[int, ...] = (listing.having(*facts),)
    if span:
        if _form(node.text) == _form(place.node.text):
            facts.append(("has the same form",))
        here = listing.having(*facts), values.in_context(place.field, span)
    habits = (("set", place.depth), *habits)
    listing.edit("set", place, put(node), parts, habits, only_here=here, slot=place.path, span=span)


def amounts(listing: Listing, values: Values) -> None:
    """Adds to a number or takes from it, by an amount that is said or that earlier turns used."""
    learned = {habit[1] for habit in listing.constants("amount", _MOST_AMOUNTS)} | {"1"}
    latest = [change for past in listing.memory.past[:1] for change in past.changes[:1]]
    for change in [*latest, *(listing.hints or ())[:8]]:
        old, new = map(numerals.number_in, change[1:])
        if old is not None and new is not None:
            learned.add(str(abs(new - old)))
    said = {number.value: values.number_part(number) for number in values.numbers}
    parts = {Decimal(a): values.amount_part(Decimal(a)) for a in sorted(learned)} | said
    for place in listing.places.likely:
        number = numerals.number_in(place.node)
        if number is None or not listing.allows("count", place.depth, at_first=True):
            continue
        for (amount, part), sign in itertools.product(parts.items(), (1, -1)):
            action = "increase" if sign > 0 else "decrease"
            habits = ("count", place.depth), *[("amount", str(amount))] * (amount not in said)
            listing.edit(
                action, place, rewrites.add_amount(sign * amount), (part,), habits, slot=place.path
            )
            if sign < 0 and number <= amount and place.lineage and listing.allows("run out"):
                holder = (
                    place if place.key is not None and place.depth == 1 else place.lineage[:2][-1]
                )
                more = *listing.at(place), part, listing.having(("variant", "runs out"))
                listing.add(action, more, ((holder.path, trees.remove),), (*habits, ("run out",)))


def keys(listing: Listing, values: Values) -> None:
    """Adds a key that an object had before or that is said, or gives a key another name."""
    objects = [
        p for p in listing.places.likely if isinstance(p.node, Group) and p.node.keys is not None
    ]
    for place in listing.places.foremost(objects, MOST_COPIED_TO):
        held = [child.key or "" for child in place.children]
        known = [key for depth, key in reversed([*listing.memory.keys]) if depth == place.depth]
        known = [key for key in known if key not in held]
        known = sorted(known, key=lambda key: -listing.said.match(key).share)[:_MOST_KEYS]
        for key in known:
            _add_known_key(listing, values, place, key)
        copies = values.copies(None, False, held[:12])
        names = [each for each in copies if each.node.text not in (*held, *known)]
        if listing.allows("new key", place.depth, at_first=place.depth == 0 and len(objects) == 1):
            _add_said_key(listing, values, place, names)
        if listing.allows("rename"):
            for child in listing.places.foremost(place.children, 2):
                for name, parts, span in names:
                    steps = ((place.path, rewrites.add_key(name.text, child.node, child.index)),)
                    parts = *listing.at(child), *parts
                    listing.add("rename", parts, steps, (("rename",),), span=span)


def _add_known_key(listing: Listing, values: Values, place: Place, key: str) -> None:
    new = Place(Leaf(None, "null"), (*place.path, key), place)
    new.key_match = listing.said.match(key)
    new.evidence = new.key_match.letters
    is_best_named = all(new.evidence >= child.evidence for child in place.children)
    new.rank = new.key_match.share if is_best_named else 0
    offered = _values_for_a_key(values, new, place)
    if listing.allows(*_copy_habit(new)):
        leaves = (each.node for each in offered if isinstance(each.node, Leaf))
        examples = [leaf.value for leaf in leaves if isinstance(leaf.value, str)]
        offered += values.copies(new.slot, True, examples)
    for value, parts, span in offered:
        context = [values.in_context(key, span)] if span else []
        parts = *listing.at(new), *parts, *context, listing.having(("variant", "new key"))
        habits = (_copy_habit(new),) if span else ()
        listing.add(
            "set", parts, ((place.path, rewrites.add_key(key, value)),), habits, new.path, span
        )


def _add_said_key(listing: Listing, values: Values, place: Place, names: list[Written]) -> None:
    new = Place(Leaf(None, "null"), (*place.path, ""), place)
    offered = _values_for_a_key(values, new, place)[:_MOST_KEYS]
    for (name, name_parts, span), value in itertools.product(names, offered):
        steps = ((place.path, rewrites.add_key(name.text, value.node)),)
        parts = *listing.at(place)[:2], *name_parts, *value.parts
        listing.add("add", parts, steps, (("new key", place.depth),), span and span.start, span)


def _values_for_a_key(values: Values, new: Place, holder: Place) -> list[Written]:
    like = holder.children[-1].node if holder.children else None
    known = values.known(new.depth, new.field, like, new.slot)
    nodes = like, *(each.node for each in known)
    numeric = (node for node in nodes if numerals.number_in(node) is not None)
    return [*values.said_numbers(next(numeric, None)), *known]


def _can_be_set(place: Place) -> bool:
    return isinstance(place.node, Leaf) or (place.node.is_json and place.is_distinct)


def _holds_words(place: Place) -> bool:
    node = place.node
    if isinstance(node, Leaf):
        return node.value is None or isinstance(node.value, str)
    return not node.is_json and place.depth == text_trees.WORDS and len(node.items) != 1
