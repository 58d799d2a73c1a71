"""The places in a state that an edit may touch, and how well the instruction names each."""

import collections
import functools
import heapq
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from fastflex_jax.domains.json.json_schemas import Facts
from fastflex_jax.learners.edits import numerals, outlines, text_trees, trees
from fastflex_jax.learners.edits.memory import Memory, Need, field_of, is_empty
from fastflex_jax.learners.edits.tokens import UNSAID, Match, Tokens, parts_of
from fastflex_jax.learners.edits.trees import Change, Group, Leaf, Node, Path

# Edits are listed for only the few likeliest places, or for many once a turn has needed another.
FEW, MANY = 16, 72
MANY_PLACES, COMMENTS = ("many places",), ("comments",)
# A place counts as named if it has this share of the best evidence at its depth.
_NAMED = 0.3
# The values that describe a list or an object.
_MOST_LABELS = 8
# The places that so many of the latest utterances changed are likelier than others.
_RECENT_UTTERANCES = 128


class Place:
    """A node with its path. A group of text that is its parent's only item is not `is_distinct`.

    Attributes:
      key_match, own_match: of its key, and of the name that it is or holds.
      evidence: the letters of the instruction that speak for it.
      rank: 1 if no other place at its depth has more evidence.
    """

    children: Sequence["Place"] = ()
    key_match = own_match = UNSAID
    evidence = rank = 0.0

    def __init__(self, node: Node, path: Path, parent: "Place | None", index: int = 0) -> None:
        self.node, self.path, self.parent = node, path, parent
        self.index, self.depth, self.is_distinct = index, len(path), parent is not None
        self.key: str | None = path[-1] if path and isinstance(path[-1], str) else None

    @functools.cached_property
    def facts(self) -> Facts | None:
        """What the schema says of it, if there is one."""
        if not (self.parent and self.parent.facts):
            return None
        is_object = isinstance(self.node, Group) and self.node.keys is not None
        return self.parent.facts.inside(
            self.path[-1], trees.to_json(self.node) if is_object else None
        )

    @property
    def field(self) -> str:
        return self.key or field_of(self.path, self.parent.node if self.parent else None)

    @property
    def kind(self) -> tuple[str, int]:
        """Places of one kind hold the same sort of value. A field of text is like its last word."""
        if self.holds_words:
            return f"word {self.path[text_trees.FIELDS]} -1", text_trees.WORDS + 1
        return self.field, self.depth

    @property
    def holds_words(self) -> bool:
        """Whether it is an empty field of a text, or an item that is not just one word."""
        if isinstance(self.node, Leaf) or self.node.is_json:
            return False
        count = len(self.node.items)
        return (self.depth, count) == (text_trees.ITEMS, 0) or (
            self.depth == text_trees.WORDS and count != 1
        )

    @functools.cached_property
    def is_comment(self) -> bool:
        """Whether it is such a line of a text, or the end of a line after a comment's sign."""
        if self.node.is_json or not self.parent or self.depth > text_trees.FIELDS:
            return False
        if self.depth == 1:
            return outlines.is_comment(self.node.text) is not None
        is_among_lines = self.index and self.parent.is_distinct
        return bool(is_among_lines) and self.parent.node.text.endswith(f"# {self.node.text}")

    @property
    def is_in_a_comment(self) -> bool:
        return any(each.is_comment for each in self.lineage)

    @functools.cached_property
    def headings(self) -> list[tuple[int, str] | None]:
        """Of each line, if it is a whole text."""
        is_text = not self.depth and not self.node.is_json
        return outlines.headings([each.node.text for each in self.children]) if is_text else []

    @property
    def name(self) -> Match:
        """Its key or the name that it holds, whichever is said more."""
        return max(self.key_match, self.own_match, key=lambda each: each.share * each.letters)

    @functools.cached_property
    def named(self) -> "Place | None":
        """The nearest of its lineage that the instruction names best."""
        said = [each for each in self.lineage if each.evidence]
        return max(said, key=lambda each: each.rank > _NAMED, default=None)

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

    @functools.cached_property
    def sizes(self) -> dict[str, Any]:
        """Its length, and the numbers that it holds."""
        inner = self.inner
        named = {each.key or "": each.inner.node for each in inner.children[:8] or [inner]}
        numbers = {name: numerals.number_in(node) for name, node in named.items()}
        found: Any = {name: number for name, number in numbers.items() if number is not None}
        if trees.is_list(self.node) and self.labels:
            found["length"] = len(inner.children) or 1
        return found

    @functools.cached_property
    def extremes(self) -> dict[str, tuple[Any, Any]]:
        """The least and the greatest of each of its items' sizes."""
        found = collections.defaultdict(list)
        for name, size in (pair for child in self.children for pair in child.sizes.items()):
            found[name].append(size)
        return {name: (min(sizes), max(sizes)) for name, sizes in found.items()}

    def neighbour(self, offset: int) -> "Place | None":
        siblings = self.parent.children if self.parent and self.key is None else []
        return siblings[self.index + offset] if 0 <= self.index + offset < len(siblings) else None


