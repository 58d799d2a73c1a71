"""`version_1/` was stored by release 0.1.0. Every later release must open it as it is."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors
import safetensors.numpy

import fastflex_jax as ff
from fastflex_jax.play.games import GameStore
from fastflex_jax.play.host import Host
from fastflex_jax.regset.models import automaton, t5
from tests import helpers

STORED = Path(__file__).parent / "version_1"
GAME = "1" * 32
PRETRAIN = (
    "pretrain --arch bow2conv --width 4 --conv_layers 1 --train_size 64 --held_out_size 8 "
    "--steps 4 --validate_every 2 --out checkpoint"
)
ADAPT = "adapt --sessions speaker.jsonl --learner parser --out results"


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)


def embed_as_its_release_did(learner, utterance):
    """A word that was never heard gets a random embedding, which is no part of what was stored."""
    heard, _ = learner.program.codec.encode(learner.context, ff.Turn(((),), utterance, ()).request)
    table = np.array(learner._state.copies["own_words"])
    for word in (heard[text] for text in heard.keys() - learner.context.keys()):
        drawn = np.random.default_rng([0, 1, word.number - 1]).standard_normal(table[:, 0].shape)
        table[:, word.number - 1] = learner.program.params["words"][word.row] if word.row else drawn
    learner.context, learner._state.copies["own_words"] = heard, table


def behaviour(folder, name):
    """Numbers that depend on every weight of a stored model or learner, and on what it means."""
    if name in ("ensemble", "prior"):
        learner = ff.load_learner(folder / name)
        if name == "ensemble":
            embed_as_its_release_did(learner._inner, "remove myred 1st")
        ranked = learner.rank("red # cyan brown # X", "remove myred 1st", 3)
        return [len(learner.turns), *(guess.probability for guess in ranked)]
    model, tokens = ff.load_model(folder / name), np.array([[7, 8, 5, 7]])
    if name == "t5":
        logits = jax.jit(t5.T5(model.shape).apply)({"params": model.params}, tokens, tokens)
        return logits[0, -1, :4].tolist()
    weights = jax.jit(model.module.apply)({"params": model.params}, np.array([1, 7, 5, 2]))
    return automaton.log_odds(weights, np.array([[7, 7, 8], [0, 7, 0]])).tolist()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ensemble", "prior", "t5", "automaton"])
def test_models_and_learners_behave_as_they_did(name):
    expected = helpers.read_json(STORED / "behaviour.json")[name]
    np.testing.assert_allclose(behaviour(STORED, name), expected, rtol=1e-3)


def test_a_checkpoint_resumes(stored, fastflex):
    fastflex(PRETRAIN)
    history = helpers.read_json(stored / "checkpoint" / "results.json")["history"]
    kept = helpers.read_json(STORED / "checkpoint/progress/2/notes/metadata")["history"]
    assert [list(row.values()) for row in history[:1]] == kept
    assert history[1]["loss"] == pytest.approx(
        helpers.read_json(STORED / "behaviour.json")["loss"], rel=1e-4
    )


def test_results_open_and_their_journal_is_still_used(stored, fastflex, monkeypatch):
    assert "already holds this run" in fastflex(ADAPT)
    assert "results" in fastflex("compare results")
    (stored / "results" / "results.json").unlink()
    monkeypatch.setattr("fastflex_jax.learners.parser.ParserLearner.predict", None)
    fastflex(ADAPT)
    path = Path("results", "predictions.jsonl")
    assert (stored / path).read_text() == (STORED / path).read_text()


def test_a_game_opens_and_goes_on(stored):
    host = Host(GameStore(stored / "play"), "memory", 1, {})
    game = host.view(GAME)
    assert (game["learner"], game["puzzle"]) == ("prior", 2)
    rows = (STORED / "play" / "sessions" / f"{GAME}.jsonl").read_text("utf-8").splitlines()
    assert json.loads(json.dumps(game["history"])) == list(map(json.loads, rows))
    assert host.confirm(GAME, "zap", game["goal"], game["revision"])["turns"] == 3


def make_newer(path):
    path.write_text(json.dumps(helpers.read_json(path) | {"format_version": 99}))


@pytest.mark.parametrize("name", ["ensemble/model", "prior/model", "t5", "automaton"])
def test_a_newer_model_is_refused(stored, name):
    make_newer(stored / name / "config.json")
    with pytest.raises(ff.InputError, match="upgrade fastflex-jax"):
        ff.load_model(stored / name)


@pytest.mark.parametrize(
    ("file", "line"),
    [
        ("results/results.json", "compare results"),
        ("results/run.json", ADAPT),
        ("checkpoint/progress/2/notes/metadata", PRETRAIN),
    ],
)
def test_newer_runs_are_refused(stored, fastflex, file, line):
    make_newer(stored / file)
    assert "upgrade fastflex-jax" in fastflex(line, status=2)


def test_newer_games_and_learners_are_refused(stored):
    make_newer(stored / "play" / "games" / f"{GAME}.json")
    with pytest.raises(ff.InputError, match="upgrade fastflex-jax"):
        GameStore(stored / "play").load(GAME)
    entry = {"entry": json.dumps({"format_version": 99})}
    safetensors.numpy.save_file({}, stored / "prior" / "learner.safetensors", entry)
    with pytest.raises(ff.InputError, match="upgrade fastflex-jax"):
        ff.load_learner(stored / "prior")
