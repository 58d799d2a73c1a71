"""The places in a state that an edit may touch, and how well the instruction names each."""

import collections
import functools
import heapq
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from fastflex_jax.learners.edits import trees
from fastflex_jax.learners.edits.memory import Memory, field_of, is_empty
from fastflex_jax.learners.edits.trees import Change, Group, Leaf, Node, Path
from fastflex_jax.learners.edits.words import Match, Said

# In a larger state, edits are listed for only the likeliest so many places.
_MOST_PLACES = 72
_UNSAID = Match(0.0, 0.0)
# The values that describe a list or an object.
_MOST_LABELS = 8


class Place:
    """A node with its path. A group of text that is its parent's only item is not `is_distinct`.

    Attributes:
      key_match, own_match: of its key, and of the name that it is or holds.
      evidence: the letters of the instruction that speak for it.
      rank: 1 if no other place at its depth has more evidence.
    """

    def __init__(self, node: Node, path: Path, parent: "Place | None", index: int = 0) -> None:
        self.node, self.path, self.parent, self.index, self.depth = (
            node,
            path,
            parent,
            index,
            len(path),
        )
        self.key: str | None = path[-1] if path and isinstance(path[-1], str) else None
        self.children: list[Place] = []
        self.is_distinct = parent is not None
        self.key_match = self.own_match = _UNSAID
        self.evidence = self.rank = self.priority = 0.0

    @functools.cached_property
    def field(self) -> str:
        return field_of(self.path, self.parent.node if self.parent else None)

    @property
    def slot(self) -> tuple[str, int]:
        """Places with one slot hold the same kind of thing."""
        return self.field, self.depth

    @functools.cached_property
    def lineage(self) -> list["Place"]:
        """Itself and the places above it that are distinct, the nearest first."""
        above = self.parent.lineage if self.parent else []
        return [self, *above] if self.is_distinct else above

    @functools.cached_property
    def ways_down(self) -> list[tuple["Place", Path]]:
        """Each near place above it, with the path from there. That counts lists from their ends."""
        found: list[tuple[Place, Path]] = []
        way, place = tuple[Any, ...](), self
        while place.parent and len(found) < 3:
            if place.is_distinct:
                found.append((place, way))
            step = place.index - len(place.parent.children) if place.key is None else place.key
            way, place = (step, *way), place.parent
        return found

    @functools.cached_property
    def inner(self) -> "Place":
        """Itself, or what it holds if it is only a wrapper."""
        is_wrapper = len(self.children) == 1 and not self.children[0].is_distinct
        return self.children[0].inner if is_wrapper else self

    @functools.cached_property
    def labels(self) -> list[tuple[Any, ...]]:
        """What picks it out, such as its fields or its last item. The main one is first."""
        node = self.inner.node
        if is_empty(node):
            return []
        if isinstance(node, Leaf):
            return [("last", node.text[:60])]
        items = [trees.core(item) for item in (*node.items[: _MOST_LABELS - 1], node.items[-1])]
        if node.keys is not None:
            pairs = zip(node.keys, items[: _MOST_LABELS - 1], strict=False)
            return [(key, item.text[:60]) for key, item in pairs if isinstance(item, Leaf)]
        return [("last", items[-1].text[:60]), ("first", items[0].text[:60])]

    def neighbour(self, offset: int) -> "Place | None":
        siblings = self.parent.children if self.parent and self.key is None else []
        return siblings[self.index + offset] if 0 <= self.index + offset < len(siblings) else None


