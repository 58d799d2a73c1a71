import collections
import dataclasses
import re

import pytest
from rapidfuzz.distance import Levenshtein

from fastflex_jax.errors import InputError
from fastflex_jax.regset import attributes
from fastflex_jax.regset.generation import Generation, HardFilter, generate
from tests.regset.test_languages import strings

PLAN = Generation(
    max_operators=5, regexes=(24, 8, 8), strings=(6, 4, 8), hard=HardFilter(False, 7, 3)
)


@pytest.fixture(scope="module")
def sets():
    return generate(PLAN)


def test_labels_are_right_and_balanced_for_each_regex(sets):
    for rows in (rows for splits in sets.values() for rows in splits.values()):
        assert all(bool(re.fullmatch(regex, string)) == answer for regex, string, answer in rows)
        assert len(set(rows)) == len(rows)
        true, false = (collections.Counter(r.regex for r in rows if r.answer == a) for a in (1, 0))
        assert true == false


def test_no_language_is_in_two_splits(sets):
    found = [
        {attributes.of_regex(row.regex).language for row in rows}
        for splits in sets.values()
        for rows in splits.values()
    ]
    assert list(map(len, found)) == [24, 8, 8] * 2
    assert len(set().union(*found)) == 80


def test_hard_rows_pass_the_filters_that_were_asked_for(sets):
    for row in (row for rows in sets["hard"].values() for row in rows):
        found = attributes.describe(row)
        assert not found["star_free"]
        assert found["language_size"] >= 7
        assert found["execution_states"] >= 3


def test_sizes_and_lengths_are_even_as_far_as_there_are_enough(sets):
    rows = [row for split in sets["explore"].values() for row in split]
    sizes = collections.Counter(attributes.of_regex(r).operators for r in {r.regex for r in rows})
    assert sizes[0] == 2
    assert max(sizes[n] for n in (2, 3, 4, 5)) - min(sizes[n] for n in (2, 3, 4, 5)) <= 1
    lengths = collections.Counter(
        len(row.string) for row in sets["explore"]["train"] if not row.answer
    )
    assert set(lengths) <= set(range(1, 15))
    assert len(lengths) >= 12


def test_the_seed_decides_everything(sets):
    assert generate(PLAN) == sets
    assert generate(dataclasses.replace(PLAN, seed=1)) != sets


def test_near_misses_are_one_edit_from_a_match():
    plan = dataclasses.replace(PLAN, sets=("explore",), max_length=5, near_misses=True)
    words = strings(range(7))
    for regex, string, answer in generate(plan)["explore"]["test"]:
        nearest = min(Levenshtein.distance(string, w) for w in words if re.fullmatch(regex, w))
        assert nearest == (not answer)


def test_other_alphabets_and_sizes_beyond_enumeration(monkeypatch):
    monkeypatch.setattr("fastflex_jax.regset.enumeration.MAX_CANDIDATES", 200)
    plan = Generation(("explore",), "xyz", 9, 10, 20, 30, (4, 2, 2), (4, 4, 4))
    for regex, string, answer in generate(plan)["explore"]["train"]:
        assert attributes.of_regex(regex).operators in (9, 10)
        assert 20 <= len(string) <= 30
        assert set(string) <= set("xyz")
        assert attributes.of_regex(regex).language.accepts(string) == answer


def test_asking_for_too_many_languages_says_how_many_fit():
    with pytest.raises(InputError, match="needs 1,700 languages, and only 9 fit"):
        generate(Generation(("explore",), max_operators=1))
