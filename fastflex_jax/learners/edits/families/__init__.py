"""The families of edits. Each is a pure function from a turn to edits, and none knows any domain.

A session's needs keep the list short: most kinds of edit are listed only once a turn has needed
one.
"""

from collections.abc import Callable

from fastflex_jax.learners.edits.families import fields, lists, repeats, strings
from fastflex_jax.learners.edits.values import Values
from fastflex_jax.learners.edits.view import Edits, View

FAMILIES: dict[str, Callable[[View, Values], Edits]] = {
    family.__name__: family
    for family in (
        repeats.routines,
        repeats.restorations,
        fields.copies,
        fields.settings,
        fields.amounts,
        fields.scalings,
        fields.delays,
        lists.removals,
        lists.additions,
        fields.keys,
        lists.moves,
        lists.swaps,
        lists.orders,
        strings.strings,
    )
}