class Places:
    """`all` has every place in the state's order, and `likely` those that get edits."""

    def __init__(self, state: Node, said: Said, memory: Memory, uses_names: bool) -> None:
        self.root = Place(state, (), None)
        self._lists = {habit[1] for habit in memory.habits if habit[0] in ("add", "remove", "move")}
        self.all = list(self._walk(self.root))
        self.divided = {place.depth for place in self.all if len(place.children) > 1}
        if uses_names:
            self._find_names(said, memory)
        self.likely = self.all
        if sum(place.is_distinct for place in self.all) > _MOST_PLACES:
            self.likely = self._likeliest(said, memory)

    def is_open_list(self, place: Place) -> bool:
        """In text, one item alone is a list only at a level where turns have edited a list."""
        node = place.node
        is_list = trees.is_list(node)
        return is_list and (
            node.is_json or len(place.children) > 1 or place.depth + 1 in self._lists
        )

    def narrow_to(self, changes: Sequence[Change]) -> None:
        """Leaves as `likely` only the places above and below these changes."""
        paths = {change.path for change in changes[:_MOST_PLACES]}
        above = {path[:length] for path in paths for length in range(len(path) + 1)}
        near = (p for p in self.all if p.path in above or p.path[:-1] in paths)
        self.likely = list(itertools.islice(near, 4 * _MOST_PLACES))

    def foremost(self, places: list[Place], count: int) -> list[Place]:
        if len(places) <= count:
            return places
        chosen = set(heapq.nlargest(count, places, key=lambda p: p.priority + p.evidence))
        return [place for place in places if place in chosen]

    def _walk(self, place: Place) -> Iterator[Place]:
        yield place
        if isinstance(node := place.node, Group):
            place.children = [
                Place(item, (*place.path, step), place, index)
                for index, (step, item) in enumerate(zip(node.steps, node.items, strict=True))
            ]
            are_distinct = node.keys is not None or self.is_open_list(place)
            for child in place.children:
                child.is_distinct = are_distinct
                yield from self._walk(child)

    def _find_names(self, said: Said, memory: Memory) -> None:
        """A name that many places share, or a value that turns set, is weaker evidence."""
        leaves = [p for p in self.all if isinstance(p.node, Leaf) and p.node.value is not None]
        counts = collections.Counter(place.node.text for place in leaves)
        items: dict[Place, Match] = {}
        for place in leaves:
            node: Any = place.node
            if isinstance(node.value, bool) or not (match := said.match(str(node.value))).share:
                continue
            known = memory.values.get((place.depth, node.text))
            is_name = isinstance(node.value, str) and not node.value[:1].isdigit()
            weight = 1 if is_name and not (known and known.is_setting) else 0.2
            weight /= counts[node.text] ** 0.5
            found = Match(match.share * weight, match.letters * match.share * weight)
            if node.is_json or not place.parent:
                for holder in place.lineage[:2]:
                    holder.own_match = _together(holder.own_match, found)
                continue
            # In text the words of one item add up. A list is named only as well as its best item.
            items[place.parent] = _together(items.get(place.parent, _UNSAID), found)
            for holder in place.lineage[:4]:
                best_match = found if holder is place else items[place.parent]
                holder.own_match = Match(*map(max, holder.own_match, best_match))
        best: dict[int, float] = collections.defaultdict(float)
        for place in self.all:
            if place.key is not None:
                place.key_match = said.match(place.key)
            place.evidence = (
                place.key_match.letters * place.key_match.share + place.own_match.letters
            )
            best[place.depth] = max(best[place.depth], place.evidence)
        for place in self.all:
            place.rank = place.evidence and place.evidence / best[place.depth]

    def _likeliest(self, said: Said, memory: Memory) -> list[Place]:
        """Those that are named or lie in a named one, changed before, or are at an end."""
        numbers = {number.value for number in said.numbers}
        usage = memory.usages.get(said.words)
        meant = {part[1] for part in usage.parts if part[0] == "at"} if usage else set()  # type: ignore[index]
        edited = {path for each in memory.usages.values() for path in _paths(each.routines)}
        for place in self.all[1:]:
            assert place.parent
            from_end = len(place.parent.children) - 1 - place.index
            own = 4 * place.rank * min(place.evidence, 3) + 8 * (place.path in meant)
            own += sum(3 / age for age, p in enumerate(memory.past, 1) if place.path in p.touched)
            own += 2 * (place.path in edited) + 3 * (
                place.key is None and place.index + 1 in numbers
            )
            own += 1 / (1 + min(place.index, from_end)) - 1.01
            place.priority = place.parent.priority + (own if place.is_distinct else 0)
        distinct = (place for place in self.all if place.is_distinct)
        chosen = {self.root, *heapq.nlargest(_MOST_PLACES, distinct, key=lambda p: p.priority)}
        for place in list(chosen):
            while place.parent and place.parent not in chosen:
                chosen.add(place := place.parent)
        for place in self.all[1:]:
            if not place.is_distinct and place.parent in chosen:
                chosen.add(place)
        return [place for place in self.all if place in chosen]


def _together(first: Match, second: Match) -> Match:
    return Match(max(first.share, second.share), first.letters + second.letters)


def _paths(routines: Any) -> Iterator[Path]:
    for change in routines[0].changes[:4]:
        yield from (change.path[:length] for length in range(1, len(change.path) + 1))
