"""Finds the edits that give a target, and what a session must remember of that turn."""

import collections
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from fastflex_jax.learners.edits import numerals, trees
from fastflex_jax.learners.edits.candidates import NOTHING, Candidates, Choice
from fastflex_jax.learners.edits.families.repeats import REPEAT
from fastflex_jax.learners.edits.likelihood import MOST_EDITS
from fastflex_jax.learners.edits.trees import Change, Group, Node
from fastflex_jax.learners.edits.view import Edit, Repeated, View

_MOST_EXPLANATIONS = 8


class Derivations(NamedTuple):
    """The ways to reach a target.

    Attributes:
      whole: each of these gives it alone.
      several: for each of its changes, the choices that make that change. One from each gives the
        target, if their claims do not overlap. The changes are in the order of their claims.
    """

    candidates: Candidates
    whole: list[Choice]
    several: list[list[Choice]]

    def __bool__(self) -> bool:
        return bool(self.whole or self.several)

    def explanations(self) -> list[list[Choice]]:
        """For the whole or else for each change, the plainest choices other than routines."""
        edits = self.candidates.edits

        def oddness(choice: Choice) -> int:
            traits = (pair for part in edits[choice[0]].parts for pair in part.traits.items())
            return sum(trait[0] == "unusual" and amount > 0 for trait, amount in traits)

        whole = [each for each in self.whole if edits[each[0]].action != REPEAT]
        found = []
        for choices in [whole] if whole else self.several:
            least = min(map(oddness, choices))
            found.append([each for each in choices if oddness(each) == least][:_MOST_EXPLANATIONS])
        return found


def derivations(candidates: Candidates, target: Node) -> Derivations:
    view, edits = candidates.view, candidates.edits
    if not (changes := trees.changes(view.state, target)):
        idle = (n for n, edit in enumerate(edits) if _may_be_idle(edit))
        same = [
            n for n in idle if (made := candidates.result((n, None))) and made.text == target.text
        ]
        return Derivations(candidates, [(n, None) for n in (NOTHING, *same)], [])
    whole, by_change = [], collections.defaultdict(list)
    wanted = {_identity(change) for change in changes} if len(changes) <= MOST_EDITS else set()
    for choice in _near_choices(candidates, target, changes):
        if (result := candidates.result(choice)) is None:
            continue
        if result.text == target.text:
            whole.append(choice)
        elif len(wanted) > 1 and candidates.claim(choice):
            own = frozenset(map(_identity, trees.changes(view.state, result)))
            if own and wanted.issuperset(own):
                by_change[own].append(choice)
    return Derivations(candidates, whole, _in_order(candidates, [*by_change.values()], target))


def in_hindsight(asked: Derivations, target: Node) -> Derivations | None:
    """With every kind of edit and the target's own values, if the listed edits fall short."""
    view = asked.candidates.view
    changes = trees.changes(view.state, target)
    if asked.explanations() and not any(_is_new_step(view, change) for change in changes[:4]):
        return None
    memory = view.memory.with_hints(view.tokens, view.state, changes)
    memory = memory._replace(style=memory.style.having_seen(target), usages={})
    hints = [*changes, Change((), view.state, target)]
    everything = View(
        view.state, view.tokens, memory, view.heard, view.without, view.schema, hints=hints
    )
    return derivations(Candidates(everything), target)


def _may_be_idle(edit: Edit) -> bool:
    return edit.action == REPEAT or any(
        part.traits.get(("changes nothing",)) for part in edit.parts
    )


def _near_choices(
    candidates: Candidates, target: Node, changes: Sequence[Change]
) -> Iterator[Choice]:
    view = candidates.view
    is_near, spans = _near_test(view, target, changes), set[tuple[int, int]]()
    for path, _, new in changes[:MOST_EDITS] if candidates.blanks else ():
        spans.update(_spans_of(view, path, new))
    if candidates.blanks and not view.state.is_json and len(changes) > 1:
        # Several words that replace one are several changes of a text.
        written = " ".join(new.text for _, _, new in changes[:MOST_EDITS] if new)
        spans.update(view.tokens.spans_in(written[:1000]))
    for number, edit in enumerate(candidates.edits):
        if is_near(edit) and (
            not isinstance(edit.steps, Repeated) or _begins_well(edit.steps, target)
        ):
            yield from ((number, span) for span in (sorted(spans) if edit.blank else [None]))


