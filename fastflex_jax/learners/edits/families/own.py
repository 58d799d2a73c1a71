"""Edits that a user's own function lists."""

from collections.abc import Iterable

from fastflex_jax.learners.edits import trees
from fastflex_jax.learners.edits.listing import Listing
from fastflex_jax.learners.edits.trees import Node


def add(listing: Listing, action: str, result: Node, names: Iterable[str]) -> None:
    """Beside the traits that the user names, it has those of the place that holds its changes."""
    paths = [change.path for change in trees.changes(listing.state, result)]
    place = listing.places.root
    while paths and all(len(path) > place.depth for path in paths):
        steps = {path[place.depth] for path in paths}
        inner = [child for child in place.children if {child.path[-1]} == steps]
        if not inner:
            break
        place = inner[0]
    named = listing.having(("own family", action), *(("own", str(name)) for name in names))
    listing.add(action, (*listing.at(place), named), (((), trees.put(result)),))
