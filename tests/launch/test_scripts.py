import functools
import importlib
import json
import operator
import subprocess
from pathlib import Path

import numpy as np
import pytest
import write_docs

import fastflex_jax as ff
from fastflex_jax.cli import shell
from fastflex_jax.domains.blocks.corpus import Corpus
from fastflex_jax.learners.ensemble.method import EnsembleMethod
from fastflex_jax.online.regimes import Regime
from fastflex_jax.online.settings import Settings
from tests import helpers

SCRIPTS = sorted(
    path.stem
    for path in (helpers.ROOT / "launch").glob("*.py")
    if "EXPERIMENT = " in path.read_text(encoding="utf-8")
)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Made-up data in the layout of the public data."""
    root = tmp_path_factory.mktemp("data")
    helpers.write_speakers(root / "shrdlurn")
    helpers.write_regset(root / "regset")
    helpers.write_string_editors(root / "strings")
    (root / "alchemy").mkdir()
    said = [{"instruction": f"drain {n}", "after_env": "1:_ 2:gg"} for n in "abcd"]
    drained = [{"initial_env": "1:p 2:gg", "utterances": [each]} for each in said]
    for name in ("train", "dev"):
        (root / "alchemy" / f"{name}_sequences.json").write_text(json.dumps(drained))
    (root / "miniscan").mkdir()
    said = [*"abcd", *(f"{w} {n}" for n in ("two", "three", "four") for w in "abcd")]
    counts = {"two": 2, "three": 3, "four": 4}
    items = (f"IN: {each} OUT: {f'{each[0]} ' * counts.get(each[2:], 1)}\n" for each in said)
    (root / "miniscan" / "mini_scan.txt").write_text("*SUPPORT*\n" + "".join(items))
    for folder in ("word-recovery", "offline-dataset"):
        (root / "blocks" / folder).mkdir(parents=True)
    turns = [turn._replace(utterance="rmv braun evr") for turn in helpers.small_session(0, 3).turns]
    for name in ("brown", "cyan", "remove_brown", "remove_brown_every", "all"):
        (root / "blocks" / "word-recovery" / f"{name}.txt").write_text(helpers.paper_lines(turns))
    for name in ("valid", "test"):
        lines = helpers.paper_lines(Corpus(held_out_size=16).split("test"))
        (root / "blocks" / "offline-dataset" / f"{name}.txt").write_text(lines)
    return root


# For each script, the way to one of its figures, and that figure on the made-up data.
FIGURES = {
    "analyses": (("by_turn", "parser", 1), 1 / 6),
    "baselines": (("speakers", "full logs", "memory", 0), 7 / 24),
    "bundle_automaton": (("fresh", "rows"), 40),
    "bundle_meta": (("parameters",), 41_158),
    "bundle_general": (("sessions",), 1),
    "bundle_strings": (("sessions",), 1),
    "composition": (("rows", "general", "MiniSCAN"), 1),
    "language_model": (("rows", "Alchemy's dev set, as one session", 1), 0),
    "training_rows": (("rows", "0", "from general"), 0.75),
    "fine_tuning": (("speakers",), 6),
    "general_model": (("rows", "Alchemy's dev set, as one session", "accuracy"), 0.75),
    "bundle_model": (("parameters",), 1269),
    "bundle_prior": (("networks", "executor", 0), 546),
    "meta_ablation": (("rows", "grammar", "typed", 0), 1 / 3),
    "meta_learner": (("people", "as typed", "top_1", 0), 7 / 8),
    "own_domains": (("rows", "shelves", "rows"), 3600),
    "prior_learner": (("people", "as typed", "over_parser", 0), 5 / 12),
    "regset_automaton": (("cells", "Exploration → Exploration", 0, "accuracy"), 2 / 3),
    "regset_byt5": (("training", "explore", "best", 2), 4.349),
    "regset_fine_tune": (("history", 0, 2), 3.949),
    "regset_languages": (("star_free",), [2, 7, 31, 154]),
    "regset_pretrained": (("pretraining", 0, 2), 5.683),
    "regset_recovery": (("accuracy", "no adaptation", 0, 0), 1 / 6),
    "scrambled": (("difference", 0), 0),
    "strings": (("in their own words", "the meta-learner", "accuracy", 0), 19 / 20),
    "table1": (("chosen", 1, "width"), 8),
    "table2": (("accuracy", "1. reuse all, adapt new words", "1 word"), 0),
    "table3": (("rows", "all/encoder", "turns"), 24),
    "accelerator": (("runs", "sweep", "turns"), 12),
    "engine": (("memory", 1), 0.01),
    "host_work": (("undone_turn",), 2),
    "live_turn": (("late",), 4),
    "main_job": (("speakers",), 1),
    "play": (("rows", 0, 1), 2),
    "scaling": (("rows", 1, "turns"), [2, 20]),
    "speed": (("rows", "encoder", "steps_per_turn"), 21),
    "t5_memory": (("bytes", "weights"), 4 * 572_896),
    "t5_speed": (("cases", "speck", "parameters"), 7032),
}


def check_outputs(out, experiment):
    results = helpers.read_json(out / "results.json")
    way, expected = FIGURES[Path(experiment.script).stem]
    figure = functools.reduce(operator.getitem, way, results["figures"])
    assert figure == pytest.approx(expected, abs=0.01)
    assert results["config"]["size"] == "tiny"
    report = (out / "report.html").read_text(encoding="utf-8")
    assert "<table>" in report
    assert all(
        section.title.split("'")[0] in report for section in experiment.present(results["figures"])
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", SCRIPTS)
def test_each_launch_script_at_its_tiny_size(name, data, tmp_path, capsys):
    if name == "language_model":
        pytest.importorskip("torch", reason="needs the benchmarks extra")
    experiment = importlib.import_module(name).EXPERIMENT
    flags = ["--tiny", f"--data={data}", f"--out={tmp_path}"]
    assert shell.run(name, experiment, flags + ["--only=shelves"] * (name == "own_domains")) == 0
    check_outputs(tmp_path, experiment)
    assert "<svg" not in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        *("accelerator", "engine", "host_work", "live_turn", "main_job", "scaling", "speed"),
        *("t5_speed", "t5_memory", "play"),
    ],
)
def test_each_benchmark_at_its_tiny_size(name, data, tmp_path):
    if name.endswith("speed"):
        pytest.importorskip("torch", reason="needs the benchmarks extra")
    script = f"benchmarks/{name}.py"
    helpers.finish(helpers.start(script, "--tiny", f"--data={data}", f"--out={tmp_path}"))
    check_outputs(tmp_path, write_docs.script(script).EXPERIMENT)


@pytest.mark.slow
@pytest.mark.parametrize(("adapt", "optimizer"), [("embeddings", "adam"), ("all", "sgd")])
def test_both_peers_compute_our_update(adapt, optimizer):
    pytest.importorskip("torch", reason="needs the benchmarks extra")
    peers, workloads = map(importlib.import_module, ["torch_peers", "workloads"])
    model, settings = helpers.random_model(lstm_layers=2), Settings(2, 3, optimizer, 0.01, l2=0.1)
    method = EnsembleMethod(model, Regime("all", adapt), settings)
    *_, work = workloads.work_of(method, [helpers.small_session(0)])
    ours, arguments = workloads.our_update(method, work), (model.module, *work[:2], settings)
    for peer in (peers.CopyByCopy(*arguments), peers.Batched(*arguments, compiled=False)):
        peer.train(work.examples, work.fits)
        for name, value in peer.copies().items():
            np.testing.assert_allclose(value, ours[name], atol=1e-5, err_msg=name)


@pytest.mark.slow
def test_a_run_can_be_extended_with_further_rows(data, tmp_path, capsys, monkeypatch):
    experiment = importlib.import_module("table3").EXPERIMENT

    def run(out, *flags):
        return shell.run(
            "table3", experiment, ["--tiny", f"--data={data}", f"--out={tmp_path / out}", *flags]
        )

    extend = f"--extend={tmp_path}/first/results.json"
    assert run("first", "--only=all/encoder") == run("both", "--only=all/all", extend) == 0
    first, both = (helpers.read_json(tmp_path / n / "results.json") for n in ("first", "both"))
    rows = both["figures"]["rows"]
    assert rows["all/encoder"] == first["figures"]["rows"]["all/encoder"]
    gain = rows["all/encoder"]["accuracy"][0] - rows["all/all"]["accuracy"][0]
    mean, low, high = both["figures"]["contrasts"]["frozen minus adapted decoder"]
    assert low <= mean == pytest.approx(gain, abs=1e-4)
    assert mean <= high
    assert "--extend" in write_docs.provenance(both)
    assert run("again", extend) == 2
    assert "has all/encoder already" in capsys.readouterr().err
    monkeypatch.setattr("fastflex_jax.learners.ensemble.tuning.staged_search", None)
    assert run("same", "--only=all/encoder", f"--settings={tmp_path}/first/results.json") == 0
    assert helpers.read_json(tmp_path / "same/results.json")["figures"] == first["figures"]


def test_the_paper_size_searches_the_papers_grid():
    table1 = importlib.import_module("table1")
    shapes = table1.SIZES["paper"].shapes
    assert [len(table1.candidates(name, shapes)) for name in table1.PUBLISHED] == [
        24,
        48,
        48,
        24,
        24,
    ]


def test_the_docs_and_defaults_are_those_of_the_kept_results():
    for path, text in write_docs.generated_files().items():
        assert path.exists() if path.suffix == ".svg" else path.read_text("utf-8") == text, path


def test_the_kept_results_are_of_the_bundled_models_and_quote_no_speaker():
    kept = {
        p.stem: json.loads(p.read_text("utf-8"))["figures"] for p in write_docs.KEPT.glob("*.json")
    }
    # The ablation is of release 0.2.0's model, from which the bundled one went on.
    assert kept["meta_ablation"].pop("meta") == "a76d771fedda9fe6"
    assert kept["bundle_meta"]["blocks"] == ff.load_model("meta").fingerprint()
    for field, name in {
        "model": "seq2conv",
        **{n: n for n in ("prior", "meta", "automaton", "strings", "general", "byt5-tiny")},
    }.items():
        recorded = {
            figures[field] for figures in kept.values() if isinstance(figures.get(field), str)
        }
        assert recorded == {ff.load_model(name).fingerprint()}
    assert "utterance" not in json.dumps(kept)


@pytest.mark.parametrize(
    "name", ["adapt.slurm", "pretrain.slurm", "byt5_large.slurm", "cloud_tpu.sh"]
)
def test_job_files_are_valid_shell(name):
    assert subprocess.run(["bash", "-n", helpers.ROOT / "launch" / name]).returncode == 0
