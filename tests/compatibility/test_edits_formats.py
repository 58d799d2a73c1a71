"""`version_3/` has edits learners, their two kinds of model, and a game, as 0.4.0 stores them."""

import json
import shutil
from pathlib import Path

import pytest

import fastflex_jax as ff
from fastflex_jax.domains.json.states import JSON
from fastflex_jax.play.games import GameStore
from fastflex_jax.play.worlds import Texts
from tests import helpers

STORED = Path(__file__).parent / "version_3"
SWITCH = {"wifi": False, "fan": True, "lamp": False}, "turn wifi on"
ASKED = {"text": ("- rye\n- oil", "add oats"), **dict.fromkeys(("json", "trained", "bag"), SWITCH)}


@pytest.mark.parametrize("name", ASKED)
def test_a_learner_behaves_as_it_did(name):
    (state, chance), _ = helpers.read_json(STORED / name / "behaviour.json")
    (guess,) = ff.load_learner(STORED / name).rank(*ASKED[name], 1)
    assert guess == (state, pytest.approx(chance, abs=0.01))


def test_a_learner_keeps_its_rejections_and_its_conversation():
    learner, (state, _) = ff.load_learner(STORED / "json"), SWITCH
    assert {**state, "fan": False} not in [guess.state for guess in learner.rank(state, "zap", 50)]
    for _ in ("act", "reject"):
        learner.undo()
    assert len(learner.turns) == 4


@pytest.mark.parametrize("name", ["trained", "bag"])
def test_a_model_is_saved_again_as_it_was(name, tmp_path):
    ff.load_model(stored := STORED / name / "model").save(tmp_path)
    assert (tmp_path / "config.json").read_bytes() == (stored / "config.json").read_bytes()


def test_a_game_of_json_opens(tmp_path):
    folder = shutil.copytree(STORED / "play", tmp_path / "play")
    game = GameStore(folder, Texts(JSON, "edits")).load("3" * 32)
    assert [each.rejected for each in game.played] == [True, None]
    assert json.dumps([game.state, game.at_puzzle(0).state]) == '[{"milk": 3.0}, {"milk": 1.0}]'
