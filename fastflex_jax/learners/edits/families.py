"""The families of edits. Each lists its candidates for a turn, and none knows any domain.

A session's `habits` keep the list short: most kinds of edit are listed only once a turn has needed
one.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import Any

import regex

from fastflex_jax.learners.edits import memory, numerals, strings, text_trees, traits, trees
from fastflex_jax.learners.edits.listing import Listing
from fastflex_jax.learners.edits.places import Place
from fastflex_jax.learners.edits.selections import selections
from fastflex_jax.learners.edits.trees import Group, InapplicableError, Leaf, Node, put
from fastflex_jax.learners.edits.values import Values, Written
from fastflex_jax.learners.edits.words import folded

# An edit of two places pairs only so many of the likeliest. Copying also multiplies the candidates.
_MOST_PAIRED, _MOST_COPIED_TO, _MOST_KEYS, _MOST_AMOUNTS, _MOST_AT_ONCE = 12, 6, 6, 8, 4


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
            listing.edit("toggle", place, _toggled, (), (("toggle",),))


def copies(listing: Listing, values: Values) -> None:
    """Gives a string, or several words of text, some words of the instruction."""
    places = [p for p in listing.places.likely if _holds_words(p)]
    places = [p for p in places if listing.allows(*_copy_habit(p))]
    for place in listing.places.foremost(places, _MOST_COPIED_TO * (1 + 2 * bool(listing.hints))):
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
    if node.text == place.node.text:
        facts: tuple = (("changes nothing",),)
    else:
        facts = (("overwrites a name",),) * (place.own_match.share > 0.5)
    here: tuple[int, ...] = (listing.having(*facts),)
    if span:
        facts += (("has the same form",),) * (_form(node.text) == _form(place.node.text))
        here = listing.having(*facts), values.in_context(place.field, span)
    habits = (("set", place.depth), *habits)
    listing.edit("set", place, put(node), parts, habits, only_here=here, slot=place.path, span=span)


def amounts(listing: Listing, values: Values) -> None:
    """Adds to a number or takes from it, by an amount that is said or that earlier turns used."""
    learned = {habit[1] for habit in listing.constants("amount", _MOST_AMOUNTS)} | {"1"}
    for change in (listing.hints or ())[:8]:
        old, new = (node and numerals.number_in(node) for node in change[1:])
        if old is not None and new is not None:
            learned.add(str(abs(new - old)))  # type: ignore[operator]
    said = {number.value: values.number_part(number) for number in values.numbers}
    parts = {Decimal(a): values.amount_part(Decimal(a)) for a in sorted(learned)} | said
    for place in listing.places.likely:
        number = numerals.number_in(place.node)
        if number is None or not listing.allows("count", place.depth, at_first=True):
            continue
        for (amount, part), sign in itertools.product(parts.items(), (1, -1)):
            action = "increase" if sign > 0 else "decrease"
            habits = ("count", place.depth), *[("amount", str(amount))] * (amount not in said)
            listing.edit(action, place, _shifted(sign * amount), (part,), habits, slot=place.path)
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
    for place in listing.places.foremost(objects, _MOST_COPIED_TO):
        node: Any = place.node
        known = [k for depth, k in reversed(listing.memory.keys) if depth == place.depth]  # type: ignore[call-overload]
        known = sorted(
            (k for k in known if k not in node.keys), key=lambda k: -listing.said.match(k).share
        )
        like = node.items[-1] if node.items else None
        for key in known[:_MOST_KEYS]:
            new = Place(Leaf(None, "null"), (*place.path, key), place)
            new.key_match = listing.said.match(key)
            new.evidence = new.key_match.letters
            new.rank = new.key_match.share * (
                new.evidence >= max((c.evidence for c in place.children), default=0)
            )
            offered = _values_for_a_key(listing, values, new, like)
            if listing.allows(*_copy_habit(new)):
                offered += values.copies(
                    new.slot,
                    True,
                    [v.node.value for v in offered if isinstance(getattr(v.node, "value", 0), str)],
                )  # type: ignore[union-attr]
            for value, parts, span in offered:
                more = [values.in_context(key, span)] if span else []
                parts = (*listing.at(new), *parts, *more, listing.having(("variant", "new key")))
                habits = (_copy_habit(new),) * bool(span)
                listing.add(
                    "set", parts, ((place.path, _keyed(key, value)),), habits, new.path, span
                )
        named = [
            w
            for w in values.copies(None, False, node.keys[:12])
            if w.node.text not in (*node.keys, *known[:_MOST_KEYS])
        ]
        if listing.allows("new key", place.depth, at_first=place.depth == 0 and len(objects) == 1):
            new = Place(Leaf(None, "null"), (*place.path, ""), place)
            offered = _values_for_a_key(listing, values, new, like)[:_MOST_KEYS]
            for (name, name_parts, span), (value, parts, _) in itertools.product(named, offered):
                steps = ((place.path, _keyed(name.text, value)),)
                more = *listing.at(place)[:2], *name_parts, *parts
                listing.add("add", more, steps, (("new key", place.depth),), span.start, span)  # type: ignore[union-attr]
        if listing.allows("rename"):
            for child, (name, parts, span) in itertools.product(
                listing.places.foremost(place.children, 2), named
            ):
                steps = ((place.path, _keyed(name.text, child.node, child.index)),)
                listing.add(
                    "rename", (*listing.at(child), *parts), steps, (("rename",),), span=span
                )


def _values_for_a_key(
    listing: Listing, values: Values, new: Place, like: Node | None
) -> list[Written]:
    known = values.known(new.depth, new.field, like, new.slot)
    numeric = (
        n
        for n in (like, *(each.node for each in known), Leaf(0, "0"))
        if n and numerals.number_in(n) is not None
    )
    return [*values.said_numbers(next(numeric)), *known]  # type: ignore[arg-type]


def additions(listing: Listing, values: Values) -> None:
    """Puts into a list an item that is known, was removed, is in it already, or is said."""
    lists = [p for p in listing.places.likely if trees.is_list(p.node)]
    lists = [p for p in lists if listing.allows("add", p.depth + 1, at_first=_looks_like_a_list(p))]
    for place in lists:
        depth, held = place.depth + 1, {each.node.text for each in place.children}
        offered = list(values.known(depth, f"{place.field}[]", None))
        removed = (
            c for past in listing.memory.past for c in past.changes if c.new is None and c.old
        )
        gone = {c.old.text: c.old for c in removed if len(c.path) == depth}  # type: ignore[union-attr]
        gone = {
            text: node for text, node in gone.items() if all(text != w.node.text for w in offered)
        }
        offered += [Written(node, (values.part_of(node),)) for node in list(gone.values())[:4]]
        if (
            all(numerals.number_in(each.node) is not None for each in place.children[:4])
            and place.node.is_json
        ):
            offered += values.said_numbers(
                place.children[0].node if place.children else Leaf(0, "0")
            )  # type: ignore[arg-type]
        copy = "copy item", depth
        if listing.allows(*copy, at_first=True) and place in listing.places.foremost(
            lists, _MOST_COPIED_TO * (1 + 2 * bool(listing.hints))
        ):
            offered += values.items(place)
        for index, spot, habit in _spots(listing, place, depth):
            for node, parts, span in offered:
                habits = ("add", depth), habit, *[copy] * bool(span)
                here = (listing.having(*[("is present",)] * (node.text in held)),)
                slot = (place.path, span.start if span else node.text) if index == -1 else None
                listing.edit(
                    "add",
                    place,
                    _inserting(index, [node]),
                    (*parts, spot),
                    habits,
                    only_here=here,
                    slot=slot,
                    span=span,
                )
        if listing.allows("duplicate"):
            for child in listing.places.foremost(place.children, _MOST_PAIRED):
                steps = ((place.path, _inserting(child.index, [child.node])),)
                listing.add("duplicate", listing.at(child), steps, (("duplicate",), ("add", depth)))


def _spots(listing: Listing, place: Place, depth: int) -> Iterator[tuple[int, int, tuple]]:
    """The indices at which an item may go, each with its part and its habit. -1 is the end."""
    count = len(place.children)
    is_free = listing.allows("insert", depth)

    def spot(index: int) -> int:
        def describe() -> Any:
            found = dict(traits.position_traits(listing, depth, index, count + 1))
            for side, other in (("after", index - 1), ("before", index)):
                if 0 <= other < count:
                    found["beside what is said", depth, side] = place.children[other].rank
            for age, past in enumerate(listing.memory.past, start=1):
                if how := past.touched.get((*place.path, index)):
                    found["just touched", depth, -age, how] = "conversation" not in listing.without
                    for change in past.changes[:1] if change_is_removal(past) else ():
                        found["just touched", depth, "where", change.old.text not in texts] = 1
            return {(trait[0], "to", *trait[1:]): amount for trait, amount in found.items()}

        return listing.part(("spot", place.path, index), describe, ("spot", index))

    def change_is_removal(past: Any) -> bool:
        return bool(past.changes) and past.changes[0].new is None

    texts = {each.node.text for each in place.children}
    yield (
        -1,
        spot(count) if is_free else listing.having(("position", "to", depth, -1)),
        ("add", depth),
    )
    if count and (is_free or listing.allows("prepend", depth)):
        yield (
            0,
            spot(0) if is_free else listing.having(("position", "to", depth, 1)),
            ("prepend", depth),
        )
    if is_free:
        near = listing.places.foremost(place.children, 6)
        for index in sorted({c.index + side for c in near for side in (0, 1)} - {0, count}):
            yield index, spot(index), ("insert", depth)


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
                listing.edit("remove", place, _shortened(count), (part,), habits, only_here=here)


def _counts(listing: Listing, values: Values, place: Place) -> Iterator[tuple[int, int]]:
    """How many items an edit may take from a list's end, each with its part. 0 takes all."""
    yield 0, listing.having(("value", "all"))
    said = {number.value: values.number_part(number) for number in values.numbers}
    for count in (
        range(1, min(len(place.children), _MOST_AT_ONCE) + 1) if trees.is_list(place.node) else ()
    ):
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
        items = [p for p in places.likely if p.parent in holders]
        items = places.foremost(items, _MOST_PAIRED)
        if listing.allows("move", depth + 1):
            for item, to in itertools.product(items, holders):
                if to is not item.parent and trees.is_list(to.node) == (item.key is None):
                    arrive = (
                        _inserting(-1, [item.node])
                        if item.key is None
                        else _keyed(item.key, item.node)
                    )
                    steps = (item.path, trees.remove), (to.path, arrive)
                    listing.add(
                        "move",
                        (*listing.at(item), *listing.at(to, "to")),
                        steps,
                        (("move", depth + 1),),
                    )
        if listing.allows("shift", depth + 1):
            for item in (each for each in items if each.key is None):
                others = places.foremost(item.parent.children, 6)  # type: ignore[union-attr]
                ends = {
                    item.neighbour(-1),
                    item.neighbour(1),
                    *item.parent.children[:1],
                    *item.parent.children[-1:],
                }  # type: ignore[union-attr]
                for to in sorted({*others, *ends} - {None, item}, key=lambda p: p.index):  # type: ignore[union-attr]
                    steps = ((item.path[:-1], _shifted_item(item.index, to.index)),)  # type: ignore[union-attr]
                    listing.add("move", _pair(listing, item, to), steps, (("shift", depth + 1),))  # type: ignore[arg-type]
        if listing.allows("pour", depth):
            lists = [each for each in holders if trees.is_list(each.node)]
            for source, to in itertools.permutations(lists, 2):
                for count, part in _counts(listing, values, source) if source.children else ():
                    _pour(listing, source, to, count, part)


