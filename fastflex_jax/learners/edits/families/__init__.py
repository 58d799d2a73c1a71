"""The families of edits. Each lists its candidates for a turn, and none knows any domain.

A session's `habits` keep the list short: most kinds of edit are listed only once a turn has needed
one. `selections` comes last, because it repeats what the others have listed.
"""

from collections.abc import Callable

from fastflex_jax.learners.edits.families import fields, lists, repeats, selections, strings
from fastflex_jax.learners.edits.listing import Listing
from fastflex_jax.learners.edits.values import Values

FAMILIES: dict[str, Callable[[Listing, Values], None]] = {
    family.__name__: family
    for family in (
        repeats.routines,
        repeats.restorations,
        fields.settings,
        fields.amounts,
        lists.removals,
        lists.additions,
        fields.copies,
        fields.keys,
        lists.moves,
        lists.swaps,
        lists.orders,
        strings.strings,
        selections.selections,
    )
}
