"""What a sweep runs is what it reports."""

import sys

import pandas as pd
import pytest

import fastflex_jax as ff
from fastflex_jax.datasets import sources
from fastflex_jax.errors import DataWarning
from fastflex_jax.evaluation import grid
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


@pytest.fixture
def downloaded(tmp_path, monkeypatch):
    helpers.write_speakers(helpers.write_forms(tmp_path / "data") / "shrdlurn")
    monkeypatch.setattr(sources, "fetch", lambda name: tmp_path / "data" / name)


def test_each_data_set_is_a_column_and_a_learner_that_cannot_take_one_says_why(
    fastflex, tmp_path, downloaded
):
    line = "sweep --dataset sgd,shrdlurn --dataset slurp --split validation --out out"
    header, *rows = fastflex(line := f"{line} --learner unchanged,parser").splitlines()
    assert header.split()[-3:] == ["sgd", "shrdlurn", "slurp"]
    assert rows[0].split()[-3:] == ["50.0", "0.0", "0.0"]
    assert rows[1].count("the json task has no parser learner") == 2
    table = pd.read_csv(tmp_path / "out" / "sweep.csv")
    assert table.dataset.tolist() == ["sgd", "shrdlurn", "shrdlurn", "slurp"]
    assert (table.cpu_ms > 0).all()
    assert table.changing_accuracy[0] == table.wrong_and_sure_share[0] == 0
    assert pd.read_csv(tmp_path / "out" / "table.csv").sgd[0] == "0.5"
    assert "wrong and sure (%)" in (tmp_path / "out" / "report.html").read_text("utf-8")
    assert len(fastflex("compare out").splitlines()) == 1 + 4 + 1
    (tmp_path / "out" / "results.json").unlink()
    fastflex(line)  # Sessions that were played again would have taken other times.
    assert pd.read_csv(tmp_path / "out" / "sweep.csv").equals(table)


@pytest.mark.parametrize("flags", ["--split test --split validation", "--study 1 --study 2"])
def test_no_repeated_flag_is_dropped(fastflex, flags):
    assert "takes one value" in fastflex(f"sweep --sessions in {flags} --out out", status=2)


def test_the_figures_of_a_cell():
    turns = [ff.Turn([0], "keep", [0])] * 10 + [ff.Turn([0], "up", [1])] * 10
    predicted = [[0]] * 10 + [[1]] * 6 + [[2], [2], [0], None]
    confidences = [0.99] * 16 + [0.9, 0.5, 0.9, 0.0]
    details = tuple({"confidence": each} for each in confidences)
    found = grid.figures(
        [ff.Outcome(ff.Session("", tuple(turns)), tuple(predicted), None, details)]
    )
    names = "first_ten_accuracy", "changing_accuracy", "coverage_at_95", "wrong_and_sure_share"
    assert [found[name] for name in names] == [1, 0.6, 16 / 20, 1 / 20]
