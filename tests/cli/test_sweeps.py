"""What a sweep runs is what it reports."""

import sys

import pandas as pd
import pytest

import fastflex_jax as ff
from fastflex_jax.errors import DataWarning
from tests import helpers

LEARNER = """
from pathlib import Path


class Mine:
    def __init__(self, seed=None):
        self.seed = seed

    def predict(self, state, utterance):
        from mine_{name} import helper

        with Path("asked").open("a") as file:
            print(self.seed, file=file)
        return helper.answer(state)

    def learn(self, state, utterance, target):
        pass
"""


@pytest.fixture
def own_learner(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    package = tmp_path / f"mine_{tmp_path.name}"
    package.mkdir()
    (package / "helper.py").write_text("from .deeper import answer\n")
    (package / "deeper.py").write_text("def answer(state):\n    return state\n")
    (tmp_path / "mine.py").write_text(LEARNER.format(name=tmp_path.name))
    return package / "deeper.py"


def test_an_outside_learner_runs_for_each_seed_and_one_with_no_randomness_runs_once(
    fastflex, tmp_path, own_learner
):
    fastflex(
        "sweep --sessions in --learner mine.py:Mine --learner memory --seed 0,1 --seed 2 --out a"
    )
    table = pd.read_csv(tmp_path / "a" / "sweep.csv")
    assert table.groupby("learner").seed.agg(list).to_dict() == {
        "mine.py:Mine": [0, 1, 2],
        "memory": [0],
    }
    assert sorted((tmp_path / "asked").read_text().split()) == sorted("012" * 12)
    rows = helpers.read_json(tmp_path / "a" / "results.json")["runs"]
    assert rows[1]["test"] == "from t intervals over sessions and seeds"
    assert 0 < rows[1]["p_value"] <= 1
    assert (tmp_path / "a" / "figures" / "online_accuracy.svg").read_text().count("<svg") == 1


def test_an_edit_to_what_a_learner_imports_is_noticed(fastflex, own_learner):
    line = "adapt --sessions in --learner mine.py:Mine --out a"
    fastflex(line)
    assert "already holds this run" in fastflex(line)
    own_learner.write_text("def answer(state):\n    return None\n")
    assert "source was" in fastflex(line, status=2)


def test_a_swept_path_may_hold_a_comma(fastflex, tmp_path):
    ff.load_model("prior").save("a,b")
    fastflex("sweep --sessions in --model a,b --out out")
    assert pd.read_csv(tmp_path / "out" / "sweep.csv").model.tolist() == ["a,b"]


def test_figures_belong_to_their_run_and_replace_no_other_file(fastflex, tmp_path):
    (mine := tmp_path / "out" / "figures" / "online_accuracy.svg").parent.mkdir(parents=True)
    mine.write_text("mine")
    for flags in ("", "--overwrite"):
        fastflex(f"sweep --sessions in --learner memory,parser --out out {flags}")
        assert {p.name for p in mine.parent.iterdir()} == {mine.name, "online_accuracy_2.svg"}
    assert mine.read_text() == "mine"


class Unchanged:
    def predict(self, state, utterance):
        return state

    def learn(self, state, utterance, target):
        pass


def test_each_learner_of_a_sweep_gets_the_sessions_in_its_own_spelling():
    sessions = [ff.Session("s", (ff.Turn("x   y", "tidy", "x y"),))]
    learners = [ff.make_learner(Unchanged, task="text", tokens=t) for t in ("words", "characters")]
    assert [each.accuracy for (each,) in ff.sweep(sessions, learners)] == [1, 0]
    assert [each.accuracy for (each,) in ff.sweep(sessions, learners[::-1])] == [0, 1]


def test_the_library_warns_of_turns_that_a_learner_cannot_predict():
    learner, turn = ff.make_learner("prior"), ff.Turn(((0,), (1,)), "swap", ((1,), (0,)))
    with pytest.warns(DataWarning, match="cannot predict"):
        ff.run_sessions([ff.Session("s", (turn,))], learner)
    with pytest.warns(DataWarning, match="cannot predict"):
        learner.learn(*turn)
