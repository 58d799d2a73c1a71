"""Describing edits, and proposing them again. No network is involved."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastflex_jax.domains.text import alignment, token_edits
from fastflex_jax.domains.text.edit_history import History
from fastflex_jax.learners.in_context import proposals

STATES = st.lists(st.sampled_from([*"aab12|||#_", "-3"]), max_size=14).map(tuple)


def parse(text):
    return alignment.parse(tuple(text.split()))


def taught(*pairs, words=("go",)):
    history = History()
    for before, after in pairs:
        history = history.learned(words, parse(before), parse(after))
    return history


def first_proposal(history, state, words=("go",)):
    return " ".join(proposals.propose(history, words, parse(state)).proposals[0].result.tokens)


@given(STATES, STATES)
def test_every_description_of_a_turn_gives_its_target(before, after):
    state, changes = alignment.align(alignment.parse(before), alignment.parse(after))
    assert state.changed(changes) == after
    described = token_edits.describe(alignment.parse(before), alignment.parse(after))
    assert described
    assert all(token_edits.explains(edit, alignment.parse(before), after) for edit in described)


@given(STATES, STATES)
def test_descriptions_do_not_depend_on_what_is_cached(before, after):
    pair = [alignment.parse(each) for each in (before, after)]
    first = token_edits.describe(*pair)
    token_edits.describe.cache_clear()
    assert token_edits.describe(*(each._replace() for each in pair)) == first


@given(st.lists(st.tuples(st.sampled_from("xy"), STATES, STATES), max_size=6))
def test_proposals_are_distinct_and_have_every_feature(turns):
    history = History()
    for word, before, after in turns:
        offered = proposals.propose(history, (word,), alignment.parse(before)).proposals
        assert len({each.result.tokens for each in offered}) == len(offered) <= proposals.PROPOSALS
        assert all(len(each.features) == proposals.FEATURES for each in offered)
        history = history.learned((word,), alignment.parse(before), alignment.parse(after))
        assert history.replayed((word,), alignment.parse(before)) == after


@pytest.mark.parametrize(
    ("uses", "state", "expected"),
    [
        ([("a b | c", "a | c b")], "d | e | f", "| e | f d"),
        ([("a b c", "c b a")], "p q r s", "s q r p"),
        ([("a | b a | c", "| b | c"), ("c | a", "c |")], "b | b | a | c a", "b | b | | c"),
        ([("n 7", "n 9"), ("n 20", "n 22")], "n -1", "n 1"),
        ([("a , b", "a , b , z")], "c", "c , z"),
        (
            [("p off | q on", "p on | q on"), ("p on | q off", "p on | q on")],
            "p off | q off",
            "p on | q on",
        ),
        ([("on", "off"), ("off", "on"), ("on", "off")], "off", "on"),
        ([("a _ b", "a x b"), ("_ _ c", "_ x c")], "_ _ _", "_ x _"),
        ([("🍎 🍐", "🍐"), ("🍌 🍎 🍇", "🍎 🍇")], "🍇 🍇 🍐", "🍇 🍐"),
    ],
    ids=["move", "swap", "by token", "add", "grow", "two parts", "toggle", "slots", "emoji"],
)
def test_an_edit_is_repeated_on_a_new_state(uses, state, expected):
    assert first_proposal(taught(*uses), state) == expected


def test_one_slip_is_forgiven_and_a_new_meaning_is_followed():
    old = [(f"{a} | {b}", f"| {b}") for a, b in ("ab", "cd", "ef", "gh", "ij")]
    new = [("k | l", "k | l z"), ("m | n", "m | n z")]
    assert first_proposal(taught(*old, new[0]), "p | q") == "| q"
    assert first_proposal(taught(*old, *new), "p | q") == "p | q z"
    assert taught(*old, new[0]).replayed(("go",), parse("p | q")) == ("p", "|", "q", "z")


def test_an_utterance_is_kept_long_after_it_left_the_window():
    history, rng = taught(("a | b", "a | b z")), random.Random(0)
    for number in range(300):
        history = history.learned((f"word{number}",), parse("a b"), parse(rng.choice("ab")))
    assert len(history.turns) == 128
    assert first_proposal(history, "c | d") == "c | d z"
