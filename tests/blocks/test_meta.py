"""The bundled meta-learner."""

import dataclasses
import itertools
import random

import jax
import numpy as np
import pytest

import fastflex_jax as ff
from fastflex_jax.engine.codecs import Template
from fastflex_jax.engine.runner import Engine
from fastflex_jax.models.meta import Turns
from fastflex_jax.models.meta_model import Network, label_loss
from fastflex_jax.sessions import adaptation
from fastflex_jax.tasks.blocks import pile_edits
from fastflex_jax.tasks.blocks.learners import in_context
from fastflex_jax.tasks.blocks.methods import MetaMethod
from fastflex_jax.tasks.blocks.simulation import wide

MODEL = ff.load_model("meta")
SESSION = next(wide.sessions("a test", 12))


def guesses(turns):
    return ff.run_sessions([ff.Session("", tuple(turns))], ff.make_learner("meta"))[0].guesses


@pytest.mark.slow
def test_no_prediction_depends_on_its_target_or_on_later_turns():
    turns, original = SESSION.turns, guesses(SESSION.turns)
    for t in (0, 4, 10):
        lie = turns[t]._replace(target=tuple((*pile, 3) for pile in turns[t].state))
        altered = guesses([*turns[:t], lie, *turns[t + 1 :]])
        assert altered[: t + 1] == original[: t + 1] == guesses(turns[: t + 1])
        assert altered[t + 1] != original[t + 1]


@pytest.mark.slow
def test_training_in_one_pass_and_playing_turn_by_turn_agree_past_the_window():
    model = dataclasses.replace(MODEL, sizes=dataclasses.replace(MODEL.sizes, window=5))
    program, network = in_context.program_of(model), Network(model.sizes)
    _, turns = program.encode([(turn.request, turn.target) for turn in SESSION.turns])
    inputs, answers = Template.tightest(turns, program.shapes).stack(turns)

    @jax.jit
    def both(params):
        cells = network.read_session(params, Turns(**inputs, **answers)).cells
        losses = label_loss(network.logits(params, cells, answers["labels"]), answers["labels"])
        return losses, ff.rollout(program.algorithm, params, jax.random.key(0), inputs, answers)

    losses, trace = both(model.params)
    np.testing.assert_allclose(trace.loss, losses, atol=1e-3)
    found = (trace.predict_info == answers["labels"][:, None]).all(-1)
    assert found.sum() > 6
    np.testing.assert_allclose(trace.probabilities[found], np.exp(-losses)[found.any(1)], atol=1e-4)


@pytest.mark.slow
def test_wide_batches_predict_what_a_live_learner_does():
    method, sessions = MetaMethod(MODEL), [SESSION, ff.Session("", SESSION.turns[:3])]
    narrow, batched = (adaptation.adapt(method, sessions, Engine(width)) for width in (1, 2))
    assert [each.predictions for each in batched] == [each.predictions for each in narrow]


def test_a_change_that_no_simulated_speaker_makes_is_learned_for_other_board_sizes():
    """Simulated changes have at most three parts, and this has four."""
    rng, learner = random.Random(0), ff.make_learner("meta")

    def turn(piles):
        state = [rng.choices(range(4), k=rng.randint(1, 2)) for _ in range(piles)]
        target = [[*state[0], 2], [*state[1], 0], *state[2:-2], [*state[-2], 3], state[-1][:-1]]
        return state, "do the shuffle", tuple(map(tuple, target))

    for earlier in SESSION.turns:
        learner.learn(*earlier)
    for piles in (7, 5, 7, 6):
        learner.learn(*turn(piles))
    for state, utterance, target in map(turn, (4, 5, 6, 7, 8)):
        assert target in dict(learner.rank(state, utterance, 3))


@pytest.mark.slow
def test_a_larger_board_changes_nothing_that_was_learned():
    learner, turn = ff.make_learner("meta"), SESSION.turns[-1]
    for earlier in SESSION.turns[:-1]:
        learner.learn(*earlier)
    before = learner.rank(*turn.request)
    assert len(learner.predict([[1]] * 11, "word " * 30)) == 11
    assert learner.rank(*turn.request) == before


def test_the_simulator_is_seeded_and_has_each_wider_kind_of_turn():
    sessions = list(itertools.islice(wide.sessions(0, 40), 150))
    assert sessions[:3] == list(itertools.islice(wide.sessions(0, 40), 3))
    kinds = {
        frozenset(pile_edits.labels_of(turn.state, turn.target).tolist()) - {1}
        for session in sessions
        for turn in session.turns
    }
    nothing, red_and_remove, two_colours = frozenset(), frozenset({4, 6}), frozenset({2, 5})
    assert {nothing, red_and_remove, two_colours} <= kinds


def test_the_all_words_recovery_session(public_data):
    sessions = ff.read_sessions(public_data / "blocks" / "word-recovery" / "all.txt")
    assert ff.run_sessions(sessions, ff.make_learner("meta"))[0].accuracy >= 0.9


def test_it_reads_the_last_word_of_the_longest_utterance():
    learner, filler, state = ff.make_learner("meta"), "please " * 254, ((2,), (0,), (2,), (1,))
    first, second = (learner.rank(state, f"{filler}remove {colour}") for colour in ("red", "cyan"))
    assert first != second
