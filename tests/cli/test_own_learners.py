import json

import flax.linen as nn
import numpy as np
import pandas as pd
import pytest

import fastflex_jax as ff
from tests import helpers

LEARNER = """
class Last:
    def __init__(self):
        self.target = "no idea"

    def predict(self, state, utterance):
        return self.target

    def learn(self, state, utterance, target):
        self.target = [list(pile) for pile in target]
"""


def predictions(folder):
    return pd.read_json(folder / "predictions.jsonl", lines=True)


def test_a_class_in_a_file_or_in_python_gets_our_outputs(fastflex, tmp_path):
    (tmp_path / "mine.py").write_text(LEARNER)
    line = "adapt --sessions in --learner mine.py:Last --out out"
    assert "no valid state, and count as wrong: 2" in fastflex(line)
    rows = predictions(tmp_path / "out")
    assert rows.predicted[1:6].tolist() == rows.target[:5].tolist()
    assert rows.output[0] == "no idea"
    exec(LEARNER, scope := {})
    learner, sessions = ff.make_learner(scope["Last"]), ff.read_sessions("in")
    ff.run_sessions(sessions, learner, folder="python")
    assert predictions(tmp_path / "python").equals(rows)
    assert "+0.0" in fastflex("compare out python")
    with pytest.raises(ff.InputError, match="may have changed"):
        ff.run_sessions(sessions, learner, folder="python")
    learner.learn(*sessions[0].turns[0])
    learner.save("saved")
    assert (
        ff.load_learner("saved", learner=scope["Last"]).predict([[1]], "go")
        == learner.turns[0].target
    )
    (tmp_path / "mine.py").write_text(LEARNER.replace("no idea", "X"))
    assert "holds a different run (source was" in fastflex(line, status=2)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("absent.py:A", "no such file"),
        ("absent:A", "No module named"),
        ("json:Absent", "defines no class Absent"),
        ("json:JSONDecoder", "needs a method predict"),
    ],
)
def test_a_learner_that_cannot_be_had_is_named(fastflex, spec, message):
    assert message in fastflex(f"adapt --sessions in --learner {spec} --out out", status=2)


def test_another_systems_outputs_are_scored_as_ours_are(fastflex, tmp_path):
    expected = fastflex("adapt --sessions in --learner parser --out ours").splitlines()[0]
    rows = predictions(tmp_path / "ours")
    rows[::-1][["session", "turn", "predicted"]].to_csv("shuffled.csv")
    (tmp_path / "lines.txt").write_text("".join(f"{state}\n" for state in rows.predicted))
    for name in ("shuffled.csv --sessions in", "lines.txt --sessions in", "ours/predictions.jsonl"):
        assert expected in fastflex(f"adapt --predictions {name} --out theirs --overwrite")
        assert predictions(tmp_path / "theirs").predicted.equals(rows.predicted)
    line = "adapt --sessions in --predictions bad.csv --out bad"
    for table, message in (
        (rows[1:], "11 predictions for 12 turns"),
        (rows[::-1].drop(columns="turn"), "bad.csv:2: this row is not about turn 1 of s1"),
        (rows.assign(turn=rows.turn - 1), "turns count from 1"),
    ):
        table.to_csv("bad.csv")
        assert message in fastflex(line, status=2)


def test_a_sweep_resumes_and_refuses_bad_values(fastflex, tmp_path, monkeypatch):
    line = "sweep --sessions in --learner memory,parser --seed 0,1 --out out"
    table = fastflex(line)
    (tmp_path / "out" / "results.json").unlink()
    monkeypatch.setattr("fastflex_jax.learners.parser.ParserLearner.predict", None)
    assert fastflex(line) == table
    assert r"parser & 2 & 41.7" in (tmp_path / "out" / "table.tex").read_text()
    assert "--copies 1,x" in fastflex("sweep --sessions in --copies 1,x --out bad", status=2)


class Bottleneck(nn.Module):
    @nn.compact
    def __call__(self, words, mask, train):
        hidden = nn.Dropout(0.1, deterministic=not train)(nn.WeightNorm(nn.Dense(2))(words))
        return words + nn.Dense(words.shape[-1], kernel_init=nn.initializers.zeros)(hidden)


@pytest.mark.slow
def test_an_adapter_alone_is_pretrained_and_adapted(tiny_model, tmp_path):
    def in_adapter(path):
        return path.startswith("adapter")

    size, seen = {"train_size": 64, "held_out_size": 8, "steps": 20, "batch_size": 8}, []
    start = tiny_model.with_adapter(Bottleneck())
    model = ff.pretrain(start, trains=in_adapter, folder=tmp_path, callback=seen.append, **size)
    changed = {p for p, w in model.params.items() if not np.array_equal(w, start.params[p])}
    assert changed
    assert all(map(in_adapter, changed))
    logged = [json.loads(line) for line in (tmp_path / "metrics.jsonl").read_text().splitlines()]
    assert [row["loss"] for row in logged] == [row["loss"] for row in seen]
    learner = ff.make_learner("ensemble", model=model, adapt=in_adapter, copies=2, steps=2)
    turn = helpers.small_session(0).turns[0]
    learner.learn(*turn)
    learner.save(tmp_path / "learner")
    restored = ff.load_learner(tmp_path / "learner", adapter=Bottleneck(), adapt=in_adapter)
    assert restored.rank(*turn.request) == learner.rank(*turn.request)


@pytest.mark.parametrize("name", ["seq2conv", "prior", "automaton"])
def test_a_model_saves_itself_and_prints_as_one_line(name, tmp_path):
    (model := ff.load_model(name)).save(tmp_path)
    assert ff.load_model(tmp_path).fingerprint() == model.fingerprint()
    assert len(repr(model)) < 80
