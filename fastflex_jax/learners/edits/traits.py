"""The traits of places. No trait knows a word of any language."""

from collections.abc import Callable, Iterator

from fastflex_jax.learners.edits import trees
from fastflex_jax.learners.edits.memory import is_empty
from fastflex_jax.learners.edits.places import Place
from fastflex_jax.learners.edits.trees import Group
from fastflex_jax.learners.edits.view import Part, Trait, Traits, View

_Amounts = Iterator[tuple[Trait, float]]
# Places further than this from an end, and lists that are longer, share one trait.
_FURTHEST = 12
_MOST_COMPARED = 64


def names(view: View, place: Place) -> _Amounts:
    """How much of its key, or of a name that it holds, is in the instruction."""
    if place.evidence:
        yield ("key is said",), place.key_match.share
        yield ("name is said", bool(place.children)), place.own_match.share
        yield ("best named",), place.rank**4 * min(place.evidence / 2, 1)
        yield ("named", "in full" if place.name.share == 1 else "loosely"), 1
        words = place.name.words
        yield ("named", "beside a new word"), any(map(view.is_new, (words[0] - 1, words[-1] + 1)))


def contents(view: View, place: Place) -> _Amounts:
    """Its key and what it holds, by which a speaker's own names for it are learned."""
    if place.key is not None:
        yield ("key", place.key), 1
    for label in place.labels:
        yield ("holds", place.depth, *label), 1
    if not place.labels:
        yield ("holds", place.depth, "nothing"), 1


def layout(view: View, place: Place) -> _Amounts:
    """In text, whether it is a comment or a heading, and which section it is in."""
    yield ("layout", "comment"), place.is_comment
    if place.parent and place.parent.headings and (heading := place.parent.headings[place.index]):
        index, name = heading
        yield ("layout", "heading"), index == place.index
        yield ("layout", "section is said"), view.tokens.match(name).share
        yield ("holds", place.depth, "section", name), 1


def positions(view: View, place: Place) -> _Amounts:
    """Where it is in its list, from either end."""
    if place.key is None and place.parent:
        yield from position_traits(view, place.depth, place.index, len(place.parent.children))


def position_traits(view: View, depth: int, index: int, count: int) -> _Amounts:
    yield ("position", depth, min(index, _FURTHEST) + 1), 1
    yield ("position", depth, max(index - count, -_FURTHEST)), 1
    yield ("position is said", depth), any(n.value == index + 1 for n in view.numbers)


def ranks(view: View, place: Place) -> _Amounts:
    """Where it is among the siblings that are like it, and among those that are not empty."""
    if place.key is not None or not place.parent or not place.labels:
        return
    filled = [each for each in place.parent.children[: 2 * _MOST_COMPARED] if each.labels]
    peers = {"filled": filled} if len(filled) < len(place.parent.children) or place.children else {}
    is_record = isinstance(place.node, Group) and place.node.keys is not None
    for label in place.labels[: 4 if is_record else 1]:
        peers[label[0]] = [each for each in filled if label in each.labels]
    for name, alike in peers.items():
        if place in alike:
            yield ("rank", place.depth, name, min(alike.index(place), _FURTHEST) + 1), 1
            yield ("rank", place.depth, name, max(alike.index(place) - len(alike), -_FURTHEST)), 1


def sizes(view: View, place: Place) -> _Amounts:
    """Its length, and whether it is the largest or the smallest of its siblings."""
    if not place.parent or len(place.parent.children) > _MOST_COMPARED:
        return
    if trees.is_list(place.node):
        items = place.inner.children
        yield ("size", place.depth, min(len(items), _FURTHEST)), 1
        yield ("size", place.depth, "mixed"), len({each.node.text for each in items}) > 1
    for name, size in place.sizes.items():
        least, most = place.parent.extremes[name]
        if least < most:
            yield ("extreme", name, "largest"), size == most
            yield ("extreme", name, "smallest"), size == least


def neighbours(view: View, place: Place) -> _Amounts:
    """What stands before it and after it."""
    for side, offset in (("after", -1), ("before", 1)):
        if other := place.neighbour(offset):
            for label in other.labels[:2] or [("nothing",)]:
                yield ("beside", place.depth, side, *label), 1
            yield ("beside what is said", place.depth, side), other.rank * other.own_match.share
            past = () if "conversation" in view.without else view.memory.past
            if past and (how := past[0].touched.get(other.path)):
                yield ("beside", place.depth, side, "what just", how), 1


def conversation(view: View, place: Place) -> _Amounts:
    """What earlier turns of the conversation did there, and whether it holds what they wrote."""
    for age, past in enumerate(view.memory.past, start=1):
        kind = "just touched" if age == 1 else "touched earlier"
        if how := past.touched.get(place.path):
            yield (kind, place.depth, -age, how), 1
            yield ("touched earlier", place.depth, past.number), past.number < 5
        if not is_empty(place.node):
            was_written = any(c.new and c.new.text == place.node.text for c in past.changes)
            yield (kind, place.depth, -age, "written"), was_written


PLACE_TRAITS: dict[str, Callable[[View, Place], _Amounts]] = {
    each.__name__: each
    for each in (names, contents, layout, positions, ranks, sizes, neighbours, conversation)
}
# These are switched off in the same way, and are not about places.
OTHER_TRAITS = ("contexts", "repetition")


def at(view: View, place: Place, role: str = "at") -> tuple[Part, ...]:
    """The parts of a place and of the three nearest above it. A second place's role is "to"."""
    if (found := view.located.get((place, role))) is None:
        found = view.located[place, role] = tuple(
            view.part((role, each.path), _described, view, each, role) for each in place.lineage[:4]
        )
    return found


def _described(view: View, place: Place, role: str) -> Traits:
    found = (each(view, place) for name, each in PLACE_TRAITS.items() if name not in view.without)
    return {
        (trait[0], role, *trait[1:]): amount for each in found for trait, amount in each if amount
    }
