"""Edits that a user's own function lists."""

from collections.abc import Iterable

from fastflex_jax.learners.edits import trees
from fastflex_jax.learners.edits.traits import at
from fastflex_jax.learners.edits.trees import Node
from fastflex_jax.learners.edits.view import Edit, View


def edit(view: View, action: str, result: Node, names: Iterable[str]) -> Edit:
    """Beside the traits that the user names, it has those of the place that holds its changes."""
    paths = [change.path for change in trees.changes(view.state, result)]
    place = view.places.root
    while paths and all(len(path) > place.depth for path in paths):
        steps = {path[place.depth] for path in paths}
        inner = [child for child in place.children if {child.path[-1]} == steps]
        if not inner:
            break
        place = inner[0]
    named = view.having(("own family", action), *(("own", str(name)) for name in names))
    return Edit(action, (*at(view, place), named), (((), trees.put(result)),))