def _begins_well(steps: Repeated, target: Node) -> bool:
    """Whether what it makes of its first members is in the target, which is quick to find out."""
    able = (each.node for each in steps.members if trees.find(each.node, steps.way))
    try:
        made = (
            trees.apply(node, [(steps.way, steps.rewrite)]) for node in itertools.islice(able, 3)
        )
        return all(node is None or node.text in target.text for node in made)
    except trees.InapplicableError:
        return False


def _spans_of(view: View, path: trees.Path, new: Node | None) -> Iterator[tuple[int, int]]:
    """Those that spell a string of this value, or its key. In text, they may spell a part of it."""
    if new is None:
        return
    if not new.is_json:
        yield from view.tokens.spans_in(new.text[:1000])
        return
    strings = [*path[-1:], *(leaf.value for _, leaf in trees.leaves(new))][:16]
    for text in (each for each in strings if isinstance(each, str)):
        spans = list(view.tokens.spans_in(text))
        longest = max((len(view.tokens.text(*span)) for span in spans), default=0)
        yield from (span for span in spans if len(view.tokens.text(*span)) == longest)


def _in_order(
    candidates: Candidates, groups: list[list[Choice]], target: Node
) -> list[list[Choice]]:
    """The groups in an order in which their claims do not overlap, if that gives the target."""

    def claim(choice: Choice) -> Any:
        return candidates.claim(choice)

    for start in (max, min) if 1 < len(groups) <= MOST_EDITS else ():
        ordered = sorted(groups, key=lambda group: start(claim(each)[0] for each in group))
        chosen, end = [], -1
        for group in ordered:
            if not (able := [each for each in group if claim(each)[0] >= end]):
                break
            chosen.append(min(able, key=lambda each: claim(each)[1]))
            end = claim(chosen[-1])[1]
        else:
            if (result := candidates.result(*chosen)) and result.text == target.text:
                return ordered
    return []


def _is_new_step(view: View, change: Change) -> bool:
    """Whether a number that is not said changed, by an amount that the session has not used."""
    old, new = map(numerals.number_in, change[1:])
    if old is None or new is None:
        return False
    amount, said = abs(new - old), {number.value for number in view.numbers}
    return said.isdisjoint([new, amount]) and ("amount", str(amount)) not in view.memory.needs


def _identity(change: Change) -> Hashable:
    """An item that is added to a list is the same whatever else is added before it."""
    path, old, new = change
    is_appended = old is None and isinstance(path[-1], int)
    return path[:-1] if is_appended else path, old is None, new and new.text


def _near_test(view: View, target: Node, changes: Sequence[Change]) -> Callable[[Edit], bool]:
    """A quick test that most wrong edits fail, by the items that they touch.

    It looks at the first list or object in which several items differ, or else at the last.
    """
    path, old, new = tuple[Any, ...](), view.state, target
    changed: set[Any] = set()
    deepest = 64 if old.is_json else 2  # Text may be divided otherwise once it is edited.
    while isinstance(old, Group) and isinstance(new, Group) and old.steps == new.steps:
        pairs = {
            s: (a, b)
            for s, a, b in zip(old.steps, old.items, new.items, strict=True)
            if a.text != b.text
        }
        if len(pairs) != 1 or len(path) == deepest:
            changed = set(pairs) if len(path) < deepest else changed
            break
        ((step, (old, new)),) = pairs.items()
        path = (*path, step)
    depth = len(path)

    def is_near(edit: Edit) -> bool:
        steps, touched = edit.steps, set()
        is_repeated = isinstance(steps, Repeated)
        for here in (
            [m.path for m in steps.members]
            if isinstance(steps, Repeated)
            else [p for p, _ in steps]
        ):
            if here[:depth] == path[: len(here)]:
                if len(here) <= depth:
                    return True
                touched.add(here[depth])
            elif not is_repeated:
                return False
        is_part = bool(edit.claim or edit.blank) and touched <= changed
        return bool(touched) and (changed <= touched or is_part)

    return is_near
