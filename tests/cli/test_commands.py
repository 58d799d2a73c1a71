import json

import pytest

from fastflex_jax import bundled
from fastflex_jax.cli import main
from fastflex_jax.models.folders import load_model
from fastflex_jax.online.regimes import Regime
from tests import helpers


def predictions(folder):
    return [json.loads(line) for line in (folder / "predictions.jsonl").read_text().splitlines()]


@pytest.mark.slow
def test_the_demo_learns_a_speaker_whose_words_are_all_new(tmp_path, monkeypatch):
    for name in ("JAX_DISABLE_MOST_OPTIMIZATIONS", "XLA_FLAGS"):
        monkeypatch.delenv(name, raising=False)
    assert "Online accuracy" in helpers.finish(helpers.start_fastflex("demo", f"--out={tmp_path}"))
    rows = predictions(tmp_path)
    meta = helpers.read_json(tmp_path / "results.json")["beside"]["the meta-learner"]
    assert meta["by_novelty"]["new"]["accuracy"] > 0.4
    later = [row["correct"] for row in rows[len(rows) // 2 :]]
    assert sum(later) > len(later) / 2
    assert not {word for row in rows for word in row["utterance"].split()} & set(
        bundled.model().vocabulary
    )


@pytest.mark.slow
def test_pretrain_then_adapt_then_compare(fastflex, tmp_path):
    small = "--width 16 --conv_layers 2 --train_size 2000 --held_out_size 100 --learning_rate 0.01"
    fastflex(f"pretrain --arch bow2conv {small} --steps 120 --validate_every 40 --out model")
    history = helpers.read_json(tmp_path / "model" / "results.json")["history"]
    assert history[-1]["loss"] < history[0]["loss"]
    assert load_model(tmp_path / "model").module.architecture.name == "bow2conv"

    (tmp_path / "flags").write_text("--model=model\n--copies=2\n--steps=3\n--reuse=decoder\n")
    fastflex("adapt --sessions in --flagfile flags --seed 5 --out net")
    results, rows = (
        helpers.read_json(tmp_path / "net" / "results.json"),
        predictions(tmp_path / "net"),
    )
    assert {"format_version", "versions", "device", "seconds"} < set(results)
    assert (results["seed"], results["config"]["copies"], results["config"]["tile_width"]) == (
        5,
        2,
        1,
    )
    tuned = bundled.tuned_settings(Regime("decoder", "encoder"))
    assert results["config"]["learning_rate"] == tuned.learning_rate
    assert [(row["session"], row["turn"]) for row in rows] == [
        (name, turn) for name in ("s0", "s1") for turn in range(1, 7)
    ]
    assert all(row["correct"] == (row["predicted"] == row["target"]) for row in rows)
    assert results["online_accuracy"] == pytest.approx(sum(row["correct"] for row in rows) / 12)

    fastflex("adapt --sessions in --learner parser --out parser")
    assert "minus net" in fastflex("compare net parser --out both")
    difference = helpers.read_json(tmp_path / "both" / "results.json")["runs"][1]["difference"]
    theirs = helpers.read_json(tmp_path / "parser" / "results.json")["online_accuracy"]
    assert difference["mean"] == pytest.approx(theirs - results["online_accuracy"])
    assert all((tmp_path / name / "report.html").exists() for name in ("model", "net", "both"))
    assert "no session in common" in fastflex("compare net model")
    assert "no predictions to compare" in fastflex("compare net both", status=2)


def test_changed_inputs_and_settings_are_refused_by_name(fastflex, tmp_path):
    fastflex("adapt --sessions in --learner memory --out out")
    assert "already holds this run" in fastflex("adapt --sessions in --learner memory --out out")
    assert "learner was memory and is now parser" in fastflex(
        "adapt --sessions in --learner parser --out out", status=2
    )
    helpers.write_session(tmp_path / "in", helpers.small_session(7, name="s1"))
    assert "sessions.s1 was" in fastflex("adapt --sessions in --learner memory --out out", status=2)
    fastflex("adapt --sessions in --learner memory --out out --overwrite")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train", "unknown command 'train'"),
        ("adapt --sessions in --out out --step 3", "Unknown command line flag 'step'"),
        ("adapt --sessions in --out out --select best", "greedy|one_out|vote"),
        ("adapt --sessions in --out out --copies 0", "copies must be"),
        ("adapt --sessions in --out out --learning_rate nan", "learning_rate must be"),
        ("adapt --sessions in --out out --tile_width 0", "tile_width must be"),
        ("adapt --sessions in --out out --reuse none --adapt encoder", "random decoder frozen"),
        ("adapt --sessions in --out out --model in", "config.json: no such file"),
        ("adapt --sessions in --out out --process_id 1", "need --coordinator"),
        ("adapt --sessions in --out out extra", "unexpected argument 'extra'"),
        ("adapt --sessions in --out out --flagfile none", "flagfile"),
        ("adapt --sessions in --sessions in/s0.jsonl --out out", "two sessions are named 's0'"),
        ("adapt --sessions none --out out", "none: no such file or folder"),
        ("adapt --sessions in --out in/s0.jsonl", "cannot use this as a folder"),
        ("adapt --sessions in", "--out is required"),
        ("adapt --out out", "either --sessions"),
        ("pretrain --out out --dropout 1", "dropout must be"),
        ("demo --out out --seed -1", "seed must be"),
        ("compare in", "not the folder of a finished run"),
    ],
)
def test_bad_input_is_named_before_anything_is_written(fastflex, tmp_path, line, message):
    assert message in fastflex(line, status=2)
    assert not (tmp_path / "out").exists()


def test_pretraining_stops_on_a_non_finite_loss(fastflex, tmp_path):
    small = "--arch bow2conv --width 4 --conv_layers 1 --train_size 64 --held_out_size 8"
    assert "non-finite" in fastflex(f"pretrain {small} --learning_rate 1e38 --out out", status=1)
    assert not (tmp_path / "out" / "results.json").exists()


@pytest.mark.parametrize("command", main.COMMANDS)
def test_help(fastflex, command):
    assert command in fastflex("--help")
    for inner in main.COMMANDS[command] or [""]:
        assert "flags (or --flagfile FILE)" in fastflex(f"{command} {inner} --help")


def test_the_prior_writes_its_ranked_candidates(fastflex, tmp_path):
    assert "first five guesses" in fastflex("adapt --sessions in --learner prior --out out")
    rows, results = (
        predictions(tmp_path / "out"),
        helpers.read_json(tmp_path / "out" / "results.json"),
    )
    ranked = [[guess["state"] for guess in row["candidates"]] for row in rows]
    assert [states[0] for states in ranked] == [row["predicted"] for row in rows]
    found = sum(row["target"] in states for row, states in zip(rows, ranked, strict=True))
    assert results["top_5_accuracy"] == pytest.approx(found / len(rows))
    wrong = f"adapt --sessions in --learner prior --model {bundled.MODEL_FOLDER} --out other"
    assert "'prior' is needed" in fastflex(wrong, status=2)
