"""Baselines, and what reports say of confidence."""

import json

import pytest

import fastflex_jax as ff
from fastflex_jax.evaluation import outcomes
from tests import helpers

BLOCKS = helpers.small_session(0, 7).turns
WORDS = ["pile", "stone", "garden", "milk", "river", "cloud", "paper"]
TEXT = tuple(ff.Turn(word, "zorp the blick", f"{word}§") for word in WORDS)
BASELINES = ["memory", "unchanged", "frozen"]


@pytest.mark.parametrize("kind", ["memory", "unchanged"])
def test_a_baseline_is_saved_with_its_task(kind, tmp_path):
    learner = ff.make_learner(kind, task="text", tokens="characters")
    learner.learn("a b", "zorp", "a bx")
    learner.save(tmp_path)
    assert ff.load_learner(tmp_path).predict("c d", "zorp") == "c d" + "x" * (kind == "memory")


def test_a_frozen_model_learns_nothing(tiny_model, tmp_path):
    learner = ff.make_learner("frozen", model=tiny_model)
    before = learner.rank(*BLOCKS[0].request)
    learner.learn(*BLOCKS[0])
    learner.save(tmp_path)
    assert ff.load_learner(tmp_path).rank(*BLOCKS[0].request) == before


def test_utterances_are_split_by_what_was_heard_before():
    said = ["a b", "A b", "b a", "b c", "c"]
    session = ff.Session("", tuple(ff.Turn("x", each, "x") for each in said))
    parts = outcomes.accuracy_by_familiarity([ff.Outcome(session, ("x", "x", "x", "y", "y"))])
    assert [tuple(part.values()) for part in parts.values()] == [(1, 1.0), (2, 0.5), (2, 0.5)]


def test_every_report_has_baselines_and_confidence(fastflex, tmp_path):
    helpers.write_session(tmp_path / "text", ff.Session("s", TEXT))
    printed = fastflex("adapt --task text --learner unchanged --sessions text --out out")
    results = helpers.read_json(tmp_path / "out/results.json")
    assert results["beside"]["memory"]["online_accuracy"] == pytest.approx(6 / 7)
    assert results["calibration_error"] == pytest.approx(sum(0.2 / n for n in range(2, 9)) / 7)
    assert "new, of heard words" in printed
    plots = {path.stem for path in (tmp_path / "out/figures").iterdir()}
    assert {"reliability", "accuracy_when_it_may_abstain"} <= plots
    fastflex("adapt --learner parser --sessions in --out blocks")
    assert list(helpers.read_json(tmp_path / "blocks/results.json")["beside"]) == BASELINES[:2]


def test_study_learns_the_first_turns_and_no_others(fastflex, tmp_path):
    turns = (*TEXT[:2], *(ff.Turn(word, "nip", word[1:]) for word in WORDS[:2]), TEXT[2])
    helpers.write_session(tmp_path / "text", ff.Session("s", turns))
    adapt = "adapt --task text --learner memory --sessions text"
    fastflex(f"{adapt} --study 2 --replace_words --out out")
    rows = list(map(json.loads, (tmp_path / "out/predictions.jsonl").read_text().splitlines()))
    assert [(row["turn"], row["correct"]) for row in rows] == [(3, False), (4, False), (5, True)]
    assert rows[0]["utterance"] == rows[1]["utterance"] != "nip"
    assert "study was 2" in fastflex(f"{adapt} --study 1 --replace_words --out out", status=2)
    assert "nothing to predict in s" in fastflex(f"{adapt} --study 5 --out more", status=2)
    table = fastflex(
        "sweep --task text --learner memory,unchanged --sessions text --study 3 --out s"
    )
    assert "100.0" in table


@pytest.mark.parametrize(("state", "said"), [("abc", "zorp the blick"), ("灯开", "关闭卧室")])
def test_replaced_words_reach_studied_turns_and_any_script(state, said):
    turn = ff.Turn(state, said, state[1:])
    replaced = ff.replace_words(ff.Session("", (turn,), studied=(turn,)))
    assert replaced.studied == replaced.turns
    assert not set(said.split()) & set(replaced.turns[0].utterance.split())
    assert said.isascii() or not set(said) & set(replaced.turns[0].utterance)


@pytest.mark.parametrize("kind", ["prior", "parser", "memory"])
def test_undo_learns_nothing_again(kind, monkeypatch):
    learner = ff.make_learner(kind)
    for turn in BLOCKS[:3]:
        learner.learn(*turn)
    for method in ("learn", "restore"):
        monkeypatch.setattr(type(learner._inner), method, None)
    learner.undo()
    assert learner.rank(*BLOCKS[2].request)
