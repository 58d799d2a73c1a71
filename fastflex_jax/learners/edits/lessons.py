"""Finds the candidates that give a target, and what a session must remember to list them."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from fastflex_jax.learners.edits import numerals, traits, trees
from fastflex_jax.learners.edits.likelihood import FIRST_OF_SEVERAL, GIVES_THE_ANSWER, MOST_EDITS
from fastflex_jax.learners.edits.listing import Candidate, Listing, Repeated, Trait
from fastflex_jax.learners.edits.memory import Habit, Memory
from fastflex_jax.learners.edits.trees import Change, Group, Node

SEVERAL = ("several",)
# In nats. Explanations that are within this of the best all count, since one turn is ambiguous.
# A target whose prior is this far below the best is looked at again, with every kind of edit.
_SURPRISE = 3.0
_MARGIN, _COST_OF_A_HABIT, _MOST_EXPLANATIONS = 1.6, 0.3, 6
# A word can mean only those traits whose weights depend on words by more than this.
_LEAST_BY_WORDS = 0.6
# By candidate, its role in an answer.
Roles = dict[int, int]
# Lists a turn again, with another memory and perhaps with hints.
Relist = Callable[[Memory, Sequence[Change] | None], Listing]


class Lesson(NamedTuple):
    """
    Attributes:
      listing: the turn as it is remembered. It has any edits that the target showed to be needed.
      memory: with those habits.
      parts: the meanings of the parts of the best explanations.
      is_one_edit: whether one edit gives the target, other than by repeating earlier changes.
    """

    listing: Listing
    roles: Roles
    memory: Memory
    parts: frozenset[Hashable]
    is_one_edit: bool


def roles_in(listing: Listing, target: Node) -> Roles:
    changes = trees.changes(listing.state, target)
    is_near = _near_test(listing, target, changes)
    near = [number for number, each in enumerate(listing.candidates) if is_near(each)]
    results = {number: result for number in near if (result := listing.result(number))}
    roles = {n: GIVES_THE_ANSWER for n, result in results.items() if result.text == target.text}
    if not (2 <= len(changes) <= MOST_EDITS and takes_several(listing)):
        return roles
    wanted, parts = {_identity(change): n for n, change in enumerate(changes)}, {}
    for number, result in results.items():
        if listing.candidates[number].slot is not None and number not in roles:
            made = trees.changes(listing.state, result)
            if len(made) == 1 and _identity(made[0]) in wanted:
                parts[number] = FIRST_OF_SEVERAL + wanted[_identity(made[0])]
    chosen = sorted({role: number for number, role in parts.items()}.values())
    together = listing.result_of(chosen)
    return roles | parts if together and together.text == target.text else roles


def takes_several(listing: Listing) -> bool:
    return "several" not in listing.without and listing.allows(*SEVERAL)


def lesson(listing: Listing, roles: Roles, target: Node, relist: Relist) -> Lesson:
    """`roles` are those of `listing`, from which the prediction was made."""
    memory, changes = listing.memory, trees.changes(listing.state, target)
    scores = _prior_scores(listing)
    best = max((scores[number] for number in roles), default=-math.inf)
    habits = _habits(listing, roles, margin=0)
    has_a_step = any(_is_unsaid_number(listing, change) for change in changes[:MOST_EDITS])
    if not roles or has_a_step or (changes and best < max(scores) - _SURPRISE):
        hinted = memory.with_hints(listing.said, changes)
        hinted = hinted._replace(style=memory.style.having_seen(target))
        everything = relist(hinted, [*changes, Change((), listing.state, target)])
        all_roles, scores = roles_in(everything, target), _prior_scores(everything)
        if (
            not roles
            or has_a_step
            or max((scores[number] for number in all_roles), default=best) > best + _MARGIN
        ):
            memory, habits = hinted.with_habits(_habits(everything, all_roles)), []
            roles = roles_in(listing := relist(memory, None), target)
    memory = memory.with_habits(habits)
    actions = {
        listing.candidates[n].action for n, role in roles.items() if role == GIVES_THE_ANSWER
    }
    return Lesson(listing, roles, memory, parts_of(listing, roles), bool(actions - {"repeat"}))


def parts_of(listing: Listing, roles: Roles) -> frozenset[Hashable]:
    meanings = [key and key[1] for key in listing.parts]  # type: ignore[index]
    best = _likeliest(listing, roles, _MARGIN)
    return frozenset(meanings[part] for n in best for part in listing.candidates[n].parts)


def possible_traits(lesson: Lesson) -> list[Trait]:
    """Of the edits that give the target, the traits that a word could mean."""
    listing = lesson.listing
    edits = (listing.candidates[number] for number in lesson.roles)
    parts = {part for each in edits if each.action != "repeat" for part in each.parts}
    numbers = {trait for part, trait, _ in listing.entries if part in parts}
    found = (trait for trait, number in listing.traits.items() if number in numbers)
    return [trait for trait in found if traits.PRIORS[trait[0]].by_words > _LEAST_BY_WORDS]


def _habits(listing: Listing, roles: Roles, margin: float = _MARGIN) -> list[Habit]:
    best = _likeliest(listing, roles, margin)
    several = [SEVERAL] * any(roles[number] != GIVES_THE_ANSWER for number in best)
    return [*several, *(habit for number in best for habit in listing.candidates[number].habits)]


def _prior_scores(listing: Listing) -> list[float]:
    if listing.prior_scores is None:
        means = [traits.PRIORS[trait[0]].mean if trait else 0 for trait in listing.traits]
        by_part = [0.0] * len(listing.parts)
        for part, trait, amount in listing.entries:
            by_part[part] += means[trait] * amount
        listing.prior_scores = [
            sum(map(by_part.__getitem__, each.parts)) for each in listing.candidates
        ]
    return listing.prior_scores


def _likeliest(listing: Listing, roles: Roles, margin: float) -> list[int]:
    """By their priors, and by how usual their habits are. One edit comes before several."""

    def score(number: int) -> float:
        habits, counts = listing.candidates[number].habits, listing.memory.habits
        rarity = sum(1 / math.sqrt(1 + counts.get(habit, 0)) for habit in habits)
        return _prior_scores(listing)[number] - _COST_OF_A_HABIT * rarity

    roles = {n: role for n, role in roles.items() if listing.candidates[n].action != "repeat"}
    wanted = {GIVES_THE_ANSWER} & {*roles.values()} or {*roles.values()}
    found: list[int] = []
    for role in sorted(wanted):
        ranked = sorted(
            ((score(n), n) for n in roles if roles[n] == role), key=lambda pair: -pair[0]
        )
        found += [n for each, n in ranked[:_MOST_EXPLANATIONS] if each >= ranked[0][0] - margin]
    return found


def _is_unsaid_number(listing: Listing, change: Change) -> bool:
    """One that may be a constant or a step, by an amount that the session has not used."""
    old, new = map(numerals.number_in, change[1:])
    if old is None or new is None:
        return False
    amount, said = abs(new - old), {number.value for number in listing.said.numbers}
    return said.isdisjoint([new, amount]) and ("amount", str(amount)) not in listing.memory.habits


def _identity(change: Change) -> Hashable:
    """An item that is added to a list is the same whatever else is added before it."""
    path, old, new = change
    is_appended = old is None and isinstance(path[-1], int)
    return path[:-1] if is_appended else path, old is None, new and new.text


def _near_test(
    listing: Listing, target: Node, changes: Sequence[Change]
) -> Callable[[Candidate], bool]:
    """A quick test that most wrong candidates fail, by the items that they touch.

    It looks at the first list or object in which several items differ, or else at the last.
    """
    path, old, new = tuple[Any, ...](), listing.state, target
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
    depth, may_be_part = len(path), takes_several(listing)

    def is_near(candidate: Candidate) -> bool:
        steps, touched = candidate.steps, set()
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
        is_part = may_be_part and candidate.slot is not None and touched <= changed
        return bool(touched) and (changed <= touched or is_part)

    return is_near if changes else lambda _: True
