"""`version_3/` has edits learners, their two kinds of model, and a game, as 0.4.0 stores them.

`version_4/` has those of the release after it.
"""

import json
import shutil
from pathlib import Path

import pytest

import fastflex_jax as ff
from fastflex_jax.domains.json.states import JSON
from fastflex_jax.play.games import GameStore
from fastflex_jax.play.worlds import Texts
from tests import helpers
from tests.edits.speakers import switches, taught

STORED = Path(__file__).parent / "version_3"
LATER = STORED.with_name("version_4")
SWITCH = {"wifi": False, "fan": True, "lamp": False}, "turn wifi on"
ASKED = {"text": ("- rye\n- oil", "add oats"), **dict.fromkeys(("json", "trained", "bag"), SWITCH)}


@pytest.mark.parametrize("name", ASKED)
def test_a_learner_learns_its_turns_again_and_gives_the_answer_that_it_gave(name):
    (state, _), _ = helpers.read_json(STORED / name / "behaviour.json")
    assert ff.load_learner(STORED / name).predict(*ASKED[name]) == state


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


def test_a_learner_of_version_3_keeps_its_schema_and_an_answer_that_it_withheld():
    learner = ff.load_learner(LATER / "json")
    assert learner.predict(*SWITCH) == {**SWITCH[0], "wifi": True}
    with pytest.raises(ff.InputError, match="breaks the schema"):
        learner.predict({"wifi": 1}, "zap")
    for _ in ("act", "reject"):
        learner.undo()
    assert len(learner.turns) == 6


def test_a_model_of_version_2_predicts_as_it_did():
    state, probability = helpers.read_json(LATER / "model_behaviour.json")
    guess = taught(switches(2), model=ff.load_model(LATER / "model")).rank(*SWITCH, 1)[0]
    assert guess == (state, pytest.approx(probability, abs=0.02))


def test_a_game_keeps_its_players_own_states():
    game = GameStore(LATER / "play", Texts(JSON, "edits")).load("4" * 32)
    assert game.own_states == ({"tea": 1},)


def test_a_model_of_version_1_weighs_each_span_by_the_words_around_it():
    learner, form = ff.load_learner(STORED / "spans"), {"from": "", "to": ""}
    assert learner.predict(form, "go to upper zorp from blick") == {
        "from": "blick",
        "to": "upper zorp",
    }
