"""A state as an immutable tree, the steps that edit it, and the changes between two trees.

Every node has a `text`, and two states are equal if their texts are. For JSON that is a canonical
form. For text it is the text itself, which the node's `Layout` puts together.

>>> cart = from_json({"milk": 1, "bags": ["a", "b"]})
>>> after = apply(cart, [(("bags", 0), remove), (("milk",), put(from_json(1.0)))])
>>> to_json(after)
{'milk': 1.0, 'bags': ['b']}
>>> [change.path for change in changes(cart, after)]
[('milk',), ('bags', 0)]
"""

import collections
import difflib
import functools
import itertools
import json
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

Path = tuple[Any, ...]
_dumps = json.JSONEncoder(ensure_ascii=False).encode
# Aligning two lists takes quadratic time, so longer stretches are compared place by place.
_MOST_ALIGNED = 200


class Leaf(NamedTuple):
    """In plain text, `value` is `text` itself."""

    value: Any
    text: str

    @property
    def is_json(self) -> bool:
        return self.value != self.text


class Layout(NamedTuple):
    """The text around a group's items.

    Attributes:
      separator: what goes before a new item.
      gaps: what stands before each item, if that is not always the separator.
      labels: for an object, each key as it is written, with its colon.
      is_tight: whether an empty item takes up no space of its own, as in "a | | b".
      when_empty: the whole text if there are no items, where that is not `opening + closing`.
    """

    opening: str
    separator: str
    closing: str
    gaps: tuple[str, ...] | None = None
    labels: tuple[str, ...] | None = None
    is_tight: bool = False
    when_empty: str | None = None

    def written(self, texts: Sequence[str]) -> str:
        if not texts and self.when_empty:
            return self.when_empty
        if self.labels:
            texts = [label + text for label, text in zip(self.labels, texts, strict=True)]
        gaps: Any = self.gaps
        if gaps is None and self.is_tight and not all(texts):
            gaps = ["", *(self.separator if t else self.separator.lstrip() for t in texts[:-1])]
            gaps[-1] = gaps[-1] if texts[-1] else gaps[-1].rstrip()
        inner = (
            self.separator.join(texts) if gaps is None else "".join(map(str.__add__, gaps, texts))
        )
        return self.opening + inner + self.closing


class Group(NamedTuple):
    """A list, or with `keys` an object. Make one with `group`, which works out its text."""

    items: tuple[Any, ...]
    keys: tuple[str, ...] | None
    layout: Layout | None
    is_json: bool
    text: str

    @property
    def steps(self) -> Sequence[Any]:
        """What a path holds to reach each item."""
        return range(len(self.items)) if self.keys is None else self.keys

    def index_of(self, step: Any) -> int | None:
        """A negative step counts from the end of a list."""
        if self.keys is not None:
            return self.keys.index(step) if step in self.keys else None
        is_inside = isinstance(step, int) and -len(self.items) <= step < len(self.items)
        return step % len(self.items) if is_inside else None

    def with_items(self, items: Iterable["Node"]) -> "Group":
        """With as many other items, each in the place of the old one."""
        return group(tuple(items), self.keys, self.layout, self.is_json)

    def without(self, indices: Iterable[int]) -> "Group":
        gone, layout = set(indices), self.layout

        def kept(values: Any) -> Any:
            return values and tuple(each for n, each in enumerate(values) if n not in gone)

        if layout and (layout.gaps or layout.labels):
            gaps = kept(layout.gaps)
            layout = layout._replace(gaps=gaps and ("", *gaps[1:]), labels=kept(layout.labels))
        return group(kept(self.items), kept(self.keys), layout, self.is_json)

    def inserted(self, index: int, nodes: Sequence["Node"]) -> "Group":
        layout = self.layout
        if layout and layout.gaps is not None:
            gaps = [layout.separator, *layout.gaps[1:]][: len(self.items)]
            gaps[index:index] = [layout.separator] * len(nodes)
            layout = layout._replace(gaps=("", *gaps[1:]))
        return group((*self.items[:index], *nodes, *self.items[index:]), None, layout, self.is_json)

    def with_key(self, key: str, node: "Node", index: int | None = None) -> "Group":
        """With a new key at the end, or in the place of the one at `index`."""
        start, end = (len(self.items),) * 2 if index is None else (index, index + 1)

        def spliced(values: Any, value: Any) -> Any:
            return (*values[:start], value, *values[end:])

        if layout := self.layout:
            colon = layout.labels[-1].rpartition('"')[2] if layout.labels else ": "
            layout = layout._replace(labels=spliced(layout.labels or (), _dumps(key) + colon))
            if layout.gaps is not None and index is None:
                layout = layout._replace(gaps=(*layout.gaps, layout.separator * bool(self.items)))
        return group(spliced(self.items, node), spliced(self.keys, key), layout, True)


Node = Leaf | Group
# Gives a node's replacement, or None to remove it. It may raise `InapplicableError`.
Rewrite = Callable[[Any], Node | None]
Step = tuple[Path, Rewrite]


class InapplicableError(Exception):
    """A step has nothing of the right kind to work on."""


def group(
    items: tuple[Node, ...], keys: Any = None, layout: Layout | None = None, is_json: bool = True
) -> Group:
    texts = [item.text for item in items]
    if layout:
        text = layout.written(texts)
    elif keys is None:
        text = f"[{', '.join(texts)}]"
    else:
        form, in_order = _object_form(keys)
        text = form % in_order(texts)
    return Group(items, keys, layout, is_json, text)


