"""Stored meta-learners with their models.

`version_1_meta/` is as release 0.2.0 stores them, and `version_2/` as 0.3.0 does, with a text game.
"""

import json
import shutil
from pathlib import Path

import pytest

import fastflex_jax as ff
from fastflex_jax.domains.text import texts
from fastflex_jax.play.games import GameStore
from fastflex_jax.play.worlds import Texts
from tests import helpers

HERE = Path(__file__).parent
ASKED = {
    "version_1_meta": ([[3, 2], [1, 1], [0, 2]], "drop the red"),
    "version_2/meta": ([[3, 2], [1, 1], [0, 2]], "drop the red"),
    "version_2/text": ("jar | Vase", "drop the Vase"),
    "version_2/lexicon": ("jar | cup", "drop tasse"),
    "version_2/classes": ("melon", "drop lo"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", ASKED)
def test_a_learner_behaves_as_it_did(name):
    guesses = json.loads(json.dumps(ff.load_learner(HERE / name).rank(*ASKED[name], 3)))
    expected = helpers.read_json(HERE / name / "behaviour.json")
    assert guesses == [[state, pytest.approx(chance, rel=1e-3)] for state, chance in expected]


@pytest.mark.slow
@pytest.mark.parametrize("name", [*ASKED, "version_1_text"])
def test_a_model_is_saved_again_as_it_was(name, tmp_path):
    ff.load_model(stored := HERE / name / "model").save(tmp_path)
    assert (tmp_path / "config.json").read_bytes() == (stored / "config.json").read_bytes()
    assert ff.load_model(tmp_path).fingerprint() == ff.load_model(stored).fingerprint()


def test_a_game_of_text_opens(tmp_path):
    folder = shutil.copytree(HERE / "version_2" / "play", tmp_path / "play")
    game = GameStore(folder, Texts(texts.domain("words"), "meta")).load("2" * 32)
    assert game.turns == (("cup | jar", "drop the cup", "| jar"),)
    assert (game.redo().turns[1].target, game.redo().state) == ("|", "vase")
