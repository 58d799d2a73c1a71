import json
import signal

import jax
import pytest

from fastflex_jax.regset.models import t5, t5_folders, tokenizers
from tests import helpers


@pytest.fixture
def data(fastflex, tmp_path):
    sizes = "--max_operators 2 --max_length 3 --regexes 20,5,5 --strings 4,4,4"
    assert "explore/dev" in fastflex(f"regset generate --sets explore {sizes} --out data")
    return tmp_path / "data" / "explore"


def rows_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_describe_adds_attributes_and_keeps_other_fields(fastflex, tmp_path):
    (tmp_path / "rows.csv").write_text("note,regex,string,answer\n<b>,(aa)*,,true\n")
    assert json.loads(fastflex("regset describe --data rows.csv --train rows.csv")) == {
        "context": "(aa)* ",
        "answer": "True",
        "note": "<b>",
        "regex": "(aa)*",
        "string": "",
        "star_free": False,
        "language_size": 7,
        "operators": 2,
        "execution_states": 1,
        "unseen_sub_expressions": 0,
    }


@pytest.mark.slow
def test_the_bundled_model_and_its_predictions_score_alike(fastflex, data, tmp_path):
    fastflex(f"regset evaluate --data {data} --out ours")
    rows = rows_of(tmp_path / "ours" / "predictions.jsonl")
    assert [{k: r[k] for k in ("context", "answer")} for r in rows] == rows_of(data / "test.jsonl")
    assert "What the model builds" in (tmp_path / "ours" / "report.html").read_text()
    fastflex(f"regset evaluate --data {data} --predictions ours/predictions.jsonl --out again")
    ours, again = (helpers.read_json(tmp_path / n / "results.json") for n in ("ours", "again"))
    assert ours["accuracy"] > 0.95
    assert ours["breakdowns"] == again["breakdowns"]


@pytest.mark.slow
def test_another_models_output_is_kept_as_text_and_counts_as_wrong(fastflex, data, tmp_path):
    count = len(rows_of(data / "test.jsonl"))
    (tmp_path / "outputs.txt").write_text("<script>x</script>\n" * count)
    fastflex(f"regset evaluate --data {data} --predictions outputs.txt --out out")
    assert helpers.read_json(tmp_path / "out" / "results.json")["accuracy"] == 0
    assert rows_of(tmp_path / "out" / "predictions.jsonl")[0]["prediction"] == "<script>x</script>"
    assert "<script>" not in (tmp_path / "out" / "report.html").read_text()

    (tmp_path / "outputs.txt").write_text("True\n" * count)
    fastflex(f"regset evaluate --data {data} --predictions outputs.txt --out yes")
    assert "+50.0 (+50.0 to +50.0)" in fastflex("compare out yes --out both")
    assert "Breakdowns" in (tmp_path / "both" / "report.html").read_text()
    fastflex("adapt --sessions in --learner memory --out blocks")
    assert "cannot be compared" in fastflex("compare yes blocks", status=2)


@pytest.mark.thorough
def test_an_automaton_trained_from_two_starts_is_stored_and_resumes(fastflex, data, tmp_path):
    line = f"regset train --arch automaton --data {data} --out model --width 4 --steps 2 --starts 2"
    fastflex(line)
    out = tmp_path / "model"
    assert sorted(path.name for path in (out / "progress").iterdir()) == ["start_0", "start_1"]
    weights = (out / "model.safetensors").read_bytes()
    for name in ("results.json", "model.safetensors"):
        (out / name).unlink()
    fastflex(line)
    assert (out / "model.safetensors").read_bytes() == weights
    fastflex(f"regset evaluate --model model --data {data / 'dev.jsonl'} --out scored")
    assert rows_of(tmp_path / "scored" / "predictions.jsonl") == rows_of(out / "predictions.jsonl")


@pytest.mark.slow
def test_fine_tuning_lowers_the_loss_resumes_exactly_and_never_reads_test(fastflex, data, tmp_path):
    shape = t5.Shape(16, 16, 1, 1, 1, 8)
    params = jax.device_get(t5.initial_params(shape, jax.random.key(0)))
    t5_folders.T5Model(shape, tokenizers.Bytes(), params).save(tmp_path / "start")
    (data / "test.jsonl").write_text("unreadable")
    line = (
        f"regset train --pretrained {tmp_path}/start --data {data} --steps 300 --batch_size 8 "
        "--validate_every 100 --optimizer adafactor --learning_rate 0.03 --micro_batches 2 --out"
    )
    fastflex(f"{line} whole")
    results = helpers.read_json(tmp_path / "whole" / "results.json")
    assert results["history"][-1]["loss"] < results["history"][0]["loss"] / 5
    assert results["invalid_outputs"] == 0

    process = helpers.start_fastflex(*line.split(), tmp_path / "halves")
    helpers.wait_until((tmp_path / "halves" / "config.json").exists, process)
    process.send_signal(signal.SIGTERM)
    helpers.finish(process, status=143)
    fastflex(f"{line} halves")
    whole, halves = (t5_folders.load_t5(tmp_path / name) for name in ("whole", "halves"))
    assert whole.fingerprint() == halves.fingerprint()

    fastflex(f"regset evaluate --data {data}/dev.jsonl --model whole --out scored")
    scored = helpers.read_json(tmp_path / "scored" / "results.json")
    assert (
        scored["breakdowns"]["unseen_sub_expressions"]
        == results["breakdowns"]["unseen_sub_expressions"]
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("generate --out out --alphabet aa", "alphabet must be"),
        ("generate --out out --regexes 1,2", "three numbers"),
        ("generate --out out --strings 3,2,2", "must be even"),
        ("train --out out", "either --data"),
        ("train --out out --data rows.csv", "--dev names the file"),
        ("train --out out --data rows.csv --arch automaton --remat", "only for --arch byt5"),
        (
            "train --out out --data rows.csv --dev rows.csv --pretrained ./none",
            "no such model folder",
        ),
        ("evaluate --out out --data rows.csv --model in", "config.json: no such file"),
        ("evaluate --out out --data rows.csv --model in --predictions p", "not both"),
        ("evaluate --out out --data in/s0.jsonl", "s0.jsonl:1"),
        ("fit", "unknown command 'fit'"),
    ],
)
def test_bad_input_is_named_before_anything_is_written(fastflex, tmp_path, line, message):
    (tmp_path / "rows.csv").write_text("a,a,1\n")
    assert message in fastflex(f"regset {line}", status=2)
    assert not (tmp_path / "out").exists()
