"""Changes in plain English: what one did, and what it has in common with others like it.

>>> board = trees.from_json({"todo": ["wash"], "done": [], "cart": [{"item": "tea", "count": 1}]})
>>> after = trees.from_json({"todo": [], "done": ["wash"], "cart": [{"item": "tea", "count": 3}]})
>>> described(board, after)
'moves “wash” to “done”, and changes “count” of “tea” from 1 to 3'
"""

import itertools
from collections.abc import Iterator, Sequence

import regex

from fastflex_jax.learners.edits import numerals, text_trees, trees
from fastflex_jax.learners.edits.candidates import Candidates, Choice
from fastflex_jax.learners.edits.places import Place
from fastflex_jax.learners.edits.trees import Change, Group, Leaf, Node, Path

NOTHING = "changes nothing"
_SHOWN, _LONGEST = 3, 48
_RIGHT_TO_LEFT = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]")
_CHECKS = {("[ ]", "[x]"): "ticks", ("[ ]", "[X]"): "ticks", ("[x]", "[ ]"): "unticks"}
_NAMED, _SAID = "the item that is named", "what is said"
# What some actions do, whatever their changes look like.
_ACTIONS = {
    "restore": "goes back to an earlier state",
    "swap": "swaps two items",
    "reverse": "reverses the order",
    "sort": "sorts the items",
    "rename": "gives an item another name",
}
_SCALINGS = {"double": "doubles", "halve": "halves", "toggle": "flips"}


def quoted(text: str) -> str:
    """Text that runs from right to left is isolated, so that it cannot reorder the sentence."""
    text = " ".join(text.replace(f"{text_trees.ANY_NUMBER}.", "").split())
    text = text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…"
    return f"“\u2068{text}\u2069”" if _RIGHT_TO_LEFT.search(text) else f"“{text}”"


def described(state: Node, result: Node) -> str:
    changes = trees.changes(state, result)
    moved = _moves(changes)
    if len(changes) > 1 and not moved and _leaf_texts(state) == _leaf_texts(result):
        old, new = (_value(each) for each in changes[0][1:])
        return f"swaps {old} and {new}" if len(changes) == 2 else "changes the order"
    arrivals = set(moved.values())
    shown = [
        f"moves {_value(change.old)}{_destination(state, changes[moved[n]].path)}"
        if n in moved
        else _change(state, change)
        for n, change in itertools.islice(enumerate(changes), 2 * _SHOWN)
        if n not in arrivals
    ][:_SHOWN]
    if (more := len(changes) - len(moved) - len(shown)) > 0:
        shown.append(f"makes {more} more change{'s' * (more > 1)}")
    return ", and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]])) or NOTHING


def gists(candidates: Candidates, choice: Choice) -> list[str]:
    """What an edit does, in ways that could hold of other turns too. The plainest is first."""
    edit, state = candidates.edits[choice[0]], candidates.view.state
    changes = trees.changes(state, candidates.result(choice) or state)
    traits = {trait for part in candidates.parts_of(edit) for trait in part.traits}
    again = ["repeats the last change"] * (("repeats", "there") in traits)
    again += ["repeats the last change on another item"] * (("repeats", "elsewhere") in traits)
    if not changes or edit.action in _ACTIONS:
        return [_ACTIONS[edit.action] if changes else NOTHING]
    moved = _moves(changes)
    if edit.action == "move" and not moved:
        return ["moves an item within its list"]
    first = changes[min(moved, default=0)]
    place = _place_at(candidates.view.places.root, first.path[: None if first.old else -1])
    places = (
        ["several items"]
        if len(changes) > 1 + len(moved) and not edit.blank
        else _references(state, place, first)
    )
    is_said = bool(choice[1]) or any(trait[:1] == ("number is said",) for trait in traits)
    if moved:
        doings = [f"moves {{}}{_destination(state, changes[moved[min(moved)]].path)}", "moves {}"]
    else:
        doings = list(_doings(edit.action, first, is_said, _destination(state, first.path)))
    found = [each.replace("{}", name, 1) for each, name in itertools.product(doings, places)]
    found += [
        f"refers to {name}"
        for name in places
        if name.startswith("“") and _NAMED not in name and first.old
    ]
    if edit.action in ("set", "add") and not is_said:
        found.append(f"means {_value(first.new)}")
    return list(dict.fromkeys([*found, *again]))


