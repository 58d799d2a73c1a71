"""What an edit does to the one node that it touches."""

import functools
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from fastflex_jax.learners.edits import numerals, trees
from fastflex_jax.learners.edits.tokens import folded
from fastflex_jax.learners.edits.trees import Group, InapplicableError, Leaf, Node


def toggle(node: Node) -> Node:
    if not isinstance(node, Leaf) or not isinstance(node.value, bool):
        raise InapplicableError
    return trees.from_json(not node.value)


@functools.lru_cache(maxsize=256)
def calculate(factor: Decimal, amount: Decimal, is_terse: bool) -> trees.Rewrite:
    def rewrite(node: Any) -> Node:
        if (number := numerals.number_in(node)) is None:
            raise InapplicableError
        return numerals.written_like(node, (number * factor + amount).normalize(), is_terse)

    return rewrite


def add_key(key: str, value: Node, index: int | None = None) -> trees.Rewrite:
    """At the end, or in the place of the key at `index`."""

    def add(node: Node) -> Node:
        if not isinstance(node, Group) or node.keys is None or key in node.keys:
            raise InapplicableError
        return node.with_key(key, value, index)

    return add


def _list(node: Node) -> Group:
    if not isinstance(node, Group) or node.keys is not None:
        raise InapplicableError
    return node


def insert(index: int, nodes: Sequence[Node]) -> trees.Rewrite:
    """The index -1 is the end."""
    return lambda node: _list(node).inserted(len(node.items) if index < 0 else index, nodes)


def shorten(count: int) -> trees.Rewrite:
    """The count 0 removes every item."""

    def rewrite(node: Node) -> Node:
        if not isinstance(node, Group):
            raise InapplicableError
        return node.without(range(len(node.items))[-count:])

    return rewrite


def move_item(start: int, end: int) -> trees.Rewrite:
    def shift(node: Group) -> Node:
        items = list(node.items)
        items.insert(end, items.pop(start))
        return node.with_items(items)

    return shift


def reverse(node: Node) -> Node:
    return _list(node).with_items(_list(node).items[::-1])


def sort(way: trees.Path, is_descending: bool) -> trees.Rewrite:
    def order(item: Node) -> tuple:
        leaf = trees.find(item, way) or item
        number = numerals.number_in(leaf)
        return (1, folded(leaf.text), folded(item.text)) if number is None else (0, number)

    return lambda node: _list(node).with_items(
        sorted(_list(node).items, key=order, reverse=is_descending)
    )