class Places:
    """`all` has every place in the state's order, and `likely` those that get edits."""

    def __init__(
        self, state: Node, tokens: Tokens, memory: Memory, uses_names: bool, facts: Facts | None
    ) -> None:
        self.root, self._tokens, self._memory = Place(state, (), None), tokens, memory
        self.root.facts = facts
        self._lists = {need[1] for need in memory.needs if need[0] in ("add", "remove", "move")}
        self.all, self.divided = [self.root], set[int]()
        self._walk(self.root)
        self.likely = self.all
        # For each word, the places that it names.
        self.naming: dict[int, list[Place]] = collections.defaultdict(list)
        if uses_names:
            self._find_names(tokens, memory)

    def best(self, count: int, with_comments: bool) -> list[Place]:
        """So many distinct places, with those above them and the wrapped ones inside them."""
        able = [place for place in self.all if place.is_distinct]
        if not (with_comments or self.root.node.is_json):
            able = [place for place in able if not place.is_in_a_comment]
        chosen = {self.root, *self.foremost(able, count)}
        for place in list(chosen):
            while place.parent and place.parent not in chosen:
                chosen.add(place := place.parent)
        chosen.update(p for p in self.all if not p.is_distinct and p.parent in chosen)
        return [place for place in self.all if place in chosen]

    def near(self, changes: Sequence[Change]) -> list[Place]:
        """The places above and just below these changes."""
        paths = {change.path for change in changes[:MANY]}
        above = {path[:length] for path in paths for length in range(len(path) + 1)}
        return [p for p in self.all if p.path in above or p.path[:-1] in paths][: 4 * MANY]

    def needs(self, changes: Sequence[Change]) -> list[Need]:
        """`COMMENTS` if a change is in one, and `MANY_PLACES` if it is not among the likeliest."""
        paths = {change.path[: None if change.old else -1] for change in changes}
        is_text, known = not self.root.node.is_json, self._memory.needs
        found: list[Need] = []
        if is_text and any(place.path in paths and place.is_in_a_comment for place in self.all):
            found.append(COMMENTS)
        if MANY_PLACES not in known:
            few = {place.path for place in self.best(FEW, COMMENTS in known)}
            if not paths <= few:
                found.append(MANY_PLACES)
        return found

    def key_match(self, place: Place) -> Match:
        """Of its key, or of the best said of the other names that the schema gives it."""
        found = self._tokens.match(place.key or "")
        if not (place.facts and place.parent and place.parent.facts):
            return found
        names = _distinct_names(place.parent.facts).get(place.key or "", ())
        matches = [found, *map(self._tokens.match, names)]
        return max(matches, key=lambda each: each.share * each.letters)

    def word_of(self, place: Place) -> int:
        """Of the words that name it, the one that names the fewest other places."""
        return min(place.name.words, key=lambda word: len(self.naming.get(word, ())))

    @functools.cached_property
    def named_together(self) -> set[int]:
        """The depths at which different words name different places."""
        words = collections.defaultdict(set)
        for place in {place for places in self.naming.values() for place in places}:
            if place.rank > _NAMED:
                words[place.depth].add(self.word_of(place))
        return {depth for depth, each in words.items() if len(each) > 1}

    def is_open_list(self, place: Place) -> bool:
        """In text, one item alone is a list only at a level where turns have edited a list."""
        node = place.node
        is_list = trees.is_list(node)
        return is_list and (
            node.is_json or len(place.children) > 1 or place.depth + 1 in self._lists
        )

    def foremost(self, places: Sequence[Place], count: int) -> Sequence[Place]:
        """Those that are named or lie in a named one, then those changed before, then the ends."""
        if len(places) <= count:
            return places
        chosen = set(heapq.nlargest(count, places, key=self._priorities.__getitem__))
        return [place for place in places if place in chosen]

    @functools.cached_property
    def _priorities(self) -> dict[Place, tuple[Any, ...]]:
        memory, numbers = self._memory, {number.value for number in self._tokens.numbers}
        usage = memory.usages.get(self._tokens.words)
        meant = set(_paths(usage.routines)) if usage else set()
        touched = {path for past in memory.past for path in past.touched}
        latest = itertools.islice(reversed([*memory.usages.values()]), _RECENT_UTTERANCES)
        edited = {path for each in latest for path in _paths(each.routines)}
        found = {self.root: (False, 0.0, False, False, False, 0)}
        for holder in (each for each in self.all if each.children):
            _, evidence, is_counted, _, _, nearness = found[holder]
            last = len(holder.children) - 1
            for index, place in enumerate(holder.children):
                path, is_own = place.path, place.is_distinct
                found[place] = (
                    path in meant,
                    evidence + is_own * place.evidence * place.rank,
                    is_counted or (is_own and place.key is None and index + 1 in numbers),
                    path in touched,
                    path in edited,
                    nearness - min(index, last - index),
                )
        return found

    def _walk(self, place: Place) -> None:
        if not isinstance(node := place.node, Group):
            return
        place.children = [
            Place(item, (*place.path, step), place, index)
            for index, (step, item) in enumerate(zip(node.steps, node.items, strict=True))
        ]
        self.divided.update([place.depth] * (len(node.items) > 1))
        are_distinct = node.keys is not None or self.is_open_list(place)
        for child in place.children:
            child.is_distinct = are_distinct
            self.all.append(child)
            if type(child.node) is Group:
                self._walk(child)

    def _find_names(self, tokens: Tokens, memory: Memory) -> None:
        """A name that many places share, or a value that turns set, is weaker evidence."""
        leaves = [p for p in self.all if isinstance(p.node, Leaf) and p.node.value is not None]
        counts = collections.Counter(place.node.text for place in leaves)
        items: dict[Place, Match] = {}
        for place in leaves:
            node: Any = place.node
            if type(node.value) is bool or (match := tokens.match(str(node.value))) is UNSAID:
                continue
            known = memory.values.get((place.depth, node.text))
            is_name = isinstance(node.value, str) and not node.value[:1].isdigit()
            weight = 1 if is_name and not (known and known.is_setting) else 0.2
            weight /= counts[node.text] ** 0.5
            found = Match(match.share * weight, match.letters * match.share * weight, match.words)
            if node.is_json or not place.parent:
                for holder in place.lineage[:2]:
                    holder.own_match = _together(holder.own_match, found)
                continue
            # In text the words of one item add up. A list is named only as well as its best item.
            items[place.parent] = _together(items.get(place.parent, UNSAID), found)
            for holder in place.lineage[:4]:
                best_match = found if holder is place else items[place.parent]
                holder.own_match = max(holder.own_match, best_match, key=lambda m: m.letters)
        best: dict[int, float] = collections.defaultdict(float)
        for place in (each for each in self.all if each.key is not None):
            place.key_match = self.key_match(place) if self.root.facts else tokens.match(place.key)  # type: ignore[arg-type]
        named = [each for each in self.all if each.key_match.letters or each.own_match.letters]
        for place in named:
            by_key = place.key_match.letters * place.key_match.share
            place.evidence = by_key + place.own_match.letters
            best[place.depth] = max(best[place.depth], place.evidence)
        for place in named:
            place.rank = place.evidence / best[place.depth]
            for word in place.name.words:
                self.naming[word].append(place)


@functools.lru_cache(maxsize=256)
def _distinct_names(holder: Facts) -> dict[str, list[str]]:
    """Each key's titles and descriptions, without short words and words that other keys share."""
    names = {key: [*map(parts_of, holder.inside(key).names)] for key in holder.keys}
    uses = collections.Counter(word for each in names.values() for word in set().union(*each))
    return {
        key: [
            " ".join(
                w
                for w in name
                if len(name) < 3 or (uses[w] < 2 and (len(w) > 3 or not w.isascii()))
            )
            for name in each
        ]
        for key, each in names.items()
    }


def _together(first: Match, second: Match) -> Match:
    words = tuple(sorted({*first.words, *second.words}))
    return Match(max(first.share, second.share), first.letters + second.letters, words)


def _paths(routines: Any) -> Iterator[Path]:
    for change in routines[0].changes[:4]:
        yield from (change.path[:length] for length in range(1, len(change.path) + 1))