def _pour(listing: Listing, source: Place, to: Place, count: int, part: int) -> None:
    habit = "pour", source.depth, *["some"] * bool(count)
    if count == len(source.children) or not listing.allows(*habit):
        return
    moved = [each.node for each in source.children[-count:]]
    orders = {"in order": moved, "one by one": moved[::-1]} if moved != moved[::-1] else {"": moved}
    for name, nodes in orders.items():
        steps = (source.path, _shortened(count)), (to.path, _inserting(-1, nodes))
        parts = *_pair(listing, source, to), part, listing.having(*[("variant", name)] * bool(name))
        listing.add("pour", parts, steps, (habit[:2], habit))


def swaps(listing: Listing, values: Values) -> None:
    """Exchanges the values of two places of one kind, or gives one the other's value."""
    kinds: dict[Any, list[Place]] = {}
    # A value may be taken from a place that does not change, if that is named.
    for place in dict.fromkeys(
        [
            *listing.places.likely,
            *(
                p
                for p in listing.places.all
                if listing.hints and any(each.rank == 1 for each in p.lineage[:2])
            ),
        ]
    ):
        if place.is_distinct:
            kinds.setdefault((place.depth, place.key if place.depth > 1 else None), []).append(
                place
            )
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
    apart = next(
        ((a, b) for a, b in zip(first.path, second.path, strict=False) if a != b), ("", "")
    )
    facts = []
    if all(isinstance(step, int) for step in apart):
        offset = max(min(apart[1] - apart[0], 9), -9)
        facts = [
            ("offset", offset),
            ("offset", "right" if offset > 0 else "left"),
            ("offset", "by", abs(offset)),
        ]
    facts += [("offset", "alike")] * (first.labels[:1] == second.labels[:1])
    return *listing.at(first)[:2], *listing.at(second, "to")[:2], listing.having(*facts)


