"""Edits that repeat or take back what earlier turns did."""

from fastflex_jax.learners.edits import memory
from fastflex_jax.learners.edits.listing import Listing, Traits
from fastflex_jax.learners.edits.trees import put
from fastflex_jax.learners.edits.values import Values

# The utterances whose routines are tried, and the share of words that they must have in common.
_MOST_ALIKE, _LEAST_LIKENESS = 3, 0.25


def restorations(listing: Listing, values: Values) -> None:
    """Goes back to the state before an earlier turn, if nothing else has changed it since."""
    past = listing.memory.past
    is_asked_for = listing.memory.reference_strength("undone", listing.said.words) > 0
    if (
        past
        and past[0].target == listing.state.text
        and (is_asked_for or listing.allows("restore"))
    ):
        for age, turn in enumerate(past, start=1):
            how = listing.having(("variant", "turns back", age))
            far = (
                listing.having(("unusual", "further back"))
                if age > 1
                else listing.reference("undone")
            )
            listing.add("restore", (how, far), (((), put(turn.state)),), (("restore",),))


def routines(listing: Listing, values: Values) -> None:
    """Makes again any changes that these words made, or that similar words did."""
    said, usages = listing.said.words, listing.memory.usages
    usage = usages.get(said)
    if usage and usage.target and (usage.is_reset or usage.state == listing.state.text):
        facts = [("routine", "same result")]
        if usage.routines[0].uses > 1:
            facts.append(("confirmed", "same result"))
        if usage.is_settled and usage.state == listing.state.text:
            listing.settled = len(listing.candidates)
        listing.add("repeat", (listing.having(*facts),), (((), put(usage.target)),))
    needed = [
        words for words, each in usages.items() if words == said or each.routines[0].is_needed
    ]
    likeness = {words: len({*words} & {*said}) / len({*words, *said}) for words in needed[::-1]}
    for words in sorted(likeness, key=lambda words: (words != said, -likeness[words]))[
        :_MOST_ALIKE
    ]:
        if likeness[words] > _LEAST_LIKENESS:
            for number in range(len(usages[words].routines) if words == said else 1):
                _replay(listing, words, number, likeness[words])


def _replay(listing: Listing, words: tuple[str, ...], number: int, likeness: float) -> None:
    routine, is_own = listing.memory.usages[words].routines[number], words == listing.said.words
    if result := memory.replayed(routine.changes, listing.state):
        found: Traits = {
            ("routine", "own" if is_own else "similar", number): likeness**2,
            ("has another reading",): not routine.is_needed,
            ("confirmed", number): is_own and routine.uses > 1,
            ("routine of", " ".join(words)): 1,
            ("unusual", "another's routine"): 0 if is_own else 2,
            ("changes nothing",): result.text == listing.state.text,
        }
        # The scores of several edits add up, and would drown a routine that has proved itself.
        if is_own and not number and routine.is_needed and routine.uses > 1:
            listing.settled = listing.settled or len(listing.candidates)
        part = listing.part(("routine", words, number), lambda: found)
        listing.add("repeat", (part,), (((), put(result)),))
