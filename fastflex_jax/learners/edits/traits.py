"""The traits of places, and what is believed of every kind of trait before any turn.

No trait knows a word of any language. What a word means is learned as its weights on traits.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from fastflex_jax.learners.edits import numerals, trees
from fastflex_jax.learners.edits.listing import Listing, Trait, Traits
from fastflex_jax.learners.edits.memory import is_empty
from fastflex_jax.learners.edits.places import Place
from fastflex_jax.learners.edits.trees import Group

_Amounts = Iterator[tuple[Trait, float]]
# Places further than this from an end, and lists that are longer, share one trait.
_FURTHEST = 12
_MOST_COMPARED = 64


class Prior(NamedTuple):
    """A Gaussian belief about a trait's weight.

    Attributes:
      by_words: the spread of the part that depends on the instruction's words.
      for_all: the spread of the part that holds for every instruction of this speaker.
    """

    mean: float
    by_words: float
    for_all: float


PRIORS = {
    "action": Prior(0, 2.8, 1.5),
    "edits": Prior(0, 1.6, 0.6),
    "further edit": Prior(-8.5, 1, 1.7),
    "variant": Prior(0, 2.4, 0.7),
    "unusual": Prior(-1.9, 0.3, 1.6),
    "changes nothing": Prior(-4.8, 0.3, 2.6),
    # Places.
    "key is said": Prior(3.6, 0.3, 3.7),
    "name is said": Prior(2.3, 0.3, 4.3),
    "best named": Prior(2, 0.3, 2.7),
    "overwrites a name": Prior(-6, 0.3, 1),
    "key": Prior(0, 3, 0.3),
    "holds": Prior(0, 1.8, 0.2),
    "position": Prior(0, 1.8, 0.4),
    "position is said": Prior(1.5, 0.3, 4.4),
    "rank": Prior(0, 0.8, 0.4),
    "size": Prior(0, 1.1, 0.8),
    "extreme": Prior(0, 0.5, 0.2),
    "beside": Prior(0, 0.1, 0.1),
    "beside what is said": Prior(0, 1, 0.3),
    "offset": Prior(0, 1.5, 0.3),
    "selection": Prior(0, 0.7, 0.3),
    # Values.
    "value": Prior(0, 2.2, 0.4),
    "involves": Prior(0, 1.5, 0.1),
    "value is said": Prior(3.3, 0.4, 3.8),
    "number is said": Prior(5.7, 0.3, 0.9),
    "fits the field": Prior(1.6, 0.1, 2.6),
    "has the same form": Prior(0.5, 0.1, 1.1),
    "belongs elsewhere": Prior(-1.5, 0.1, 2),
    "is present": Prior(0, 0.3, 0.9),
    "copied": Prior(0, 0.6, 1.2),
    "context": Prior(0, 0, 2.3),
    "copies a new word": Prior(0.2, 0, 0.6),
    "copies a usual word": Prior(-1.5, 0, 2.6),
    "leaves a new word": Prior(-1.1, 0, 0.6),
    # Earlier turns.
    "is meant": Prior(1.5, 0, 1.2),
    "as in turn": Prior(0, 0.9, 0.3),
    "refers back": Prior(8, 5, 0.3),
    "as earlier": Prior(0, 0.2, 0.1),
    "just touched": Prior(0, 0.6, 0.4),
    "touched earlier": Prior(0, 0.2, 0.1),
    "routine": Prior(9, 0.3, 6),
    "has another reading": Prior(-4.2, 0.3, 1.8),
    "routine of": Prior(0, 1.6, 0.3),
    "confirmed": Prior(2.1, 0, 1.7),
    "own family": Prior(3, 1, 1),
    "own": Prior(0, 1.5, 0.7),
}


def names(listing: Listing, place: Place) -> _Amounts:
    """How much of its key, or of a name that it holds, is in the instruction."""
    yield ("key is said",), place.key_match.share
    yield ("name is said", bool(place.children)), place.own_match.share
    yield ("best named",), place.rank**4 * min(place.evidence / 2, 1)


def contents(listing: Listing, place: Place) -> _Amounts:
    """Its key and what it holds, by which a speaker's own names for it are learned."""
    if place.key is not None:
        yield ("key", place.key), 1
    for label in place.labels:
        yield ("holds", place.depth, *label), 1
    if not place.labels:
        yield ("holds", place.depth, "nothing"), 1


def positions(listing: Listing, place: Place) -> _Amounts:
    """Where it is in its list, from either end."""
    if place.key is None and place.parent:
        yield from position_traits(listing, place.depth, place.index, len(place.parent.children))


def position_traits(listing: Listing, depth: int, index: int, count: int) -> _Amounts:
    yield ("position", depth, min(index, _FURTHEST) + 1), 1
    yield ("position", depth, max(index - count, -_FURTHEST)), 1
    yield ("position is said", depth), any(n.value == index + 1 for n in listing.said.numbers)