@functools.lru_cache(maxsize=256)
def _object_form(keys: tuple[str, ...]) -> tuple[str, Callable[[list[str]], Any]]:
    """An object's text with a gap for each value, and what puts the values in that order."""
    labels = sorted((f"{key!r}: ", index) for index, key in enumerate(keys))
    form = ", ".join(f"{label.replace('%', '%%')}%s" for label, _ in labels)
    return f"{{{form}}}", operator.itemgetter(*(index for _, index in labels)) if keys else tuple


def from_json(value: Any) -> Node:
    if value is None or isinstance(value, int):
        return _shared_leaf(value)
    if isinstance(value, dict):
        return group(tuple(map(from_json, value.values())), tuple(value))
    if isinstance(value, list):
        return group(tuple(map(from_json, value)))
    return Leaf(value, _dumps(value))


@functools.lru_cache(maxsize=2**14, typed=True)
def _shared_leaf(value: int | None) -> Leaf:
    return Leaf(value, _dumps(value))


def to_json(node: Node) -> Any:
    if isinstance(node, Leaf):
        return node.value
    values = [item.value if type(item) is Leaf else to_json(item) for item in node.items]
    return values if node.keys is None else dict(zip(node.keys, values, strict=True))


def string(text: str, is_json: bool) -> Leaf:
    return Leaf(text, _dumps(text) if is_json else text)


def is_list(node: Node | None) -> bool:
    return isinstance(node, Group) and node.keys is None


def find(node: Node, path: Path) -> Node | None:
    for step in path:
        if isinstance(node, Leaf) or (index := node.index_of(step)) is None:
            return None
        node = node.items[index]
    return node


def core(node: Node) -> Node:
    """Text has a group at every level. This looks inside those that hold only one item."""
    while isinstance(node, Group) and not node.is_json and len(node.items) == 1:
        node = node.items[0]
    return node


def leaves(node: Node, path: Path = ()) -> Iterator[tuple[Path, Leaf]]:
    if isinstance(node, Leaf):
        yield path, node
    else:
        for step, item in zip(node.steps, node.items, strict=True):
            yield from leaves(item, (*path, step))


def put(new: Node) -> Rewrite:
    return lambda _: new


def remove(_: Node) -> None:
    return None


def apply(node: Node, steps: Sequence[Step], depth: int = 0) -> Any:
    """All paths refer to `node` as it was. Steps inside a group come before the group's own."""
    inside, own = collections.defaultdict(list), []
    for step in steps:
        if len(step[0]) == depth:
            own.append(step[1])
        elif isinstance(node, Leaf) or (index := node.index_of(step[0][depth])) is None:
            raise InapplicableError
        else:
            inside[index].append(step)
    result: Any = node
    if inside:
        items, gone = list(result.items), []
        for index, each in inside.items():
            if (item := apply(items[index], each, depth + 1)) is None:
                gone.append(index)
            else:
                items[index] = item
        result = result.with_items(items) if len(gone) < len(inside) else result
        result = result.without(gone) if gone else result
    for rewrite in own:
        if result is None:
            raise InapplicableError
        result = rewrite(result)
    return result


class Change(NamedTuple):
    """An addition has no `old`, and its path leads into the new tree. A removal has no `new`."""

    path: Path
    old: Node | None
    new: Node | None


def changes(old: Node, new: Node, path: Path = ()) -> list[Change]:
    if old.text == new.text:
        return []
    if isinstance(old, Leaf) or isinstance(new, Leaf) or is_list(old) != is_list(new):
        return [Change(path, old, new)]
    pairs: Iterable[tuple[Any, Node | None, Node | None]]
    if old.keys == new.keys and len(old.items) == len(new.items):
        pairs = zip(old.steps, old.items, new.items, strict=True)
    elif old.keys is None:
        pairs = _aligned(old.items, new.items)
    else:
        before, after = (dict(zip(each.steps, each.items, strict=True)) for each in (old, new))
        pairs = ((key, before.get(key), after.get(key)) for key in before | after)
    found = []
    for step, first, second in pairs:
        if first is None or second is None:
            found.append(Change((*path, step), first, second))
        elif first.text != second.text:
            found += changes(first, second, (*path, step))
    return found or [Change(path, old, new)]  # Then only the layout differs.


def _aligned(old: Sequence[Node], new: Sequence[Node]) -> Iterator[tuple[int, Any, Any]]:
    """Within a run of equal items, a change goes at the end, as it does on a stack."""
    first, second = [each.text for each in old], [each.text for each in new]
    head = shared_length(first, second)
    tail = shared_length(first[head:][::-1], second[head:][::-1])
    first, second = first[head : len(first) - tail], second[head : len(second) - tail]
    spans: Any = [("replace", 0, len(first), 0, len(second))]
    if first and second and max(len(first), len(second)) <= _MOST_ALIGNED:
        spans = difflib.SequenceMatcher(None, first, second, autojunk=False).get_opcodes()
    for kind, *ends in spans:
        start, end, new_start, new_end = (head + each for each in ends)
        indices = itertools.zip_longest(range(start, end), range(new_start, new_end))
        for a, b in indices if kind != "equal" else ():
            yield (
                b if a is None else a,
                None if a is None else old[a],
                None if b is None else new[b],
            )


def shared_length(first: Sequence[str], second: Sequence[str]) -> int:
    """Of their common start."""
    unequal = (n for n, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(unequal, min(len(first), len(second)))
