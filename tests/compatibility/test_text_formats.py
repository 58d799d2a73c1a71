"""`version_1_text/` is a learner of the text task with its model, as release 0.2.0 stores them."""

from pathlib import Path

import pytest

import fastflex_jax as ff
from tests import helpers

STORED = Path(__file__).parent / "version_1_text"


@pytest.mark.slow
def test_a_text_learner_and_its_model_behave_as_they_did():
    learner = ff.load_learner(STORED)
    assert learner.turns == (("cup | jar", "drop the cup", "| jar"),)
    expected = helpers.read_json(STORED / "behaviour.json")
    assert dict(learner.rank("jar | Vase", "drop the Vase", 3)) == pytest.approx(expected, rel=1e-3)