def ranks(listing: Listing, place: Place) -> _Amounts:
    """Where it is among the siblings that are like it, and among those that are not empty."""
    if place.key is not None or not place.parent or not place.labels:
        return
    filled = [each for each in place.parent.children[: 8 * _MOST_COMPARED] if each.labels]
    peers = {"filled": filled} if len(filled) < len(place.parent.children) or place.children else {}
    is_record = isinstance(place.node, Group) and place.node.keys is not None
    for label in place.labels[: 4 if is_record else 1]:
        peers[label[0]] = [each for each in filled if label in each.labels]
    for name, alike in peers.items():
        if place in alike:
            yield ("rank", place.depth, name, min(alike.index(place), _FURTHEST) + 1), 1
            yield ("rank", place.depth, name, max(alike.index(place) - len(alike), -_FURTHEST)), 1


def sizes(listing: Listing, place: Place) -> _Amounts:
    """Its length, and whether it is the largest or the smallest of its siblings."""
    if not place.parent or len(place.parent.children) > _MOST_COMPARED:
        return
    if trees.is_list(place.node):
        items = place.inner.children
        yield ("size", place.depth, min(len(items), _FURTHEST)), 1
        yield ("size", place.depth, "mixed"), len({each.node.text for each in items}) > 1
    for name, size in _sizes(place).items():
        others = [each[name] for each in map(_sizes, place.parent.children) if name in each]
        if min(others) < max(others):
            yield ("extreme", name, "largest"), size == max(others)
            yield ("extreme", name, "smallest"), size == min(others)


def neighbours(listing: Listing, place: Place) -> _Amounts:
    """What stands before it and after it."""
    for side, offset in (("after", -1), ("before", 1)):
        if other := place.neighbour(offset):
            for label in other.labels[:2] or [("nothing",)]:
                yield ("beside", place.depth, side, *label), 1
            yield ("beside what is said", place.depth, side), other.rank * other.own_match.share
            past = () if "conversation" in listing.without else listing.memory.past
            if past and (how := past[0].touched.get(other.path)):
                yield ("beside", place.depth, side, "what just", how), 1


def conversation(listing: Listing, place: Place) -> _Amounts:
    """What earlier turns of the conversation did there, and whether it holds what they wrote."""
    for age, past in enumerate(listing.memory.past, start=1):
        kind = "just touched" if age == 1 else "touched earlier"
        if how := past.touched.get(place.path):
            yield (kind, place.depth, -age, how), 1
            yield ("touched earlier", place.depth, past.number), past.number < 5
        if not is_empty(place.node):
            was_written = any(c.new and c.new.text == place.node.text for c in past.changes)
            yield (kind, place.depth, -age, "written"), was_written


PLACE_TRAITS: dict[str, Callable[[Listing, Place], _Amounts]] = {
    each.__name__: each
    for each in (names, contents, positions, ranks, sizes, neighbours, conversation)
}
# These are switched off in the same way, and are not about places.
OTHER_TRAITS = ("contexts", "repetition", "lexicon")


def describe_place(listing: Listing, place: Place, role: str) -> Traits:
    """The role is "at", or "to" for the second place of an edit."""
    found = (
        each(listing, place) for name, each in PLACE_TRAITS.items() if name not in listing.without
    )
    return {
        (trait[0], role, *trait[1:]): amount for each in found for trait, amount in each if amount
    }


def _sizes(place: Place) -> dict[str, Any]:
    if "sizes" not in vars(place):
        inner = place.inner
        named = {each.key or "": each.inner.node for each in inner.children[:8] or [inner]}
        numbers = {name: numerals.number_in(node) for name, node in named.items()}
        found: Any = {name: number for name, number in numbers.items() if number is not None}
        if trees.is_list(place.node) and place.labels:
            found["length"] = len(inner.children) or 1
        vars(place)["sizes"] = found
    return vars(place)["sizes"]


def in_words(trait: Trait) -> str:
    """
    >>> in_words(("position", "at", 1, -2)), in_words(("key", "to", "done"))
    ('position 2 from the end', 'to: key done')
    """
    kind, *details = trait
    role = details.pop(0) if details[:1] in (["at"], ["to"]) and kind != "context" else "at"
    if kind in ("holds", "position", "rank", "size", "beside", "just touched", "touched earlier"):
        details = details[1:]  # The first is the place's depth.
    if kind in ("position", "rank") and details[-1] < 0:
        details[-1] = f"{-details[-1]} from the end"
    if kind == "holds" and details[0] == "last":
        details = details[1:]
    shown = [] if kind in ("action", "own", "variant") else [kind]
    return "to: " * (role == "to") + " ".join(map(str, [*shown, *details]))
