"""The offline phase of the text task, and its files."""

import functools
import itertools
import json
import random
import runpy
import threading

import jax
import numpy as np
import pytest

import fastflex_jax as ff
from fastflex_jax import trainings
from fastflex_jax.domains.text.simulation.row_speakers import RowSpeakers
from fastflex_jax.domains.text.simulation.string_editors import Rule
from fastflex_jax.errors import StoppedError
from fastflex_jax.learners.in_context.text import batches
from fastflex_jax.sessions.splits import hold_out, rows_of
from fastflex_jax.sessions.turns import Turn
from fastflex_jax.training.loop import Hooks
from tests import helpers

SMALL = {
    "task": "text",
    "arch": "attn2attn",
    "tokens": "words",
    "width": 8,
    "conv_layers": 1,
    "batch_size": 8,
}
SMALL |= {"steps": 20, "validate_every": 10, "learning_rate": 1e-4}
ROWS = [
    Turn(f"{a} <b> {b}", f"drop {a}", f"<b> {b}") for a, b in itertools.permutations("pqrstuv", 2)
]


@pytest.fixture
def rows(tmp_path):
    lines = ["state,utterance,target", *map(",".join, ROWS)]
    (path := tmp_path / "rows.csv").write_text("\n".join(lines))
    return path


@pytest.mark.thorough
def test_from_a_file_to_a_report_and_resuming(rows, fastflex, tmp_path):
    flags = " ".join(f"--{name} {value}" for name, value in SMALL.items())
    assert "Whole states right" in fastflex(f"pretrain --data {rows} {flags} --out m")
    first, last = helpers.read_json(tmp_path / "m/results.json")["history"]
    assert last["loss"] < first["loss"]
    report = (tmp_path / "m/report.html").read_text("utf-8")
    assert "<del>" in report
    assert "&lt;b&gt;" in report
    assert "<b>" not in report

    training, stop = trainings.choose(data=rows, **SMALL), threading.Event()
    stop.set()
    with pytest.raises(StoppedError, match="step 10"):
        training.train(tmp_path / "checkpoints", Hooks(stop))
    resumed = training.model(training.train(tmp_path / "checkpoints").params)
    assert resumed.fingerprint() == ff.load_model(tmp_path / "m").fingerprint()
    assert "--arch meta" in fastflex(f"adapt --sessions {rows} --model m --learner meta --out a", 2)


def test_a_batch_depends_only_on_its_step(rows):
    model = trainings.choose(data=rows, **SMALL).model({})
    first, second = (batches.Batches(model, ROWS, 8, 0) for _ in range(2))
    earlier, later = (helpers.batch_at(first.pools(), step) for step in (3, 40))
    assert jax.tree.all(jax.tree.map(np.array_equal, later, helpers.batch_at(second.pools(), 40)))
    assert not jax.tree.all(jax.tree.map(np.array_equal, earlier, later))


@pytest.mark.thorough
def test_the_in_context_model_goes_on_from_general_and_both_learners_can_use_it(rows, tmp_path):
    model = ff.pretrain(
        task="text",
        arch="meta",
        data=rows,
        tokens="words",
        steps=10,
        batch_size=8,
        folder=tmp_path / "m",
    )
    results = helpers.read_json(tmp_path / "m/results.json")
    assert results["history"][0]["accuracy"] > 0.4  # Before any step.
    assert ff.make_learner(model=model)._method.describe()["learner"] == "meta"
    inputs, answers = model.encode(ff.Session("", tuple(ROWS[:2])))
    ensemble = ff.ensemble(model.task(), ff.Settings(1, 1))
    for algorithm, params in ((model.algorithm(), model.params), (ensemble, model.task().params)):
        play = functools.partial(ff.rollout, algorithm, params, jax.random.key(0))
        assert jax.eval_shape(play, inputs, answers).loss.shape == (2,)


def test_speakers_made_from_rows_have_something_to_learn():
    rng, made = random.Random(0), RowSpeakers([ROWS], "words", 30)
    speakers = [made.speaker(rng) for _ in range(60)]
    assert {each.name for each in speakers} == {"plain", "own words", "nicknames"}
    own = [turn for each in speakers if each.name == "own words" for turn in each.turns]
    assert {turn[::2] for turn in own} <= {row[::2] for row in ROWS}
    assert sum("drop" not in turn.utterance for turn in own) > len(own) / 2
    nicknamed = {turn[::2] for each in speakers if each.name == "nicknames" for turn in each.turns}
    assert any(len(target.split()) == 1 for _, target in nicknamed)  # Two edits at once.


@pytest.mark.parametrize(
    "sessions", [[ROWS * 2], [[row] for row in ROWS]], ids=["rows", "speakers"]
)
def test_what_is_held_out_is_not_trained_on(sessions):
    splits = hold_out([ff.Session(str(n), tuple(s)) for n, s in enumerate(sessions)], [], seed=0)
    train, validation, test = (list(rows_of(split)) for split in splits[:3])
    assert splits.by_speaker == (len(sessions) > 1)
    assert sorted(train + validation + test) == sorted(itertools.chain(*sessions))
    assert validation
    assert test
    assert sum(len(set(part)) for part in (train, validation, test)) == len(ROWS)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"state": "a " * 129}, r"rows.jsonl:1: .*129 words, over the limit of 128"),
        ({"target": ["a"]}, "target must be text"),
        ({"target": None}, "target"),
        ({"utterance": " "}, "utterance is empty"),
        ({}, "at least 3 different turns"),
    ],
)
def test_bad_data_is_refused(tmp_path, row, message):
    (path := tmp_path / "rows.jsonl").write_text(json.dumps(ROWS[0]._asdict() | row))
    with pytest.raises(ff.InputError, match=message):
        ff.pretrain(task="text", arch="meta", data=path, tokens="words")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_spreadsheets_file_keeps_its_text(tmp_path, encoding):
    text = 'Speaker;State;Utterance;Target\r\nann;007;"add ;é";"007;é"\r\nbo;NA;clear;""\r\n'
    (path := tmp_path / "s.csv").write_bytes(text.encode(encoding))
    sessions = ff.read_sessions(path, task="text")
    assert [each.turns for each in sessions] == [
        (("007", "add ;é", "007;é"),),
        (("NA", "clear", ""),),
    ]


def test_the_string_simulator_is_seeded_and_its_rules_are_right(tmp_path):
    code = runpy.run_path(str(helpers.ROOT / "examples" / "string_editors.py"))
    assert Rule("VC", "end", "x@").apply("banal") == "banxal"
    assert Rule("a", "", "@@").apply("banal") == "baanaal"
    for name in "ab":
        code["write_sessions"](tmp_path / name, speakers=20)
    first, second = (ff.read_sessions(tmp_path / name, task="text") for name in "ab")
    assert [each.turns for each in first] == [each.turns for each in second]
    assert [len(each.turns) for each in first] == [64] * 20
    assert not any("{" in turn.utterance for each in first for turn in each.turns)