def orders(listing: Listing, values: Values) -> None:
    """Reverses a list, or sorts it by its items or by one of their fields."""
    for place in listing.places.likely if listing.allows("order") else ():
        if trees.is_list(place.node) and len(place.children) > 1:
            habits = (("order",),)
            listing.edit("reverse", place, _reversed, (), habits)
            ways = [path for path, _ in itertools.islice(trees.leaves(place.children[0].node), 5)]
            for way, is_descending in itertools.product(ways, (False, True)):
                name = (
                    ("variant", "by", str(way[-1:])),
                    ("variant", "descending" if is_descending else "ascending"),
                )
                listing.edit(
                    "sort", place, _sorted(way, is_descending), (listing.having(*name),), habits
                )


def restorations(listing: Listing, values: Values) -> None:
    """Goes back to the state before an earlier turn, if nothing else has changed it since."""
    past = listing.memory.past
    if past and past[0].target == listing.state.text and listing.allows("restore"):
        for age, turn in enumerate(past, start=1):
            facts = [("variant", "turns back", age), *[("unusual", "further back")] * (age > 1)]
            listing.add(
                "restore", (listing.having(*facts),), (((), put(turn.state)),), (("restore",),)
            )


def routines(listing: Listing, values: Values) -> None:
    """Makes again any changes that these words made, or that similar words did."""
    said, usages = listing.said.words, listing.memory.usages
    if (
        (usage := usages.get(said))
        and usage.target
        and (usage.is_reset or usage.state == listing.state.text)
    ):
        facts = [
            ("routine", "same result"),
            *[("confirmed", "same result")] * (usage.routines[0].uses > 1),
        ]
        listing.add("repeat", (listing.having(*facts),), (((), put(usage.target)),))
    needed = [
        words for words, each in usages.items() if words == said or each.routines[0].is_needed
    ]
    likeness = {words: len({*words} & {*said}) / len({*words, *said}) for words in needed[::-1]}
    for words in sorted(likeness, key=lambda words: (words != said, -likeness[words]))[:3]:
        for number, routine in enumerate(usages[words].routines if likeness[words] > 0.25 else ()):
            if (result := memory.replayed(routine.changes, listing.state)) and (
                words == said or not number
            ):
                named = {
                    ("routine", "own" if words == said else "similar", number): likeness[words]
                    ** 2,
                    ("has another reading",): not routine.is_needed,
                    ("confirmed", number): words == said and routine.uses > 1,
                    ("routine of", " ".join(words)): 1,
                    ("unusual", "another's routine"): 2 * (words != said),
                    ("changes nothing",): result.text == listing.state.text,
                }
                part = listing.part(("routine", words, number), lambda named=named: named)  # type: ignore[misc]
                listing.add("repeat", (part,), (((), put(result)),))


