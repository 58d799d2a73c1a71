import itertools
import runpy

import pytest

import fastflex_jax as ff
from fastflex_jax.domains.text.alignment import parse
from fastflex_jax.domains.text.edit_history import History
from fastflex_jax.learners.in_context import composition
from fastflex_jax.learners.in_context.proposals import propose
from tests import helpers

GRAMMARS = runpy.run_path(str(helpers.ROOT / "examples" / "grammars.py"))


def taught(*turns):
    history = History()
    for state, utterance, target in turns:
        words = tuple(utterance.split())
        history = history.learned(words, parse(tuple(state)), parse(tuple(target)))
    return history


def proposed(history, state, utterance):
    found = propose(history, tuple(utterance.split()), parse(tuple(state))).proposals
    return ["".join(each.result.tokens) for each in found]


PARTS = [("", "hop", "h"), ("", "jog", "j"), ("", "nap", "n")]
RULES = [("", "hop twice", "hh"), ("", "hop after jog", "jh")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shown", "expected"), [("jjh", "hhn"), ("jhjh", "hnhn")], ids=["inside", "outside"]
)
def test_one_turn_shows_which_rule_goes_inside_the_other(shown, expected):
    history = taught(*PARTS, *RULES, ("", "hop after jog twice", shown))
    assert proposed(history, "", "nap after hop twice")[0] == expected


def test_the_order_of_the_lessons_does_not_matter():
    turns = [*PARTS, *RULES, ("", "hop after jog twice", "jjh")]
    assert proposed(taught(*reversed(turns)), "", "nap twice after jog")[0] == "jnn"


def test_edits_compose_on_a_new_state():
    history = taught(
        ("ab|c", "pop", "a|c"),
        ("a|c", "push", "a|cx"),
        ("abc|d", "pop and again", "a|d"),
    )
    assert proposed(history, "q|rs", "push and again")[0] == "q|rsxx"


def test_a_turn_that_does_one_known_edit_shows_no_rule():
    history = taught(*PARTS, ("", "hop please", "h"))
    assert "jj" not in proposed(history, "", "jog please")


def test_the_work_on_a_repeated_word_is_bounded(monkeypatch):
    applied, apply = [], composition.apply
    monkeypatch.setattr(composition, "apply", lambda *a: applied.append(0) or apply(*a))
    history = taught(*(("", "hop " * n, "h" * n) for n in (1, 2, 3, 4, 5, 9, 12)))
    assert proposed(history, "", "hop " * 16)
    assert 0 < len(applied) <= 2 * composition._MOST_WORK


def test_no_simulated_grammar_is_the_one_held_out():
    speakers = list(itertools.islice(GRAMMARS["speakers"](0), 20))
    assert {len(each.turns) for each in speakers} == {24}
    rng = GRAMMARS["random"].Random(0)
    drawn = {frozenset(GRAMMARS["random_orders"](rng)) for _ in range(60_000)}
    assert GRAMMARS["HELD_OUT"] not in drawn
    assert {(0, 0), (0, 1, 0), (1, 0)} in drawn


@pytest.mark.slow
def test_the_general_model_weighs_a_composed_reading():
    learner = ff.make_learner(task="text", tokens="characters")
    for turn in [*PARTS, *RULES, ("", "jog twice", "jj"), ("", "nap after hop", "hn")]:
        learner.learn(*turn)
    assert learner.predict("", "jog after nap") == "nj"
