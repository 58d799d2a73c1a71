"""Edits of the value at one place, and of an object's keys."""

import datetime as dt
import functools
import itertools
from decimal import Decimal
from typing import Any

from fastflex_jax.learners.edits import memory, moments, numerals, readings, text_trees, trees
from fastflex_jax.learners.edits.families import rewrites
from fastflex_jax.learners.edits.families.local import blank_of, claim_of, edit_of
from fastflex_jax.learners.edits.places import Place
from fastflex_jax.learners.edits.traits import at
from fastflex_jax.learners.edits.trees import Group, Leaf, put
from fastflex_jax.learners.edits.values import Values, Written
from fastflex_jax.learners.edits.view import Edit, Edits, Part, View

_MOST_KEYS, _MOST_AMOUNTS, _MOST_OBJECTS, _MOST_COPIED_TO, _MOST_READINGS = 12, 8, 6, 28, 24
_ACTIONS, _ONE = {1: "increase", -1: "decrease"}, Decimal(1)


def settings(view: View, values: Values) -> Edits:
    """Gives a place a known value or a number, date or time that is said, or toggles it."""
    for place in view.places.likely:
        node, (field, depth) = place.node, place.kind
        needs = (("set", depth),)
        if not (_can_be_set(place) and view.allows(*needs[0], at_first=True)):
            continue
        known = values.known(depth, field, None if place.holds_words else node, place.kind)
        if isinstance(node, Group) and node.is_json:
            known = [each for each in known if memory.is_empty(each.node)]
        elif numerals.number_in(node) is not None:
            known = [*known, *values.said_numbers(node)]
        for new, parts, words in values.allowed(place, known):
            here = _facts(view, place, new.text == node.text)
            yield edit_of(view, "set", place, _writing(place, new), parts, needs, here, words)
        for new, parts, words in values.said_moments(node, place.kind, place.facts):
            yield edit_of(view, "set", place, put(new), parts, (*needs, ("moment",)), value=words)
        if isinstance(node, Leaf) and isinstance(node.value, bool) and view.allows("toggle"):
            yield edit_of(view, "toggle", place, rewrites.toggle, (), (("toggle",),), value=())
        need = "fill with a number", depth
        if isinstance(node, Leaf) and node.value is None and view.allows(*need):
            for new, parts, words in values.said_numbers(None):
                yield edit_of(view, "set", place, put(new), parts, (*needs, need), value=words)


def copies(view: View, values: Values) -> Edits:
    """Gives a string, or some words of a text, any span of the instruction."""
    places = [p for p in view.places.likely if _takes_a_span(p)]
    places = [
        p for p in places if view.allows(*_copy_need(p), at_first=p.node.is_json or _is_a_value(p))
    ]
    for place in view.places.foremost(places, _MOST_COPIED_TO):
        needs = ("set", place.kind[1]), _copy_need(place)
        facts: list[tuple] = [("is present",)] * bool(place.labels)
        if isinstance(place.node, Leaf) and moments.stamps_of(str(place.node.value)):
            facts.append(("copied", "over a date or a time"))
        here, writing = (
            (*_facts(view, place, False), view.having(*facts)),
            functools.partial(_writing, place),
        )
        for form in values.forms(place.node.is_json, values.examples(place.kind)):
            yield blank_of(view, "set", place, place.kind[0], form, writing, here, needs)


def _copy_need(place: Place) -> memory.Need:
    return "copy", place.kind[1], "" if place.node.is_json else place.kind[0]


def _writing(place: Place, new: trees.Node) -> trees.Rewrite:
    """Words between quotation marks stay between them."""
    text = place.node.text
    is_quoted = place.holds_words and len(text) > 1 and text[0] == text[-1] == '"'
    return put(trees.string(f'"{new.text}"', False) if is_quoted else new)


def _facts(view: View, place: Place, is_idle: bool) -> tuple[Part, ...]:
    if is_idle:
        return (view.having(("changes nothing",)),)
    is_a_name = place.lineage and place.lineage[0].own_match.share > 0.5
    return (view.having(("overwrites a name",)),) if is_a_name else ()


def amounts(view: View, values: Values) -> Edits:
    """Adds to a number or takes from it, by an amount that is said or that earlier turns used."""
    learned = {need[1] for need in view.constants("amount", _MOST_AMOUNTS)} | {"1"}
    latest = [change for past in view.memory.past[:1] for change in past.changes[:1]]
    for change in [*latest, *(view.hints or ())[:8]]:
        old, new = map(numerals.number_in, change[1:])
        if old is not None and new is not None:
            learned.add(str(abs(new - old)))
    said = {number.value for number in view.numbers}
    steps: list[tuple[Decimal, Part, tuple[int, ...]]] = [
        *((a, values.amount_part(a), ()) for a in sorted(set(map(Decimal, learned)) - said)),
        *((each.value, values.number_part(each), each.words) for each in view.numbers),
    ]
    for place in view.places.likely:
        number = numerals.number_in(place.node)
        if number is None or not view.allows("count", place.depth, at_first=True):
            continue
        for (amount, part, words), sign in itertools.product(steps, (1, -1)):
            action, rewrite = (
                _ACTIONS[sign],
                rewrites.calculate(_ONE, sign * amount, view.memory.is_terse),
            )
            needs = ("count", place.depth), *[("amount", str(amount))] * (not words)
            yield edit_of(view, action, place, rewrite, (part,), needs, value=words)
            if sign < 0 and number <= amount and place.lineage and view.allows("run out"):
                is_key = place.key is not None and place.depth == 1
                removal = (((place if is_key else place.lineage[:2][-1]).path, trees.remove),)
                parts = *at(view, place), part, view.having(("variant", "runs out"))
                yield Edit(action, parts, removal, (*needs, ("run out",)))


