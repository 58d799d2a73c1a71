"""What might make an instruction hard, computed for any regex.

>>> describe(Example("(a|bba)*", "abb", False), seen=sub_expressions_of(["a|bb"]))
... # doctest: +NORMALIZE_WHITESPACE
{'star_free': True, 'language_size': 404, 'operators': 4, 'execution_states': 3,
 'unseen_sub_expressions': 4}
"""

import functools
from collections.abc import Iterable, Set
from typing import Any, NamedTuple

from fastflex_jax.errors import InputError
from fastflex_jax.regset import syntax
from fastflex_jax.regset.examples import Example
from fastflex_jax.regset.languages import Language
from fastflex_jax.system import phases


class Attributes(NamedTuple):
    language: Language
    star_free: bool
    language_size: int
    operators: int
    sub_expressions: frozenset[str]


# Shuffled rows come back to a regex only after all the others, so the caches must hold them all.
@functools.lru_cache(maxsize=2**20)
def language_of(text: str) -> Language:
    """Raises `InputError` if the regex is malformed or past a limit."""
    regex = syntax.parse(text)
    try:
        language = Language.of(regex)
        _is_star_free(language)
    except InputError as error:
        raise InputError(f"regex {text!r}: {error}") from None
    return language


_is_star_free = functools.lru_cache(maxsize=2**20)(Language.is_star_free)


@functools.lru_cache(maxsize=2**17)
def of_regex(text: str) -> Attributes:
    language, regex = language_of(text), syntax.parse(text)
    parts = frozenset(syntax.sub_expressions(regex))
    return Attributes(language, _is_star_free(language), language.size(), regex.operators, parts)


def sub_expressions_of(regexes: Iterable[str]) -> frozenset[str]:
    trees = map(syntax.parse, phases.track(set(regexes), "listing sub-expressions"))
    return frozenset(text for tree in trees for text in syntax.sub_expressions(tree))


def describe(example: Example, seen: Set[str] | None = None) -> dict[str, Any]:
    """A row's attributes. `seen` holds the sub-expressions of a training set.

    The regex counts as one of its own sub-expressions.
    """
    found = of_regex(example.regex)
    unseen = {} if seen is None else {"unseen_sub_expressions": len(found.sub_expressions - seen)}
    return {
        "star_free": found.star_free,
        "language_size": found.language_size,
        "operators": found.operators,
        "execution_states": found.language.execution_states(example.string),
        **unseen,
    }
