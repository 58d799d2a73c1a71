"""What a family of edits is given, and what it gives.

An edit is described by its **traits**, such as its action, its place and its value. Many edits
share a place or a value, so each of those is a `Part` with its own traits.
"""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from fastflex_jax.domains.json.json_schemas import JsonSchema
from fastflex_jax.learners.edits import readings, trees
from fastflex_jax.learners.edits.memory import Memory, Need
from fastflex_jax.learners.edits.places import COMMENTS, FEW, MANY, MANY_PLACES, Place, Places
from fastflex_jax.learners.edits.tokens import Tokens, code_of, parts_of
from fastflex_jax.learners.edits.trees import Change, Node, Step

# Its kind, which `network.KINDS` lists, and then any details.
Trait = tuple[Any, ...]
Traits = Mapping[Trait, float]
# The start and end of some words. The word before the first, -1, stands for none in particular.
Span = tuple[int, int]
NO_WORDS: Span = (-1, 0)
# The commonest kinds of edit are listed for this many turns, and then only if a turn needed them.
_TRIAL_TURNS = 12
_MOST_NUMBERS = 12


@dataclasses.dataclass(eq=False, slots=True)
class Part:
    """Parts with one `meaning` are the same thing in different turns."""

    meaning: Any
    traits: Traits


@dataclasses.dataclass(frozen=True)
class Repeated:
    """One step for each member that has something at the end of `way`."""

    members: Sequence[Place]
    way: trees.Path
    rewrite: trees.Rewrite

    def listed(self) -> list[Step]:
        able = (each for each in self.members if trees.find(each.node, self.way))
        return [((*each.path, *self.way), self.rewrite) for each in able]


class Blank(NamedTuple):
    """A value that any span of the instruction may fill.

    Attributes:
      field: what such spans have in common from turn to turn.
      beside: the words that the edit uses otherwise, such as its place's name.
      held: the text that the span would replace.
      rewrite: given a span, what the edit does at its one path.
    """

    field: str
    beside: tuple[int, ...]
    held: str
    rewrite: Callable[[Span], trees.Rewrite]


class Local(NamedTuple):
    """The one place that an edit changes, and its parts that would hold of its siblings."""

    place: Place
    parts: tuple[Part, ...]


class Edit(NamedTuple):
    """
    Attributes:
      needs: what a session must have needed before, for this to be listed.
      claim: the words that pay for it. A turn may make any edits whose claims do not overlap. An
        edit with a blank claims the span that fills it, and any other with None is made alone.
    """

    action: str
    parts: tuple[Part, ...]
    steps: Sequence[Step] | Repeated
    needs: tuple[Need, ...] = ()
    claim: Span | None = None
    blank: Blank | None = None
    local: Local | None = None

    def all_steps(self, span: Span | None = None) -> Sequence[Step]:
        if isinstance(self.steps, Repeated):
            return self.steps.listed()
        return [(self.steps[0][0], self.blank.rewrite(span))] if self.blank and span else self.steps


Edits = Iterator[Edit]


@dataclasses.dataclass(frozen=True, eq=False)
class View:
    """A turn as the families see it. All else that it holds is a cache.

    Attributes:
      heard: how many of the remembered turns had each word, other than as a name or a value.
      is_doubted: whether a result of these words has been rejected.
      hints: the changes that a taught turn made, and last the whole of it. With them, families list
        every kind of edit near those changes. Such a view serves only to learn from that turn.
    """

    state: Node
    tokens: Tokens
    memory: Memory
    heard: Mapping[str, int]
    without: frozenset[str] = frozenset()
    schema: JsonSchema | None = None
    is_doubted: bool = False
    hints: Sequence[Change] | None = None
    located: dict[Any, tuple[Part, ...]] = dataclasses.field(default_factory=dict)
    _parts: dict[Hashable, Part] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def places(self) -> Places:
        facts = self.schema.facts(trees.to_json(self.state)) if self.schema else None
        places = Places(self.state, self.tokens, self.memory, "names" not in self.without, facts)
        if self.hints:
            places.likely = places.near(self.hints[:-1])
        else:
            count = MANY if self.allows(*MANY_PLACES, at_first=True) else FEW
            places.likely = places.best(count, self.allows(*COMMENTS, in_doubt=True))
        return places

    @functools.cached_property
    def numbers(self) -> list[readings.Number]:
        """Those that are said, in the readings that are usual or that the session has needed.

        A duration is only in the unit of the field that is named, if its key has one.
        """
        keys = (place.key for place in self.places.likely if place.key and place.evidence)
        units = readings.units_in(word for key in keys for word in parts_of(key))
        durations = {(n.words, n.value) for n in self.tokens.numbers if n.reading in units}

        def is_listed(number: readings.Number) -> bool:
            if any(number.words == words for words, _ in durations):
                return (number.words, number.value) in durations
            return number.reading in readings.USUAL or self.allows("reading", number.reading)

        found = {(n.words, n.value): n for n in reversed(self.tokens.numbers) if is_listed(n)}
        return [*reversed(found.values())][:_MOST_NUMBERS]

    def allows(self, *need: Any, at_first: bool = False, in_doubt: bool = False) -> bool:
        """An edit that no turn needed may be listed in the first turns, or after a rejection."""
        is_on_trial = at_first and self.memory.turns < _TRIAL_TURNS
        is_on_trial |= self.is_doubted and (at_first or in_doubt)
        return is_on_trial or self.hints is not None or need in self.memory.needs

    def constants(self, name: str, most: int) -> list[Need]:
        """Those of the needs with this name that are most used, and then newest."""
        needs = self.memory.needs
        named = [need for need in reversed([*needs]) if need[0] == name]
        return sorted(named, key=lambda need: -needs[need])[: most - 2] + named[:2]

    def is_new(self, index: int) -> bool:
        """Whether this is a word that the session has not heard, and that names nothing."""
        if not 0 <= index < len(words := self.tokens.words) or index in self.places.naming:
            return False
        return words[index].isalpha() and words[index] not in self.heard

    def is_usual(self, index: int) -> bool:
        return self.heard.get(self.tokens.words[index], 0) > 9

    def part(
        self, key: Hashable, describe: Callable[..., Traits], *given: Any, meaning: Any = None
    ) -> Part:
        """By default its meaning is its key."""
        if (found := self._parts.get(key)) is None:
            meaning = meaning or key
            found = self._parts[key] = Part(meaning, {**describe(*given), **self._echoes(meaning)})
        return found

    def having(self, *traits: Trait) -> Part:
        if (found := self._parts.get(traits)) is None:
            found = self._parts[traits] = Part(("traits", *traits), dict.fromkeys(traits, 1.0))
        return found

    def _echoes(self, meaning: Any) -> Traits:
        """Whether this part was in the edit of an earlier turn."""
        if "conversation" in self.without or not self.memory.past:
            return {}
        code = code_of(meaning)
        return {
            ("as in turn" if age == 1 else "as earlier", meaning[0], -age): 1
            for age, past in enumerate(self.memory.past, start=1)
            if code in past.parts
        }
