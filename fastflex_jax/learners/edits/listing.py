"""A turn's candidate edits, as the families list them.

Many candidates share an action, a place or a value. So each of those is a `part` with its own
traits, and a candidate's score is the sum of its parts' scores.
"""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from fastflex_jax.learners.edits import lexicon, trees
from fastflex_jax.learners.edits.memory import REFERENCES, Habit, Memory
from fastflex_jax.learners.edits.places import Place, Places
from fastflex_jax.learners.edits.trees import Node, Step
from fastflex_jax.learners.edits.words import Said, Span

# Its kind, which `traits.PRIORS` lists, and then any details.
Trait = tuple[Any, ...]
Traits = Mapping[Trait, float]
MAX_PARTS, MAX_CANDIDATES = 10, 4096
# Copying words multiplies the candidates, so only so many of the likeliest places get copies.
MOST_COPIED_TO = 6
# The commonest kinds of edit are listed for this many turns, and then only if a turn needed them.
_TRIAL_TURNS = 12
# How a part makes an edit differ from the conversation's last one.
_NO_DIFFERENCE, _OTHER_PLACE, _OTHER_EDIT = range(3)
_WHERE = {_NO_DIFFERENCE: "there", _OTHER_PLACE: "elsewhere"}


@dataclasses.dataclass(frozen=True)
class Repeated:
    """One step for each member that has something at the end of `way`."""

    members: Sequence[Place]
    way: trees.Path
    rewrite: trees.Rewrite

    def listed(self) -> list[Step]:
        able = (each for each in self.members if trees.find(each.node, self.way))
        return [((*each.path, *self.way), self.rewrite) for each in able]


class Candidate(NamedTuple):
    """
    Attributes:
      parts: their numbers in the listing.
      habits: what a session must have needed before, for this to be listed.
      slot: if it can be one of several edits in a turn, what no two of those may share.
      span: the words that it copies.
    """

    action: str
    parts: tuple[int, ...]
    steps: Sequence[Step] | Repeated
    habits: tuple[Habit, ...] = ()
    slot: Hashable = None
    span: Span | None = None

    def all_steps(self) -> Sequence[Step]:
        return self.steps.listed() if isinstance(self.steps, Repeated) else self.steps


