"""Edits that repeat or take back what earlier turns did."""

import heapq

from fastflex_jax.learners.edits.routines import replayed
from fastflex_jax.learners.edits.trees import put
from fastflex_jax.learners.edits.values import Values
from fastflex_jax.learners.edits.view import Edit, Edits, View

REPEAT = "repeat"
# The utterances whose routines are tried, and the share of words that they must have in common.
_MOST_ALIKE, _LEAST_LIKENESS = 3, 0.25


def restorations(view: View, values: Values) -> Edits:
    """Goes back to the state before an earlier turn, if nothing else has changed it since."""
    past = view.memory.past
    for age, turn in enumerate(past if past and past[0].target == view.state.text else (), start=1):
        need = "restore", *["further"] * (age > 1)
        if turn.state.text != view.state.text and view.allows(*need, at_first=age == 1):
            far = ("unusual", "further back") if age > 1 else ("repeats", "undone")
            parts = (view.having(("variant", "turns back", age), far),)
            yield Edit("restore", parts, (((), put(turn.state)),), (need,))


def routines(view: View, values: Values) -> Edits:
    """Makes again any changes that these words made, or that similar words did."""
    said, usages = view.tokens.words, view.memory.usages
    usage = usages.get(said)
    if usage and usage.target and (usage.is_reset or usage.state == view.state.text):
        facts = [("routine", "same result")]
        facts += [("confirmed", "same result")] * (usage.routines[0].uses > 1)
        facts += [("confirmed", "same state")] * (usage.state == view.state.text)
        facts += [("confirmed", "twice")] * (usage.is_settled and usage.state == view.state.text)
        yield Edit(REPEAT, (view.having(*facts),), (((), put(usage.target)),))
    needed = [w for w, each in usages.items() if w == said or each.routines[0].is_needed]
    likeness = {words: len({*words} & {*said}) / len({*words, *said}) for words in needed[::-1]}
    for words in heapq.nlargest(_MOST_ALIKE, likeness, key=lambda w: (w == said, likeness[w])):
        count = len(usages[words].routines) if words == said else 1
        for number in range(count * (likeness[words] > _LEAST_LIKENESS)):
            yield from _replay(view, words, number, likeness[words])


def _replay(view: View, words: tuple[str, ...], number: int, likeness: float) -> Edits:
    routine, is_own = view.memory.usages[words].routines[number], words == view.tokens.words
    if result := replayed(routine.changes, view.state):
        found = {
            ("routine", "own" if is_own else "similar", number): likeness**2,
            ("has another reading",): not routine.is_needed,
            ("confirmed", number): is_own and routine.uses > 1,
            ("confirmed", "and needed"): is_own and routine.uses > 1 and routine.is_needed,
            ("routine of", " ".join(words)): 1,
            ("unusual", "another's routine"): 0 if is_own else 2,
            ("changes nothing",): result.text == view.state.text,
        }
        yield Edit(
            REPEAT, (view.part(("routine", words, number), dict, found),), (((), put(result)),)
        )
