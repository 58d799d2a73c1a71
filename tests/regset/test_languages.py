import itertools
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastflex_jax.errors import InputError
from fastflex_jax.regset import attributes, enumeration, languages, readers, syntax
from fastflex_jax.regset.examples import SPLITS, Example
from fastflex_jax.regset.generation import HardFilter
from fastflex_jax.regset.languages import Language

regexes = st.recursive(
    st.sampled_from("ab"),
    lambda parts: st.one_of(
        st.builds("({})*".format, parts),
        st.builds("({}|{})".format, parts, parts),
        st.builds("{}{}".format, parts, parts),
    ),
    max_leaves=6,
)


def strings(lengths):
    return ["".join(word) for n in lengths for word in itertools.product("ab", repeat=n)]


def language(text):
    return Language.of(syntax.parse(text))


@given(regexes)
def test_matching_agrees_with_python(text):
    ours, pattern = language(text), re.compile(text)
    for string in [*strings(range(6)), "c", "ac"]:
        assert ours.accepts(string) == bool(pattern.fullmatch(string)), string
    assert language(syntax.parse(text).text) == ours


@settings(max_examples=15)
@given(regexes)
def test_language_size_agrees_with_brute_force(text):
    ours = language(text)
    assert ours.size() == sum(map(ours.accepts, strings(range(1, 15))))


@settings(max_examples=40)
@given(regexes)
def test_the_dfa_is_minimal(text):
    ours = language(text)
    futures = {
        tuple(
            list(itertools.accumulate(s, ours.move, initial=state))[-1] in ours.accepting
            for s in strings(range(7))
        )
        for state in range(len(ours.moves))
    }
    assert len(futures) == len(ours.moves)


@pytest.mark.parametrize(
    ("text", "star_free"),
    [("(ab)*", True), ("(a|b)*a", True), ("(aa)*", False), ("(aa|a)*", True), ("(b|ab*a)*", False)],
)
def test_star_freeness_is_of_the_language_and_not_its_spelling(text, star_free):
    assert language(text).is_star_free() == star_free


def test_attributes_by_hand():
    seen = attributes.sub_expressions_of(["ab", "b*"])
    assert attributes.describe(Example("(ab)*", "abb", False), seen) == {
        "star_free": True,
        "language_size": 7,
        "operators": 2,
        "execution_states": 3,
        "unseen_sub_expressions": 1,
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "column 1: expected a letter"),
        ("a(b|a", "column 2: this bracket is never closed"),
        ("ab)", "column 3: this bracket closes nothing"),
        ("a||b", "column 3"),
        ("a+", "column 2: '+' is not supported"),
        ("a" * 201, "over the limit of 200"),
        ("(" * 31 + "a" + ")" * 31, "limit of 30 levels"),
        ("(a|b)*a" + "(a|b)" * 30, "its DFA is over the limit"),
    ],
)
def test_bad_and_huge_regexes_are_refused(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        attributes.of_regex(text)


def test_a_huge_monoid_is_refused(monkeypatch):
    monkeypatch.setattr(languages, "MAX_MONOID_SIZE", 10)
    with pytest.raises(InputError, match="monoid is over the limit"):
        language("(a|b)*a(a|b)(a|b)(a|b)").is_star_free()


def test_a_regex_that_makes_python_backtrack_is_matched_in_one_pass():
    assert not language("((a*)*)*b").accepts("a" * 100_000)


@pytest.mark.slow
def test_enumeration_finds_the_published_languages(public_data):
    published = json.loads((public_data / "regset" / "is_starfree.json").read_text())
    levels = enumeration.shortest_regexes("ab", 4)
    assert list(map(len, levels)) == [2, 7, 33, 172, 968]
    ours = {
        each: (size, each.is_star_free()) for size, level in enumerate(levels) for each in level
    }
    trees = ((syntax.parse(text), flag) for text, flag in published.items())
    assert ours == {Language.of(r): (r.operators, flag) for r, flag in trees if r.operators <= 4}


@pytest.mark.slow
def test_every_published_hard_row_passes_our_filter(public_data):
    wanted = HardFilter()
    rows = [
        row
        for split in SPLITS
        for row in readers.read_examples(public_data / "regset" / "hard" / f"{split}.jsonl")
    ]
    found = {regex: attributes.of_regex(regex).language for regex in {row.regex for row in rows}}
    assert len(found) == 1600
    assert all(map(wanted.admits_language, found.values()))
    assert all(wanted.admits_string(found[row.regex], row.string) for row in rows)
    assert not any(map(readers.contradicts, rows))
