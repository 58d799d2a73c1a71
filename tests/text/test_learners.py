"""Both learners of the text task, on the bundled model."""

import numpy as np
import pytest

import fastflex_jax as ff
from fastflex_jax import catalog
from fastflex_jax.engine.journal import Journal
from fastflex_jax.engine.runner import Engine
from fastflex_jax.errors import StoppedError
from fastflex_jax.evaluation import adaptation
from fastflex_jax.sessions.turns import Session, Turn
from tests import helpers

OPTIONS = {"meta": {}, "ensemble": {"copies": 2, "steps": 10, "learning_rate": 1e-3}}
WORDS = ["pile", "stone", "garden", "milk", "river", "cloud", "paper", "brick", "lamp", "horse"]
# The model has never seen this sign, so only the targets can teach it.
SESSION = Session("s", tuple(Turn(word, "zorp the blick", f"{word}§") for word in WORDS))


@pytest.fixture(scope="module")
def model():
    return ff.load_model("strings")


@pytest.fixture(params=OPTIONS)
def method(request, model):
    return catalog.method_of(request.param, model, OPTIONS[request.param], "text")


@pytest.mark.slow
def test_a_stopped_run_resumes_within_a_session(method, tmp_path):
    jobs, counted = adaptation.jobs([method], [SESSION], 1), []
    expected = Engine(1).run(jobs)

    def count(turns):
        counted.append(turns)
        if sum(counted) >= 4:
            stopped.stop.set()

    stopped = Engine(1, Journal(tmp_path), on_turns=count)
    with pytest.raises(StoppedError):
        stopped.run(jobs)
    assert any(tmp_path.glob("*.safetensors"))
    assert Engine(1, Journal(tmp_path)).run(jobs) == expected


@pytest.mark.slow
def test_the_ensemble_learns_to_write_a_token_that_only_targets_show(model):
    learner = ff.make_learner("ensemble", model=model, **OPTIONS["ensemble"])
    (outcome,) = ff.run_sessions([SESSION], learner)
    assert (outcome.correct[0], outcome.correct[-1]) == (False, True)


@pytest.mark.parametrize(
    "edit", [lambda w: f"{w}§", lambda w: w[1:], lambda w: f"qz{w}", lambda w: w + w[-1]]
)
def test_an_unknown_phrase_sticks_from_its_third_use(model, edit):
    # The first two words end alike, so after them doubling cannot be told from adding an e.
    session = Session("s", tuple(Turn(word, "zorp the blick", edit(word)) for word in WORDS[1:]))
    assert all(ff.run_sessions([session], ff.make_learner(model=model))[0].correct[2:])


def test_a_model_of_version_1_warns_of_tokens_that_it_cannot_write():
    stored = ff.load_model(helpers.ROOT / "tests/compatibility/version_1_text/model")
    (warning,) = catalog.method_of("meta", stored, {}, "text").warnings(SESSION)
    assert "10 of its targets" in warning


@pytest.mark.parametrize(
    ("state", "utterance", "target"),
    [
        ("table", "add gd at the end", "tablegd"),
        ("kind", "add ness at the end", "kindness"),
        ("table", "remove the first letter", "able"),
        ("table", "double every vowel", "taablee"),
        ("naïve", "replace the last letter with é", "naïvé"),
    ],
)
def test_outputs_grow_shrink_and_copy_unknown_tokens(model, state, utterance, target):
    assert ff.make_learner(model=model).predict(state, utterance) == target


def test_adapt_sweep_and_compare_take_text(fastflex, tmp_path):
    helpers.write_session(tmp_path / "text", Session("s", SESSION.turns[:2]))
    ensemble = "--learner ensemble --copies 2 --steps 10 --learning_rate 0.001,0.003"
    fastflex("adapt --sessions text --model strings --out meta")
    fastflex(f"sweep --sessions text --model strings {ensemble} --out swept")
    assert len(fastflex("compare meta swept --out both").splitlines()) == 1 + 3 + 1
    assert "<ins>§</ins>" in (tmp_path / "meta/report.html").read_text("utf-8")
    assert "need the text task" in fastflex("adapt --sessions text --out blocks", status=2)


@pytest.mark.thorough
def test_it_follows_the_validation_speakers(model, public_data):
    test = ff.read_sessions(public_data / "strings", split="test", task="text")
    assert (len(test), sum(len(each.turns) for each in test)) == (14, 868)
    sessions = ff.read_sessions(public_data / "strings", split="validation", task="text")
    played = ff.run_sessions(sessions, ff.make_learner(model=model))
    assert np.concatenate([outcome.correct for outcome in played]).mean() > 0.7
