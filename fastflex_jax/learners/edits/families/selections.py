"""Edits of many places at once: an edit of one place, repeated on some of its siblings."""

import collections
from collections.abc import Iterator, Sequence
from typing import Any

from fastflex_jax.learners.edits.places import Place
from fastflex_jax.learners.edits.traits import at
from fastflex_jax.learners.edits.view import Edit, Edits, Repeated, View

# The steps of all a turn's selections together, so that its cost is linear in the state's size.
_MOST_STEPS = 40_000
_MOST_LABELS = 10
# A selection's kind, the label that its members have or lack, and its members.
_Selection = tuple[str, tuple[Any, ...], Sequence[Place]]


def selections(view: View, listed: Sequence[Edit]) -> Edits:
    """Edits every item, those with or without some value, or all of those but the first or last."""
    if view.hints is None and not any(need[0] == "each" for need in view.memory.needs):
        return
    by_holder: dict[Any, dict[Any, Edit]] = collections.defaultdict(dict)
    for edit in listed:
        for member, way in edit.local.place.ways_down if edit.local else ():
            if edit.local and view.allows("each", member.depth - 1, edit.action, way):
                by_holder[member.parent].setdefault((edit.action, way, edit.local.parts), edit)
    steps_left = _MOST_STEPS
    for holder, edits in by_holder.items():
        changed = {holder.children[i] for i in _changed_items(view, holder)}
        if view.hints and len(changed) < 2:
            continue
        for kind, label, members in _selections(view, holder):
            need = "select", holder.depth, kind
            if not (members and view.allows(*need) and changed.issubset(members)):
                continue
            key = "selection", holder.path, kind, label
            above = *at(view, holder)[:2], view.part(key, _traits, view, holder, kind, label)
            for (action, way, parts), edit in edits.items():
                if (steps_left := steps_left - len(members)) < 0:
                    return
                inside = view.having(
                    *(("key", "at", step) for step in way if isinstance(step, str)),
                    ("variant", "each", action, len(way)),
                )
                steps = Repeated(members, way, edit.all_steps()[0][1])
                needs = *edit.needs, need, ("each", holder.depth, action, way)
                yield Edit(action, (*above, inside, *parts), steps, needs)


def _changed_items(view: View, holder: Place) -> set[int]:
    """Those that a taught turn changed or removed, if the view has its hints."""
    paths = (c.path for c in view.hints or () if c.old or len(c.path) > holder.depth + 1)
    steps = (
        p[holder.depth] for p in paths if len(p) > holder.depth and p[: holder.depth] == holder.path
    )
    return {index for step in steps if (index := holder.node.index_of(step)) is not None}  # type: ignore[union-attr]


def _selections(view: View, holder: Place) -> Iterator[_Selection]:
    everything = [each for each in holder.children if not each.is_comment]
    if len(everything) < 2:
        return
    filled = [each for each in everything if each.labels]
    labelled = collections.defaultdict(list)
    for each in filled:
        for label in each.labels[:1] if each.labels[0][0] == "last" else each.labels:
            labelled[label].append(each)
    shared = {name for (name, _), members in labelled.items() if len(members) > 1} | {"last"}
    labels = [label for label in labelled if label[0] in shared]
    labels.sort(key=lambda label: (-view.tokens.match(label[1]).share, -len(labelled[label])))
    yield "all", (), everything
    yield "filled", (), filled * (len(filled) < len(everything))
    yield "empty", (), [each for each in everything if not each.labels]
    yield "odd", (), everything[::2]
    yield "even", (), everything[1::2]
    yield "both ends", (), [everything[0], everything[-1]]
    named = max(everything, key=lambda each: each.evidence)
    yield (
        "all but the named",
        (),
        [each for each in everything if each is not named and named.evidence],
    )
    for label, members in [
        ((), filled),
        *((each, labelled[each]) for each in labels[:_MOST_LABELS]),
    ]:
        if label:
            yield "with", label, members
            yield "without", label, [each for each in filled if label not in each.labels]
        if len(members) > 1:
            for kind, left_out in (
                ("all but the first", members[0]),
                ("all but the last", members[-1]),
            ):
                yield (
                    kind + " such" * bool(label),
                    label,
                    [each for each in filled if each is not left_out],
                )


def _traits(view: View, holder: Place, kind: str, label: tuple[Any, ...]) -> dict:
    """Where it can, a selection shares the traits of a single place, so that words carry over."""
    depth = holder.depth + 1
    found: dict[tuple, float] = {("selection", kind): 1, ("selection", "several"): 1}
    found["selection", "except"] = kind == "without" or kind.startswith("all but")
    if label:
        found["holds", "at", depth, *label] = found["involves", label[1]] = 1
        if "names" not in view.without:
            found["value is said", "selected"] = view.tokens.match(label[1]).share
    if kind == "all but the named":
        found["value is said", "selected"] = 1
    elif kind.startswith("all but"):
        found["rank", "at", depth, "last" if label else "filled", 1 if "first" in kind else -1] = 1
    return found