def _doings(action: str, change: Change, is_said: bool, destination: str) -> Iterator[str]:
    """Each has a gap for the place."""
    _, old, new = change
    if new is None:
        yield "removes {}"
    elif old is None:
        added = _SAID if is_said else _value(new)
        yield from (f"adds {added}", f"adds {added}{destination}", "adds an item")
    elif verb := _CHECKS.get((old.text, new.text)) or _SCALINGS.get(action):
        yield f"{verb} {{}}"
    elif action in ("increase", "decrease"):
        verb, numbers = (
            "raises" if action == "increase" else "lowers",
            [*map(numerals.number_in, (old, new))],
        )
        if is_said:
            yield f"{verb} {{}} by the amount that is said"
        elif numbers[0] is not None and numbers[1] is not None:
            yield f"{verb} {{}} by {abs(numbers[0] - numbers[1])}"
        yield f"{verb} {{}}"
    elif action == "set":
        yield f"sets {{}} to {_SAID if is_said else _value(new)}"


def _references(state: Node, place: Place, change: Change) -> list[str]:
    found = []
    if (named := place.named) and named.rank == 1:
        is_inside = place.key is not None and not place.evidence
        found.append(f"{quoted(place.key or '')} of {_NAMED}" if is_inside else _NAMED)
    if place.parent and place.key is None and change.new is None:
        found += ["the last item"] * (place is place.parent.children[-1])
        found += ["the first item"] * (place.index == 0)
    return [*found, _name(state, change.path) if change.new else _value(change.old)]


def _place_at(place: Place, path: Path) -> Place:
    for step in path:
        if not isinstance(place.node, Group) or (index := place.node.index_of(step)) is None:
            break
        place = place.children[index]
    return place


def _moves(changes: Sequence[Change]) -> dict[int, int]:
    """For each removal whose item is added elsewhere, the index of that addition."""
    added = {c.new.text: n for n, c in enumerate(changes) if c.new and c.old is None}
    removed = ((n, c.old.text) for n, c in enumerate(changes) if c.old and c.new is None)
    return {n: added.pop(text) for n, text in removed if text in added}


def _leaf_texts(node: Node) -> list[str]:
    return sorted(leaf.text for _, leaf in trees.leaves(node))


def _change(state: Node, change: Change) -> str:
    path, old, new = change
    key = path[-1] if path and isinstance(path[-1], str) else None
    if old is None:
        item = _value(new) if key is None else f"{quoted(key)} as {_value(new)}"
        return f"adds {item}{_destination(state, path)}"
    if new is None:
        item = _value(old) if key is None else quoted(key)
        return f"removes {item}{_destination(state, path, 'from')}"
    if verb := _CHECKS.get((old.text, new.text)):
        return f"{verb} {_name(state, path)}"
    name = _name(state, path)
    return f"changes {f'{name} from ' * (name != _value(old))}{_value(old)} to {_value(new)}"


def _destination(state: Node, path: Path, word: str = "to") -> str:
    """The list that holds this path, if it has a name."""
    if state.is_json:
        return f" {word} {_name(state, path[:-1])}" if len(path) > 1 else ""
    is_in_a_field = len(path) > text_trees.ITEMS and path[text_trees.FIELDS] > 0
    title = trees.find(state, (*path[: text_trees.FIELDS], 0)) if is_in_a_field else None
    return f" {word} {quoted(title.text)}" if title else ""


def _name(state: Node, path: Path) -> str:
    """Its key or its position, and the record that holds it. In text, the words beside it."""
    if not (node := trees.find(state, path)) or not path:
        return "the whole" if state.is_json else _value(state)
    if not state.is_json:
        return _name_in_text(state, path) or _value(node)
    own = quoted(path[-1]) if isinstance(path[-1], str) else _label(node) or f"item {path[-1] + 1}"
    is_enough = len(path) == 1 or (not isinstance(path[-1], str) and _label(node))
    return own if is_enough else f"{own} of {_name(state, path[:-1])}"


def _name_in_text(state: Node, path: Path) -> str | None:
    """The other words of the smallest piece around it that has any."""
    for length in range(len(path) - 1, 0, -1):
        holder = trees.find(state, path[:length]) or state
        if length in (text_trees.FIELDS, text_trees.WORDS):
            others = (
                leaf.text
                for way, leaf in trees.leaves(holder, path[:length])
                if way[: len(path)] != path
            )
            if words := [word for word in others if word[:1].isalpha()]:
                return quoted(" ".join(words))
    return None


def _label(node: Node) -> str | None:
    """A record's first string."""
    is_record = isinstance(node, Group) and node.keys is not None
    strings = (each.value for each in node.items if isinstance(each, Leaf)) if is_record else ()  # type: ignore[union-attr]
    return next((quoted(each) for each in strings if isinstance(each, str) and each), None)


def _value(node: Node | None) -> str:
    if node is None or not node.text or node.text == "null":
        return "nothing"
    if not node.is_json:
        return quoted(node.text.lstrip("-*+• "))
    if isinstance(node, Leaf):
        return quoted(node.value) if isinstance(node.value, str) else node.text
    return _label(node) or (
        quoted(", ".join(str(leaf.value) for _, leaf in itertools.islice(trees.leaves(node), 16)))
        if node.items
        else "nothing"
    )
