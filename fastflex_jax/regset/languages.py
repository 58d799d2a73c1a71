"""Regular languages, as minimal DFAs. automata-lib is needed only to sample their strings.

>>> from fastflex_jax.regset.syntax import parse
>>> even = Language.of(parse("(aa)*"))
>>> even.accepts("aaaa"), even.size(), even.is_star_free(), even.execution_states("aab")
(True, 7, False, 3)
>>> Language.of(parse("a|b|a")) == Language.of(parse("b|a"))
True
"""

import collections
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from fastflex_jax.errors import InputError
from fastflex_jax.regset import empty_string
from fastflex_jax.regset.syntax import Kind, Regex

if TYPE_CHECKING:
    from automata.fa.dfa import DFA

MAX_DFA_STATES = 1_000
MAX_MONOID_SIZE = 20_000
SIZE_LENGTHS = range(1, 15)


class Language(NamedTuple):
    """A minimal DFA, numbered so that equal languages compare equal.

    Attributes:
      moves: the next state, by state and by position in `letters`. State 0 is the start. The last
        state is dead, and any other letter leads to it, so nothing depends on an alphabet.
    """

    letters: str
    moves: tuple[tuple[int, ...], ...]
    accepting: frozenset[int]

    @classmethod
    def of(cls, regex: Regex) -> "Language":
        """Moore's algorithm: classes of states are split until their moves agree."""
        letters, moves, accepting = _determinise(regex)
        classes, count = [int(state in accepting) for state in range(len(moves))], 0
        while count < (count := len(set(classes))):
            kinds: dict[tuple[int, ...], int] = {}
            classes = [
                kinds.setdefault((own, *(classes[target] for target in row)), len(kinds))
                for own, row in zip(classes, moves, strict=True)
            ]
        rows = {own: [classes[t] for t in row] for own, row in zip(classes, moves, strict=True)}
        order, dead = [classes[0]], classes[-1]
        for own in order:  # Breadth first, so that the numbering depends only on the language.
            order += [target for target in dict.fromkeys(rows[own]) if target not in (*order, dead)]
        numbers = {own: number for number, own in enumerate([*order, dead])}
        minimal = tuple(tuple(numbers[target] for target in rows[own]) for own in numbers)
        return cls(letters, minimal, frozenset(numbers[classes[state]] for state in accepting))

    @property
    def dead(self) -> int:
        return len(self.moves) - 1

    def move(self, state: int, letter: str) -> int:
        column = self.letters.find(letter)
        return self.dead if column < 0 else self.moves[state][column]

    def accepts(self, string: str) -> bool:
        state, moves = 0, self.moves
        for column in map(self.letters.find, string):
            if column < 0:
                return False
            state = moves[state][column]
        return state in self.accepting

    def execution_states(self, string: str) -> int:
        """How many distinct states `string` visits, with the start and the dead state."""
        return len(set(self._path(string)))

    def size(self) -> int:
        """How many strings of 1 to 14 letters it holds."""
        counts, total = [int(state in self.accepting) for state in range(len(self.moves))], 0
        for _ in SIZE_LENGTHS:  # The accepted strings of each length, from each state.
            counts = [sum(counts[target] for target in row) for row in self.moves]
            total += counts[0]
        return total

    def is_star_free(self) -> bool:
        """Whether no word permutes states in a cycle, which is Schützenberger's condition."""
        # A map of states is a string of code points, so `translate` composes two.
        generators = ["".join(map(chr, column)) for column in zip(*self.moves, strict=True)]
        elements = list(dict.fromkeys(generators))
        seen = set(elements)
        for element in elements:
            if _has_cycle(element):
                return False
            for product in map(element.translate, generators):
                if product not in seen:
                    seen.add(product)
                    elements.append(product)
            if len(elements) > MAX_MONOID_SIZE:
                raise InputError(f"its monoid is over the limit of {MAX_MONOID_SIZE:,} elements")
        return True

    def dfa(self, alphabet: str, *, complement: bool = False) -> "DFA":
        """For automata-lib. Its moves are in a fixed order, so that seeded samples repeat."""
        from automata.fa.dfa import DFA

        states = range(len(self.moves))
        return DFA(
            states=set(states),
            input_symbols=set(alphabet),
            transitions={state: {c: self.move(state, c) for c in alphabet} for state in states},
            initial_state=0,
            final_states={state for state in states if (state in self.accepting) != complement},
        )

    def _path(self, string: str) -> Iterator[int]:
        return itertools.accumulate(string, self.move, initial=0)


def _has_cycle(element: str) -> bool:
    power = element
    for _ in range(len(element).bit_length()):
        if power.translate(element) == power:
            return False
        power = power.translate(power)
    return power.translate(element) != power


class _Ends(NamedTuple):
    """The positions that can begin and end a match, and whether the empty string is one."""

    first: frozenset[int]
    last: frozenset[int]
    nullable: bool


def _determinise(regex: Regex) -> Language:
    """The subset construction on Glushkov's automaton. The result is not yet minimal."""
    letters, follow = [""], [set[int]()]  # Position 0 is the start.
    ends = _link(regex, letters, follow)
    follow[0] |= ends.first
    final = ends.last | {0} if ends.nullable else ends.last
    subsets = [frozenset([0])]
    numbers, rows = {subsets[0]: 0}, []
    for subset in subsets:
        by_letter = collections.defaultdict(list)
        for position in set().union(*(follow[position] for position in subset)):
            by_letter[letters[position]].append(position)
        targets = {letter: frozenset(positions) for letter, positions in by_letter.items()}
        for target in targets.values():
            if numbers.setdefault(target, len(subsets)) == len(subsets):
                subsets.append(target)
        if len(subsets) > MAX_DFA_STATES:
            raise InputError(f"its DFA is over the limit of {MAX_DFA_STATES:,} states")
        rows.append({letter: numbers[target] for letter, target in targets.items()})
    alphabet = "".join(sorted(set(letters)))
    moves = tuple(tuple(row.get(c, len(rows)) for c in alphabet) for row in (*rows, {}))
    return Language(alphabet, moves, frozenset(n for s, n in numbers.items() if s & final))


def _link(regex: Regex, letters: list[str], follow: list[set[int]]) -> _Ends:
    """Numbers the letters of `regex`, and notes in `follow` which can come after which."""
    if regex.text == empty_string.SIGN:
        return _Ends(frozenset(), frozenset(), True)
    if regex.kind == Kind.LETTER:
        position = frozenset([len(letters)])
        letters.append(regex.text)
        follow.append(set())
        return _Ends(position, position, False)
    (first, last, nullable), *rest = [_link(part, letters, follow) for part in regex.parts]
    if regex.kind == Kind.STAR:
        for end in last:
            follow[end] |= first
        return _Ends(first, last, True)
    for part in rest:
        if regex.kind == Kind.UNION:
            first, last, nullable = first | part.first, last | part.last, nullable or part.nullable
            continue
        for end in last:
            follow[end] |= part.first
        first = first | part.first if nullable else first
        last = last | part.last if part.nullable else part.last
        nullable = nullable and part.nullable
    return _Ends(first, last, nullable)
