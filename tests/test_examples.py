"""The examples of the guide, at a tiny size."""

import ast
import json
import re
import runpy
import shlex
import types

import jax
import numpy as np
import pandas as pd
import pytest
from flax import nnx

import fastflex_jax as ff
from fastflex_jax.evaluation import grid
from fastflex_jax.regset.models import t5, t5_folders, tokenizers
from tests import helpers

EXAMPLES = helpers.ROOT / "examples"
GUIDE = "".join(
    (helpers.ROOT / "docs" / f"{name}.md").read_text("utf-8")
    for name in ("experiments", "extending")
)


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


@pytest.mark.parametrize("name", ["own_encoder", "maml", "lora_copies", "few_shot"])
def test_each_is_short_and_imports_only_public_names(name):
    code = (EXAMPLES / f"{name}.py").read_text()
    assert len(code.splitlines()) < 60
    imports = [
        ast.unparse(n) for n in ast.parse(code).body if isinstance(n, ast.Import | ast.ImportFrom)
    ]
    assert {line for line in imports if "fastflex" in line} <= {"import fastflex_jax as ff"}
    assert set(re.findall(r"\bff\.(\w+)", code)) <= set(ff.__all__)
    assert f"examples/{name}.py" in GUIDE


@pytest.mark.slow
def test_the_ablation(fastflex, tmp_path, tiny_model_folder):
    words = shlex.split(re.search("^fastflex (sweep .*)", GUIDE, re.M)[1])
    line = " ".join(words).replace("--dataset shrdlurn --split validation", "--sessions in")
    line = line.replace("1,3,7", "1,2").replace("0,1,2", "0,1").replace("runs/ablation", "out")
    line += f" --model {tiny_model_folder} --steps 2"
    assert len(fastflex(line).splitlines()) == 1 + 4 + 1
    table = pd.read_csv(tmp_path / "out" / "sweep.csv")
    assert len(table.groupby(["copies", "learning_rate", "seed"])) == len(table) == 8
    last = table.iloc[-1]
    alone = f"--copies 2 --learning_rate {last.learning_rate} --seed 1 --steps 2"
    fastflex(f"adapt --sessions in --model {tiny_model_folder} {alone} --out alone")
    assert helpers.read_json(tmp_path / "alone/results.json")["online_accuracy"] == pytest.approx(
        last.online_accuracy
    )
    swept, single = (
        pd.read_json(tmp_path / n / "predictions.jsonl", lines=True) for n in ("out", "alone")
    )
    assert swept[swept.run == 7].copy_losses.tolist() == single.copy_losses.tolist()
    report = (tmp_path / "out" / "report.html").read_text()
    assert (report.count("<table>"), report.count("<img")) == (1 + len(grid.TITLES), 1)
    assert len(fastflex("compare out").splitlines()) == 1 + 4 + 1
    assert "The copies" in (tmp_path / "alone/report.html").read_text()


@pytest.mark.thorough
def test_an_nnx_encoder_is_pretrained_stored_and_adapted(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    code, speaker = example("own_encoder"), helpers.small_session(0, 3)
    size = {"conv_layers": 1, "train_size": 200, "held_out_size": 20, "batch_size": 8}
    outcome = code["main"](speaker, width=8, steps=40, validate_every=20, **size)
    assert "step 40:" in capsys.readouterr().out
    rows = list(
        map(json.loads, (tmp_path / "runs/transformer/metrics.jsonl").read_text().splitlines())
    )
    assert [row["step"] for row in rows] == [10, 20, 30, 40]
    assert rows[-1]["loss"] < rows[0]["loss"]
    assert len(set(pd.DataFrame(outcome.records()).copy_losses[2])) == 7
    with pytest.raises(ff.InputError, match=r"load_model\(folder, encoder=Transformer"):
        ff.load_model("runs/transformer")
    with pytest.raises(ff.InputError, match=r"weight encoder/.* but config\.json says"):
        ff.load_model("runs/transformer", encoder=nnx.Sequential(lambda words, mask: words))


@pytest.mark.slow
def test_maml_lowers_the_held_out_online_loss():
    before, after = example("maml")["main"](steps=300)
    assert after < 0.8 * before


@pytest.mark.slow
def test_lora_copies_share_one_base(tmp_path, monkeypatch):
    pytest.importorskip("qwix", reason="needs the lora extra")
    shape = t5.Shape(16, 16, heads=2, encoder_layers=1, decoder_layers=1, d_kv=8)
    params = jax.device_get(jax.jit(t5.initial_params, static_argnums=0)(shape, jax.random.key(0)))
    t5_folders.T5Model(shape, tokenizers.Bytes(), params).save(tmp_path)
    calls, run = [], ff.Task.run

    def recorded(task, sessions, settings):
        calls.append((task, sessions[0], settings, run(task, sessions, settings)[0]))
        return [calls[0][-1]]

    monkeypatch.setattr(ff.Task, "run", recorded)
    example("lora_copies")["main"](str(tmp_path), turns=2, steps=30)
    task, ((inputs, answer), (later, _)), settings, outputs = calls[0]
    learner = task.learner(settings)
    assert learner.predict(inputs) == outputs[0]
    learner.learn(inputs, answer)
    assert learner.predict(inputs) != outputs[0]
    assert learner.predict(later) == outputs[1]
    copies = learner.snapshot()
    assert len(copies) == 3 * 2 * 2  # Three attentions, their q and v, and two factors.
    assert {array.shape for array in copies.values()} == {(4, 16, 4), (4, 4, 16)}
    assert all(np.abs(array).max() > 0 for array in copies.values())


def test_a_language_model_as_an_outside_learner(tmp_path):
    transformers = pytest.importorskip("transformers")
    pytest.importorskip("torch", reason="needs the benchmarks extra")
    config = transformers.GPT2Config(vocab_size=384, n_embd=8, n_layer=1, n_head=1, eos_token_id=1)
    transformers.GPT2LMHeadModel(config).save_pretrained(tmp_path)
    transformers.ByT5Tokenizer().save_pretrained(tmp_path)
    few_shot, speaker = example("few_shot")["FewShot"], helpers.small_session(0, 2)
    (outcome,) = ff.run_sessions([speaker], ff.make_learner(lambda: few_shot(str(tmp_path))))
    assert [(row["predicted"], "output" in row) for row in outcome.records()] == [(None, True)] * 2
    learner = few_shot(str(tmp_path))
    learner.learn({"a": [1]}, "more", {"a": [2]})
    assert learner.examples == ['Before: {"a": [1]}\nInstruction: more\nAfter: {"a": [2]}\n\n']
    assert isinstance(learner.predict([{"a": None}], "more"), str)


def test_the_few_shot_example_drops_special_tokens_and_can_show_no_examples():
    transformers = pytest.importorskip("transformers")
    torch = pytest.importorskip("torch", reason="needs the benchmarks extra")
    learner, prompts = object.__new__(example("few_shot")["FewShot"]), []
    learner.tokenizer, learner.shots, learner.examples = transformers.ByT5Tokenizer(), 0, []

    def generate(input_ids, **_):
        prompts.append(learner.tokenizer.decode(input_ids[0]))
        return torch.cat([input_ids, torch.tensor([learner.tokenizer(" cats").input_ids])], 1)

    learner.model = types.SimpleNamespace(generate=generate)
    learner.learn("dog", "add s", "dogs")
    assert learner.predict("cat", "add s") == "cats"
    assert "dog" not in prompts[0]
