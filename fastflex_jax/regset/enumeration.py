"""One shortest regex for each language.

>>> [len(level) for level in shortest_regexes("ab", 3)]
[2, 7, 33, 172]
"""

import functools
import itertools
import random
from collections.abc import Iterator, Mapping, Sequence

from fastflex_jax.regset import syntax
from fastflex_jax.regset.languages import Language
from fastflex_jax.regset.syntax import Kind, Regex

# Enough for 6 operators on two letters, 4 on three, and 3 on four to six.
MAX_CANDIDATES = 100_000

Level = Mapping[Language, Regex]


@functools.cache
def shortest_regexes(alphabet: str, max_operators: int) -> tuple[Level, ...]:
    """The languages that need exactly 0, 1, 2... operators, each with one such regex.

    It ends before `max_operators` if the next level has over `MAX_CANDIDATES` regexes to try.
    """
    if max_operators == 0:
        return ({Language.of(regex): regex for regex in map(syntax.letter, alphabet)},)
    levels = shortest_regexes(alphabet, max_operators - 1)
    pairs = sum(len(left) * len(right) for left, right in zip(levels, levels[::-1], strict=True))
    if len(levels) < max_operators or len(levels[-1]) + 1.5 * pairs > MAX_CANDIDATES:
        return levels
    found: dict[Language, Regex] = {}
    for regex in _candidates(levels):
        language = Language.of(regex)
        if not any(language in level for level in levels):
            found[language] = min(found.get(language, regex), regex, key=lambda r: len(r.text))
    return (*levels, found)


def random_regex(rng: random.Random, operators: int, levels: Sequence[Sequence[Regex]]) -> Regex:
    """A regex of that size. Its parts come from `levels` where they are small enough."""
    if operators < len(levels) and levels[operators]:
        return rng.choice(levels[operators])
    kind = rng.choices([Kind.STAR, Kind.UNION, Kind.CONCATENATION], [1, 1, 2])[0]
    if kind == Kind.STAR:
        return syntax.star(random_regex(rng, operators - 1, levels))
    left = rng.randrange(operators)
    sizes = (left, operators - 1 - left)
    return syntax.join(kind, *(random_regex(rng, size, levels) for size in sizes))


def either_way_round(rng: random.Random, regex: Regex) -> Regex:
    """Shuffles each union, since enumeration writes them all in one order."""
    parts = [either_way_round(rng, part) for part in regex.parts]
    if regex.kind == Kind.UNION:
        rng.shuffle(parts)
    if regex.kind == Kind.STAR:
        return syntax.star(*parts)
    return syntax.join(regex.kind, *parts) if parts else regex


def _candidates(levels: Sequence[Level]) -> Iterator[Regex]:
    """Every regex with one more operator whose parts are shortest, as a shortest one's can be."""
    yield from map(syntax.star, levels[-1].values())
    for lefts, rights in zip(levels, levels[::-1], strict=True):
        for left, right in itertools.product(lefts.values(), rights.values()):
            yield syntax.join(Kind.CONCATENATION, left, right)
            if left.text < right.text:
                yield syntax.join(Kind.UNION, left, right)
