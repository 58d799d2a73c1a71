"""Seeded Exploration and Hard sets.

>>> sets = generate(Generation(("explore",), max_operators=3, regexes=(4, 2, 2), strings=(2, 2, 2)))
>>> [example.answer for example in sets["explore"]["dev"]]
[True, False, True, False]
"""

import dataclasses
import itertools
import random
from collections.abc import Callable, Iterator, Sequence

from fastflex_jax.errors import InputError, require_choice, require_range
from fastflex_jax.regset import empty_string, enumeration, strings, syntax
from fastflex_jax.regset.examples import SPLITS, Example
from fastflex_jax.regset.languages import Language
from fastflex_jax.regset.syntax import Regex

SETS = ("explore", "hard")
MAX_OPERATORS = 30
# A size that is sampled, not enumerated, counts as used up after this many misses in a row.
_MAX_MISSES = 2_000

Splits = dict[str, list[Example]]


@dataclasses.dataclass(frozen=True)
class HardFilter:
    """What a Hard row must have. The defaults are the paper's."""

    allow_star_free: bool = False
    min_language_size: int = 65
    min_execution_states: int = 5

    def __post_init__(self) -> None:
        require_range("min_language_size", self.min_language_size, 0, 10**30)
        require_range("min_execution_states", self.min_execution_states, 1, 1_000)

    def admits_language(self, language: Language) -> bool:
        return (
            len(language.moves) >= self.min_execution_states
            and (self.allow_star_free or not language.is_star_free())
            and (self.min_language_size == 0 or language.size() >= self.min_language_size)
        )

    def admits_string(self, language: Language, string: str) -> bool:
        return language.execution_states(string) >= self.min_execution_states


_NO_FILTER = HardFilter(True, 0, 1)


@dataclasses.dataclass(frozen=True)
class Generation:
    """Everything that decides the generated sets.

    Attributes:
      regexes: how many in train, dev and test.
      strings: how many for each regex in train, dev and test. Half match. A regex with too few
        strings of either kind gets fewer of both.
      near_misses: make each string that does not match by one edit to a string that does.
    """

    sets: tuple[str, ...] = SETS
    alphabet: str = "ab"
    min_operators: int = 0
    max_operators: int = 6
    min_length: int = 1
    max_length: int = 14
    regexes: tuple[int, ...] = (1000, 200, 500)
    strings: tuple[int, ...] = (20, 20, 40)
    near_misses: bool = False
    hard: HardFilter = dataclasses.field(default_factory=HardFilter)
    seed: int = 0

    def __post_init__(self) -> None:
        for name in self.sets or [None]:
            require_choice("sets", name, SETS)
        if not self.alphabet.isalnum() or len(set(self.alphabet)) < len(self.alphabet):
            raise InputError(f"alphabet must be distinct letters or digits, not {self.alphabet!r}")
        if empty_string.SIGN in empty_string.standard(self.alphabet):
            raise InputError(f"alphabet {self.alphabet!r} has a sign of the empty string")
        require_range("the size of the alphabet", len(self.alphabet), 1, 62)
        require_range("max_operators", self.max_operators, 0, MAX_OPERATORS)
        require_range("min_operators", self.min_operators, 0, self.max_operators)
        require_range("max_length", self.max_length, 0, 500)
        require_range("min_length", self.min_length, 0, self.max_length)
        require_range("seed", self.seed, 0, 2**32 - 1)
        if not len(self.regexes) == len(self.strings) == len(SPLITS):
            raise InputError("regexes and strings each need three numbers: train, dev and test")
        for split, regexes, count in zip(SPLITS, self.regexes, self.strings, strict=True):
            require_range(f"regexes in {split}", regexes, 1, 10**6)
            require_range(f"strings in {split}", count, 2, 10**4)
            if count % 2:
                raise InputError(f"strings in {split} must be even to be balanced, not {count}")


def generate(plan: Generation, on_regex: Callable[[], object] = lambda: None) -> dict[str, Splits]:
    """Each set's splits. No language is in two splits, even of different sets."""
    levels = enumeration.shortest_regexes(plan.alphabet, plan.max_operators)
    taken: set[Language] = set()
    return {
        name: _one_set(plan, name, levels, taken, on_regex) for name in SETS if name in plan.sets
    }


def _one_set(
    plan: Generation,
    name: str,
    levels: Sequence[enumeration.Level],
    taken: set[Language],
    on_regex: Callable[[], object],
) -> Splits:
    rng = random.Random(f"{plan.seed} {name}")
    wanted = plan.hard if name == "hard" else _NO_FILTER
    lengths = range(max(plan.min_length, wanted.min_execution_states - 1), plan.max_length + 1)
    sampler = strings.Sampler(plan.alphabet, lengths, plan.near_misses, wanted.admits_string)

    def usable(size: int) -> Iterator[list[Example]]:
        misses = 0
        for language, regex in _languages(rng, size, levels):
            misses += 1
            if size >= len(levels) and misses > _MAX_MISSES:
                return
            if language and language not in taken and _admits(wanted, language):
                text = enumeration.either_way_round(rng, regex).text
                if pairs := sampler.pairs(rng, language, max(plan.strings) // 2):
                    misses = 0
                    taken.add(language)
                    on_regex()
                    yield [Example(text, s, s == pair[0]) for pair in pairs for s in pair]

    # Sizes take turns, so each gives as many regexes as the others until it has none left.
    turns = itertools.zip_longest(*map(usable, range(plan.min_operators, plan.max_operators + 1)))
    found = ((size, rows) for turn in turns for size, rows in enumerate(turn) if rows)
    chosen = sorted(itertools.islice(found, sum(plan.regexes)), key=lambda each: each[0])
    if len(chosen) < sum(plan.regexes):
        raise InputError(
            f"the {name} set needs {sum(plan.regexes):,} languages, and only {len(chosen):,} fit; "
            "ask for fewer regexes, more operators or looser filters"
        )
    return _deal([rows for _, rows in chosen], plan)


def _admits(wanted: HardFilter, language: Language) -> bool:
    try:
        language.is_star_free()  # A reader would refuse a regex whose monoid is past the limit.
    except InputError:
        return False
    return wanted.admits_language(language)


def _languages(
    rng: random.Random, size: int, levels: Sequence[enumeration.Level]
) -> Iterator[tuple[Language | None, Regex]]:
    """Languages of that size in random order. None marks a random regex that is of no use."""
    if size < len(levels):
        yield from rng.sample(list(levels[size].items()), len(levels[size]))
        return
    parts = [list(level.values()) for level in levels]
    while True:
        regex = enumeration.random_regex(rng, size, parts)
        try:
            language = Language.of(syntax.parse(regex.text))
        except InputError:
            yield None, regex
        else:
            yield None if any(language in level for level in levels) else language, regex


def _deal(groups: Sequence[list[Example]], plan: Generation) -> Splits:
    """Gives each regex to the emptiest split, so that all get their share of every size."""
    splits: Splits = {split: [] for split in SPLITS}
    counts = [0] * len(SPLITS)
    for rows in groups:
        index = min(range(len(SPLITS)), key=lambda i: (counts[i] + 0.5) / plan.regexes[i])
        counts[index] += 1
        splits[SPLITS[index]] += rows[: plan.strings[index]]
    return splits