def scalings(view: View, values: Values) -> Edits:
    """Doubles or halves a number, or changes it by a percentage that is said."""
    factors: list[Any] = [
        (action, factor, (), (), (("scale",),))
        for action, factor in (("double", 2 * _ONE), ("halve", _ONE / 2))
        if view.allows("scale", at_first=True)
    ]
    for number, sign in itertools.product(view.tokens.numbers[:_MOST_READINGS], _ACTIONS):
        if number.reading == readings.PERCENTAGE:
            parts = values.number_part(number), view.having(("variant", "in proportion"))
            factors.append((_ACTIONS[sign], 1 + sign * number.value, parts, number.words, ()))
    for place in view.places.likely if factors else ():
        for action, factor, parts, words, needs in (
            factors if numerals.number_in(place.node) else ()
        ):
            rewrite = rewrites.calculate(factor, Decimal(0), view.memory.is_terse)
            yield edit_of(view, action, place, rewrite, parts, needs, value=words)


def delays(view: View, values: Values) -> Edits:
    """Makes a date or a time later or earlier, by a duration that is said."""
    durations = [each for each in view.tokens.numbers if each.reading == readings.IN_MINUTES][:3]
    for place in view.places.likely if durations else ():
        stamps = moments.stamps_of(str(place.node.value)) if isinstance(place.node, Leaf) else ()
        for stamp, number, sign in itertools.product(stamps, durations, _ACTIONS):
            try:
                text = stamp.written(
                    stamp.moment + dt.timedelta(minutes=sign * float(number.value))
                )
            except OverflowError:
                continue
            new, parts = (
                trees.string(text, place.node.is_json),
                (view.having(("variant", "by a duration")),),
            )
            if new.text != place.node.text:
                yield edit_of(view, _ACTIONS[sign], place, put(new), parts, (), value=number.words)


def keys(view: View, values: Values) -> Edits:
    """Adds a key that an object had before or that is said, or gives a key another name."""
    objects = [
        p for p in view.places.likely if isinstance(p.node, Group) and p.node.keys is not None
    ]
    for place in view.places.foremost(objects, _MOST_OBJECTS):
        held = [child.key or "" for child in place.children]
        known = [key for depth, key in reversed([*view.memory.keys]) if depth == place.depth]
        known += [key for key in (place.facts.keys if place.facts else ()) if key not in known]
        known = [key for key in known if place.node.index_of(key) is None]  # type: ignore[union-attr]
        for key in sorted(known, key=lambda key: -view.tokens.match(key).share)[:_MOST_KEYS]:
            yield from _known_key(view, values, place, key)
        forms = values.forms(False, held[:12])
        need = "new key", place.depth
        if view.allows(*need, at_first=place.depth == 0 and len(objects) == 1):
            new = Place(Leaf(None, "null"), (*place.path, ""), place)
            for form, value in itertools.product(forms, _values_for(values, new, place)[:6]):
                form = form._replace(words=value.words)
                adding = functools.partial(_naming, value.node, None)
                yield blank_of(view, "add", place, "{key}", form, adding, value.parts, (need,))
        for child in view.places.foremost(place.children, 2) if view.allows("rename") else ():
            for form in forms:
                renaming, needs = (
                    functools.partial(_naming, child.node, child.index),
                    (("rename",),),
                )
                yield blank_of(view, "rename", child, "{name}", form, renaming, (), needs, place)


def _naming(value: trees.Node, index: int | None, key: trees.Node) -> trees.Rewrite:
    return rewrites.add_key(key.text, value, index)


def _known_key(view: View, values: Values, place: Place, key: str) -> Edits:
    new = Place(Leaf(None, "null"), (*place.path, key), place)
    new.key_match = view.places.key_match(new)
    new.evidence = new.key_match.letters
    is_best_named = all(new.evidence >= child.evidence for child in place.children)
    new.rank = new.key_match.share if is_best_named else 0
    offered, variant = _values_for(values, new, place), view.having(("variant", "new key"))
    for value, parts, words in offered:
        steps = ((place.path, rewrites.add_key(key, value)),)
        yield Edit("set", (*at(view, new), *parts, variant), steps, (), claim_of(view, new, words))
    if _takes_a_span(new) and view.allows(*_copy_need(new), at_first=new.facts is not None):
        adding = functools.partial(rewrites.add_key, key)
        for form in values.forms(True, values.examples(new.kind)):
            yield blank_of(
                view, "set", new, key, form, adding, (variant,), (_copy_need(new),), place
            )


def _values_for(values: Values, new: Place, holder: Place) -> list[Written]:
    like = holder.children[-1].node if holder.children else None
    known = values.known(new.depth, new.field, like, new.kind)
    nodes: Any = like, *(each.node for each in known)
    numeric = (node for node in nodes if numerals.number_in(node) is not None)
    return [*values.allowed(new, [*values.said_numbers(next(numeric, None)), *known])]


def _can_be_set(place: Place) -> bool:
    if isinstance(place.node, Leaf):
        return True
    return place.is_distinct if place.node.is_json else place.holds_words and _is_a_value(place)


def _takes_a_span(place: Place) -> bool:
    node = place.node
    if place.facts and "string" not in place.facts.types:
        return False
    return isinstance(node.value, str | None) if isinstance(node, Leaf) else place.holds_words


def _is_a_value(place: Place) -> bool:
    """Whether it is all that follows a name and a colon in a text."""
    fields = [each for each in place.lineage[:1] if each.depth == text_trees.ITEMS]
    names = (each.neighbour(-1) for each in fields if each.node.text == place.node.text)
    return any(name and name.node.text not in text_trees.TRUTH_VALUES for name in names)
