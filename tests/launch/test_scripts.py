import functools
import importlib
import json
import operator
import subprocess
import types

import numpy as np
import pytest
import suite
import write_docs

import fastflex_jax as ff
from fastflex_jax.cli import shell
from fastflex_jax.domains.blocks.corpus import Corpus
from fastflex_jax.domains.json.states import JSON
from fastflex_jax.engine.runner import Engine
from fastflex_jax.learners.ensemble.method import EnsembleMethod
from fastflex_jax.online.regimes import Regime
from fastflex_jax.online.settings import Settings
from tests import helpers


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Made-up data in the layout of the public data."""
    root = tmp_path_factory.mktemp("data")
    helpers.write_speakers(root / "shrdlurn")
    helpers.write_regset(root / "regset")
    helpers.write_string_editors(root / "strings")
    helpers.write_conversations(root)
    helpers.write_forms(root)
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


def scripts(folder):
    paths = (helpers.ROOT / folder).glob("*.py")
    return sorted(f"{folder}/{p.name}" for p in paths if "EXPERIMENT = " in p.read_text("utf-8"))


# For one script of each family, the way to one of its figures, and its value on the made-up data.
FIGURES = {
    "launch/bundle_meta.py": (("parameters",), 41_158),
    "launch/regset_automaton.py": (("cells", "Exploration → Exploration", 0, "accuracy"), 2 / 3),
    "launch/regset_languages.py": (("star_free",), [2, 7, 31, 154]),
    # The second of the made-up dialogue's two turns changes nothing.
    "launch/suite.py": (("rows", "unchanged", "SGD", "online_accuracy"), 1 / 2),
    "benchmarks/accelerator.py": (("runs", "sweep", "turns"), 12),
    "benchmarks/t5_memory.py": (("bytes", "weights"), 4 * 572_896),
}
ONLY = {"launch/suite.py": "crf,parser,unchanged"}
EVERY_SCRIPT = [*scripts("launch"), *scripts("benchmarks")]
# Other tests train the same networks.
TRAINING = {"launch/regset_automaton.py", "benchmarks/t5_memory.py"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "script", [s if s in FIGURES.keys() - TRAINING else helpers.thorough(s) for s in EVERY_SCRIPT]
)
def test_a_script_at_its_tiny_size(script, data, tmp_path, monkeypatch):
    if script.endswith("accelerator.py"):  # The test of speed.py compiles the same PyTorch peer.
        monkeypatch.setenv("TORCHDYNAMO_DISABLE", "1")
    if script.endswith("speed.py"):
        pytest.importorskip("torch", reason="needs the benchmarks extra")
    experiment = write_docs.script(script).EXPERIMENT
    flags = ["--tiny", f"--data={data}", f"--out={tmp_path}"]
    if script in ONLY:
        flags.append(f"--only={ONLY[script]}")
    if script.startswith("benchmarks"):
        helpers.finish(helpers.start(script, *flags))
    else:
        assert shell.run(script, experiment, flags) == 0
    figures = helpers.read_json(tmp_path / "results.json")["figures"]
    if script in FIGURES:
        way, expected = FIGURES[script]
        assert functools.reduce(operator.getitem, way, figures) == pytest.approx(expected, abs=0.01)
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<table>" in report
    assert all(section.title.split("'")[0] in report for section in experiment.present(figures))


def test_the_language_model_of_the_suite_answers_a_sample_after_the_turns_before_each(monkeypatch):
    class Counting:
        def __init__(self, name):
            self.seen = 0

        def predict(self, state, utterance):
            return [self.seen]

        def learn(self, state, utterance, target):
            self.seen += 1

    monkeypatch.setattr(suite.runpy, "run_path", lambda path: {"FewShot": Counting})
    session = ff.Session("", tuple(ff.Turn([-1], "count", [n]) for n in range(30)))
    cell = suite.prompted(types.SimpleNamespace(engine=Engine()), JSON, [session], suite.Size())
    assert (cell["turns"], cell["online_accuracy"]) == (12, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("adapt", "optimizer"), [("embeddings", "adam"), helpers.thorough("all", "sgd")]
)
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


@pytest.mark.slow
def test_the_docs_and_defaults_are_those_of_the_kept_results():
    for path, text in write_docs.generated_files().items():
        assert path.exists() if path.suffix == ".svg" else path.read_text("utf-8") == text, path


def test_the_kept_results_are_of_the_bundled_models_and_quote_no_speaker():
    kept = {
        p.stem: json.loads(p.read_text("utf-8"))["figures"] for p in write_docs.KEPT.glob("*.json")
    }
    # The ablation is of release 0.2.0's model, from which the bundled one was trained.
    assert kept["meta_ablation"].pop("meta") == "a76d771fedda9fe6"
    assert kept["bundle_meta"]["blocks"] == ff.load_model("meta").fingerprint()
    for field, name in {
        "model": "seq2conv",
        **{n: n for n in ("prior", "meta", "automaton", "strings", "general", "byt5-tiny")},
        "edits": "edits",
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
