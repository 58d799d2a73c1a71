import dataclasses
import itertools
import random
import subprocess
import sys

import jax
import numpy as np
import pytest

import fastflex_jax as ff
from fastflex_jax import bundled
from fastflex_jax.domains.blocks import codes, grammar
from fastflex_jax.domains.blocks import corruption as paper_speakers
from fastflex_jax.domains.blocks.readers.states import parse_state
from fastflex_jax.domains.blocks.simulation import moves, speakers
from fastflex_jax.engine.runner import Engine
from fastflex_jax.evaluation import adaptation
from fastflex_jax.learners import parser
from fastflex_jax.learners.prior import candidates, refit
from fastflex_jax.learners.prior.learner import Parts, PriorLearner
from fastflex_jax.learners.prior.lexicon import Lexicon
from fastflex_jax.learners.prior.method import PriorMethod
from fastflex_jax.sessions.turns import Request, Session

STATES = [moves.any_state(random.Random(seed), 10) for seed in range(40)]
STATE = ((2,), (0,), (1,), (2,), (3,))


@pytest.fixture(scope="module")
def session():
    return next(s for s in speakers.sessions("test", 30) if s.name == "english")


def guesses(*sessions):
    return [outcome.guesses for outcome in ff.run_sessions(sessions, ff.make_learner("prior"))]


def simulated_results(state):
    pairs = itertools.product(range(len(codes.VERBS)), codes.SELECTORS)
    return {moves.carry_out(*code, state).decode(state) for code in pairs} - {state}


@pytest.mark.slow
def test_the_learner_has_no_hand_written_executor():
    code = (
        "import sys; from fastflex_jax.learners.prior import learner; "
        "print([m for m in sys.modules if 'blocks.' in m and "
        "{'simulation', 'parser', 'grammar'} & set(m.split('.'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_candidates_come_from_the_executor_network():
    model = bundled.prior_model()
    blank = jax.tree.map(np.zeros_like, model.params["executor"])
    broken = PriorLearner(dataclasses.replace(model, params={**model.params, "executor": blank}))
    assert broken.rank(Request(STATE, "remove red")) == [(STATE, 1.0)]


def test_the_codes_cover_the_games_actions_and_the_papers():
    for state in STATES:
        wanted = {parser.execute(action, state) for action in parser.ACTIONS}
        wanted |= {instruction.apply(state) for instruction in grammar.INSTRUCTIONS}
        assert wanted - {state} <= simulated_results(state)


def test_the_bundled_executor_is_exact():
    learner = ff.make_learner("prior")
    for state in STATES:
        ranked = learner.rank(state, "x", 1000)
        assert sorted(guess.state for guess in ranked) == sorted(simulated_results(state))
        chances = [guess.probability for guess in ranked]
        assert chances == sorted(chances, reverse=True)
        assert sum(chances) == pytest.approx(1)


@pytest.mark.parametrize(
    ("utterance", "target"),
    [
        ("Remove the red blocks.", "X # cyan # brown # X # orange"),
        ("put a brown block on the blue one", "red # cyan brown # brown # red # orange"),
        ("delete all but the leftmost", "red # X # X # X # X"),
        ("add oragne to 3", "red # cyan # brown orange # red # orange"),
    ],
)
def test_it_knows_some_english_before_any_turn(utterance, target):
    assert ff.make_learner("prior").predict(STATE, utterance) == parse_state(target)


@pytest.mark.slow
def test_it_learns_a_speaker_whose_words_are_all_new():
    (outcome,) = ff.run_sessions([paper_speakers.corrupted_speaker(grammar.WORDS)])
    assert outcome.top_5_accuracy > outcome.accuracy > 0.75


def test_names_and_live_ranks_reach_no_learner(session):
    labelled = Session("other", session.turns, live_ranks=(0,) * len(session.turns))
    assert guesses(labelled) == guesses(session)


def test_which_random_words_are_used_makes_no_difference(session):
    first, second = (ff.replace_words(session, seed) for seed in (0, 1))
    assert first.turns[0].utterance != second.turns[0].utterance
    assert guesses(first) == guesses(second)


def test_it_learns_a_change_that_no_code_makes():
    learner, target = ff.make_learner("prior"), ((), (), (1,), (2,), ())
    assert target not in dict(learner.rank(STATE, "zig", 1000))
    learner.learn(STATE, "zig", target)
    assert learner.predict(STATE, "zig") == target


def test_any_state_and_any_turn_is_accepted():
    learner, wide = ff.make_learner("prior"), [[0, 1]] * 32
    learner.learn(STATE, "nothing", STATE)
    learner.learn(STATE, "recolour", [[3]] * 5)
    learner.learn(wide, "語 " * 200, [[0]] * 32)
    assert learner.predict(wide, "remove all brown") == ((0,),) * 32
    assert learner.predict([[]], "add red") == ((2,),)


def test_a_words_meaning_is_what_its_turns_share():
    lexicon = Lexicon()
    for state in STATES:
        options = candidates.candidates_of(bundled.prior_model(), state)
        for verb, word in ((0, "zap"), (3, "rot"), (1, "blau")):
            if any(
                (
                    change := moves.carry_out(verb, codes.Selector("occupied", "rightmost"), state)
                ).mask
            ):
                lexicon.learn([word, "da"], options.concepts()[options.place(change)])
    best = dict(zip(lexicon.rows, lexicon.beliefs.meanings.argmax(1), strict=True))
    assert [candidates.CONCEPTS[best[word]] for word in ("zap", "rot", "da")] == [
        "remove",
        "add red",
        "anything",
    ]


def test_the_correction_reaches_the_optimum_and_forgets_old_turns(session, monkeypatch):
    def chances(iterations):
        monkeypatch.setattr(refit, "_ITERATIONS", iterations)
        method = PriorMethod(
            bundled.prior_model(),
            Parts(history=False, reader=False, correction=refit.Variances(0.1, 0.3, 0.3)),
        )
        return [
            ranked[0].probability
            for ranked in adaptation.adapt(method, [session], Engine())[0].guesses
        ]

    usual = chances(refit._ITERATIONS)
    assert usual[-1] > 5 * usual[0]
    np.testing.assert_allclose(usual, chances(60), atol=0.1)
    monkeypatch.setattr(refit, "REMEMBERED_TURNS", 3)
    forgetful = chances(6)
    assert forgetful[:4] == usual[:4]
    assert forgetful[4:] != usual[4:]