class Listing:
    """Families read the turn from it, and add their candidates to it.

    Args:
      describe: the traits of a place in a role.
      hints: the changes that a taught turn made, and last the whole of it. With them, families
        list every kind of edit, and may take constants from them. Such a listing serves only
        to find a turn's habits.
    """

    def __init__(
        self,
        state: Node,
        said: Said,
        memory: Memory,
        without: frozenset[str],
        describe: Callable[["Listing", Place, str], Traits],
        hints: Sequence[trees.Change] | None = None,
    ) -> None:
        self.state, self.said, self.memory, self.hints = state, said, memory, hints
        self.without, self._describe = without, describe
        self.places = Places(state, said, memory, uses_names="names" not in without)
        if hints:
            self.places.narrow_to(hints[:-1])
        self.candidates: list[Candidate] = []
        # Part 0 and trait 0 pad.
        self.parts: dict[Hashable, int] = {None: 0}
        self.traits: dict[Trait, int] = {(): 0}
        self.entries: list[tuple[int, int, float]] = []
        # Edits of one place, by the list or object above it, and then by what they do there.
        self.local: dict[Any, dict[Any, Any]] = {}
        self.counts: list[int] = []
        # A candidate that repeats what these words did twice in a row. It is ranked first.
        self.settled: int | None = None
        self.arrays: Any = None
        self.prior_scores: Any = None
        self._differences = [_NO_DIFFERENCE]
        self._plain: dict[Hashable, int] = {}
        self.most_copied_to = MOST_COPIED_TO * (3 if hints else 1)
        self._room = MAX_CANDIDATES * (1 if hints is None else 4)
        self._has_selections = hints is not None or any(
            habit[0] == "each" for habit in memory.habits
        )
        self._results: dict[int, Node | None] = {}
        self._located: dict[tuple[Place, str], tuple[int, ...]] = {}

    def allows(self, *habit: Any, at_first: bool = False) -> bool:
        is_on_trial = at_first and self.memory.turns < _TRIAL_TURNS
        return is_on_trial or self.hints is not None or habit in self.memory.habits

    def constants(self, name: str, most: int) -> list[Habit]:
        """Those of the habits with this name that are most used, and then newest."""
        habits = self.memory.habits
        named = [habit for habit in reversed([*habits]) if habit[0] == name]
        return sorted(named, key=lambda habit: -habits[habit])[: most - 2] + named[:2]

    def part(self, key: Hashable, traits: Callable[[], Traits], meaning: Hashable = None) -> int:
        """Parts with one `meaning`, which is by default the key, are the same in other turns."""
        key = key, meaning or key
        if (number := self.parts.get(key)) is None:
            number = self.parts[key] = len(self.parts)
            self._differences.append(self._difference(key[1]))
            numbers, own = self.traits, traits()
            self.entries += [
                (number, numbers.setdefault(trait, len(numbers)), amount)
                for each in (own, self._echoes(key[1]), self._agreement(own))
                for trait, amount in each.items()
                if amount
            ]
        return number

    def having(self, *traits: Trait) -> int:
        if (number := self._plain.get(traits)) is None:
            number = self._plain[traits] = self.part(
                ("traits", *traits), lambda: dict.fromkeys(traits, 1.0)
            )
        return number

    def action(self, name: str) -> int:
        if (number := self._plain.get(name)) is None:
            number = self._plain[name] = self.part(
                ("action", name), lambda: {("action", name): 1.0}
            )
        return number

    def reference(self, kind: str) -> int:
        def traits() -> Traits:
            return {("refers back", kind): self.memory.reference_strength(kind, self.said.words)}

        return self.part(REFERENCES[kind], traits)

    def at(self, place: Place, role: str = "at") -> tuple[int, ...]:
        """The parts of a place, and of the nearest three that hold it."""
        if (found := self._located.get((place, role))) is None:
            found = self._located[place, role] = tuple(
                self.part((role, p.path), functools.partial(self._describe, self, p, role))
                for p in place.lineage[:4]
            )
        return found

    def add(
        self,
        action: str,
        parts: Iterable[int],
        steps: Any,
        habits: tuple[Habit, ...] = (),
        slot: Hashable = None,
        span: Span | None = None,
        only_here: tuple[int, ...] = (),
    ) -> None:
        if len(self.candidates) < self._room:
            parts = (self.action(action), *parts)
            if (difference := max(map(self._differences.__getitem__, parts))) != _OTHER_EDIT:
                parts = self.reference(_WHERE[difference]), *parts
            parts = *parts, *only_here
            self.candidates.append(Candidate(action, parts, steps, habits, slot, span))

    def edit(
        self,
        action: str,
        place: Place,
        rewrite: trees.Rewrite,
        parts: tuple[int, ...],
        habits: tuple[Habit, ...],
        *,
        only_here: tuple[int, ...] = (),
        slot: Hashable = None,
        span: Span | None = None,
    ) -> None:
        """Adds an edit of one place. Selections may repeat it on the place's siblings.

        Args:
          only_here: parts that would not hold of those siblings.
        """
        steps = ((place.path, rewrite),)
        self.add(action, (*self.at(place), *parts), steps, habits, slot, span, only_here)
        if span is None and self._has_selections:
            for member, way in place.ways_down:
                edits = self.local.setdefault(member.parent, {})
                edits.setdefault((action, way, parts), (rewrite, habits))

    def result(self, number: int) -> Node | None:
        if number not in self._results:
            self._results[number] = self._applied(self.candidates[number].all_steps())
        return self._results[number]

    def result_of(self, numbers: Sequence[int]) -> Node | None:
        """That of making these candidates together."""
        if len(numbers) == 1:
            return self.result(numbers[0])
        return self._applied([step for n in numbers for step in self.candidates[n].all_steps()])

    def _applied(self, steps: Sequence[Step]) -> Node | None:
        try:
            return trees.apply(self.state, steps)
        except trees.InapplicableError:
            return None

    @functools.cached_property
    def _meant(self) -> Traits:
        return lexicon.meant(self.memory.uses, self.said.words)

    def _agreement(self, traits: Traits) -> Traits:
        """How many of a part's traits the instruction's words are thought to mean."""
        meant = self._meant
        return {("is meant",): sum(meant.get(trait, 0) * n for trait, n in traits.items())}

    def _difference(self, meaning: Any) -> int:
        if not self.memory.past or not self.without.isdisjoint(("conversation", "repetition")):
            return _OTHER_EDIT
        if meaning in self.memory.past[0].parts or meaning == ("traits",):
            return _NO_DIFFERENCE
        return _OTHER_PLACE if meaning[0] in ("at", "selection") else _OTHER_EDIT

    def _echoes(self, meaning: Any) -> Traits:
        """Whether this part was in the edit of an earlier turn."""
        if meaning[0] == "traits" or "conversation" in self.without:
            return {}
        return {
            ("as in turn" if age == 1 else "as earlier", meaning[0], -age): 1
            for age, past in enumerate(self.memory.past, start=1)
            if meaning in past.parts
        }