FAMILIES: dict[str, Callable[[Listing, Values], None]] = {
    family.__name__: family
    for family in (
        *(routines, restorations, settings, amounts, removals, additions, copies, keys),
        *(moves, swaps, orders, strings.strings, selections),
    )
}


def _can_be_set(place: Place) -> bool:
    return isinstance(place.node, Leaf) or (place.node.is_json and place.is_distinct)


def _holds_words(place: Place) -> bool:
    node = place.node
    if isinstance(node, Leaf):
        return node.value is None or isinstance(node.value, str)
    return not node.is_json and place.depth == text_trees.WORDS and len(node.items) != 1


def _looks_like_a_list(place: Place) -> bool:
    is_divided = len(place.children) > 1 and place.depth not in (
        text_trees.FIELDS,
        text_trees.WORDS,
    )
    return place.node.is_json or is_divided


def _toggled(node: Node) -> Node:
    if not isinstance(node, Leaf) or not isinstance(node.value, bool):
        raise InapplicableError
    return trees.from_json(not node.value)


@functools.lru_cache(maxsize=256)
def _shifted(amount: Decimal) -> trees.Rewrite:
    def shift(node: Any) -> Node:
        if (number := numerals.number_in(node)) is None:
            raise InapplicableError
        return numerals.written_like(node, number + amount)

    return shift


def _keyed(key: str, value: Node, index: int | None = None) -> trees.Rewrite:
    def add(node: Node) -> Node:
        if not isinstance(node, Group) or node.keys is None or key in node.keys:
            raise InapplicableError
        return node.with_key(key, value, index)

    return add


def _list(node: Node) -> Group:
    if not isinstance(node, Group) or node.keys is not None:
        raise InapplicableError
    return node


def _inserting(index: int, nodes: Sequence[Node]) -> trees.Rewrite:
    return lambda node: _list(node).inserted(len(node.items) if index < 0 else index, nodes)


def _shortened(count: int) -> trees.Rewrite:
    def shorten(node: Node) -> Node:
        if not isinstance(node, Group):
            raise InapplicableError
        return node.without(range(len(node.items))[-count:])

    return shorten


def _shifted_item(start: int, end: int) -> trees.Rewrite:
    def shift(node: Group) -> Node:
        items = list(node.items)
        items.insert(end, items.pop(start))
        return node.with_items(items)

    return shift


def _reversed(node: Node) -> Node:
    return _list(node).with_items(_list(node).items[::-1])


def _sorted(way: trees.Path, is_descending: bool) -> trees.Rewrite:
    def order(item: Node) -> tuple:
        leaf = trees.find(item, way) or item
        number = numerals.number_in(leaf)
        return (1, folded(leaf.text), folded(item.text)) if number is None else (0, number)

    return lambda node: _list(node).with_items(
        sorted(_list(node).items, key=order, reverse=is_descending)
    )
