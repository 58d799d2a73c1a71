"""What researchers can do with a model that learns in context, for either task."""

import dataclasses
import itertools

import jax
import numpy as np
import pytest

import fastflex_jax as ff
from fastflex_jax.learners.in_context.network import TURN
from fastflex_jax.models import folders
from tests import helpers

SIMULATORS = {"meta": "blocks", "general": "general"}


def session_for(name, turns=12):
    """Its later turns repeat the utterances of earlier ones, so proposals take part."""
    first = next(ff.simulate(SIMULATORS[name], 3, turns // 2)).turns
    return ff.Session("s", first * 2)


def with_window(model, window):
    if hasattr(model, "sizes"):
        return dataclasses.replace(model, sizes=dataclasses.replace(model.sizes, window=window))
    return dataclasses.replace(model, window=window)


@pytest.mark.slow
@pytest.mark.parametrize("name", [helpers.thorough("meta"), "general"])
def test_one_pass_a_rollout_and_a_live_learner_agree_past_the_window(name):
    model, session = with_window(ff.load_model(name), 5), session_for(name)
    inputs, answers = model.encode(session)
    losses = model.session_loss(model.params, inputs, answers)
    trace = ff.rollout(model.algorithm(), model.params, jax.random.key(0), inputs, answers)
    np.testing.assert_allclose(trace.loss, losses, atol=1e-3)
    learner, live = ff.make_learner(model=model), []
    for turn in session.turns:
        live.append(dict(learner.rank(*turn.request, 100)).get(turn.target, 0))
        learner.learn(*turn)
    # A search can miss an unlikely answer, and can reach one state by two labellings.
    likely = np.exp(-losses) > 0.3
    assert likely[6:].sum() > 3
    np.testing.assert_allclose(np.array(live)[likely], np.exp(-losses)[likely], atol=0.03)


@pytest.mark.slow
def test_sessions_that_are_joined_end_to_end_do_not_see_each_other():
    model, session = ff.load_model("meta"), session_for("meta", 6)
    inputs, answers = jax.tree.map(lambda field: np.concatenate([field] * 2), model.encode(session))
    joined, whole = (
        model.session_loss(model.params, {**inputs, TURN: numbers}, answers)
        for numbers in (np.arange(12) % 6, np.arange(12))
    )
    np.testing.assert_allclose(joined, np.tile(whole[:6], 2), atol=1e-3)
    assert abs(whole[6:] - whole[:6]).max() > 0.1


@pytest.mark.parametrize("name", ["meta", "general", "strings"])
def test_every_layer_has_a_name(name):
    paths = folders.flat(ff.load_model(name).params)
    assert "reader/cell_associations/pair/kernel" in paths
    assert [path for path in paths if path != path.lower()] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["meta", "general", "strings", "seq2conv", "prior", "automaton", "byt5-tiny"]
)
def test_every_kind_of_model_takes_new_weights(name, tmp_path):
    model = ff.load_model(name)
    halved = jax.tree.map(lambda weight: weight / 2, model.params)
    model.with_params(halved).save(tmp_path)
    assert jax.tree.all(jax.tree.map(np.array_equal, ff.load_model(tmp_path).params, halved))
    first, *_ = flat = folders.flat(model.params)
    for weights, message in [
        ({path: flat[path] for path in flat if path != first}, f"{first} is absent"),
        (flat | {first: np.zeros((1, 2, 3))}, "of shape"),
        (flat | {first: flat[first] * np.nan}, "not finite"),
        ([], "must be a dict"),
    ]:
        with pytest.raises(ff.InputError, match=message):
            model.with_params(weights)


@pytest.mark.parametrize("name", ["blocks", "strings", "general"])
def test_simulators_are_seeded_and_give_valid_sessions(name):
    first, again, other = (list(itertools.islice(ff.simulate(name, s, 7), 40)) for s in (0, 0, 1))
    assert first == again != other
    assert len({session.name for session in first}) == 40
    assert {len(session.turns) for session in first} == {7}
    learner = ff.make_learner("memory", task="blocks" if name == "blocks" else "text")
    assert [each.session for each in ff.run_sessions(first, learner)] == first


def test_replacing_words_is_consistent_reads_no_target_and_keeps_values():
    turns = ff.Turn("cat", "Add gd to the end", "catgd"), ff.Turn("cat", "add 'x' to it", "catx")
    session = ff.Session("s", turns)
    first, second = (turn.utterance.split() for turn in ff.replace_words(session).turns)
    assert (first[1], second[1]) == ("gd", "'x'")
    assert (first[0], first[2]) == (second[0], second[2])
    assert {"add", "to", "the", "end", "it"}.isdisjoint([*first, *second])
    blind = ff.Session("s", tuple(turn._replace(target="") for turn in turns))
    assert ff.replace_words(blind).turns[0].utterance.split() == first
    assert ff.replace_words(session, seed=1).turns[0].utterance.split()[0] != first[0]
    heating = ff.Session("s", (ff.Turn("hall 3", "hall to -71", "hall -71"),))
    *words, number = ff.replace_words(heating).turns[0].utterance.split()
    assert (number, {"hall", "to"} & set(words)) == ("-71", set())
