"""`--overwrite` removes only what a recorded run wrote, and only for a valid new run."""

import shutil

import hypothesis
import pytest
from hypothesis import strategies as st

from fastflex_jax.cli import main
from tests import helpers

PRETRAIN = (
    "pretrain --arch bow2conv --width 4 --conv_layers 1 --train_size 64 --held_out_size 8 "
    "--steps 4 --validate_every 2"
)
GENERATE = "regset generate --sets explore --max_operators 2 --regexes 4,2,2 --strings 2,2,2"
COMMANDS = {
    "adapt": "adapt --sessions in --learner memory",
    "sweep": "sweep --sessions in --learner memory --seed 0,1",
    "demo": "demo",
    "pretrain": PRETRAIN,
    "compare": "compare first",
    "regset generate": GENERATE,
    "regset train": "regset train --arch automaton --data hard --width 4 --steps 2 --starts 2",
    "regset evaluate": "regset evaluate --data hard --predictions outputs.txt",
}
MARKS = {
    "demo": pytest.mark.slow,
    "regset train": pytest.mark.thorough,
    "pretrain": pytest.mark.slow,
}
COMPARED = {"run.json", "results.json", "report.html", "table.csv", "table.tex"}
COMPARED |= {"figures/accuracy_by_turn.svg"}
FOLDERS = [
    "",
    "figures",
    "progress",
    "progress/batches",
    "progress/start_0",
    "hard",
    "explore",
    "model",
]
NAMES = ["notes.md", "test.jsonl", "tokenizer.json", "predictions.jsonl", "a.json", ".a.partial"]


def contents(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in found}


def test_the_property_test_covers_every_command_that_overwrites(fastflex):
    names = [f"{a} {b}".strip() for a, inner in main.COMMANDS.items() for b in inner or [""]]
    assert {name for name in names if "--overwrite:" in fastflex(f"{name} --help")} == set(COMMANDS)


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [pytest.param(name, marks=MARKS.get(name, ())) for name in COMMANDS],
)
def test_other_files_survive(fastflex, tmp_path, command, monkeypatch):
    helpers.write_regset(tmp_path)
    (tmp_path / "outputs.txt").write_text("True\n" * 6)
    fastflex(f"{COMMANDS['adapt']} --out first")
    monkeypatch.setattr("fastflex_jax.sessions.codecs.NeuralLearner.learn", skip_learning)
    fastflex(f"{COMMANDS[command]} --out earlier")
    written, out = contents(tmp_path / "earlier"), tmp_path / "out"

    @hypothesis.settings(max_examples=2, phases=[hypothesis.Phase.generate])
    @hypothesis.given(
        st.sets(st.tuples(st.sampled_from(FOLDERS), st.sampled_from(NAMES)), min_size=25)
    )
    def check(places):
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(tmp_path / "earlier", out)
        mine = {
            name: name.encode() for p in places if (name := "/".join(p).lstrip("/")) not in written
        }
        for name, data in mine.items():
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (out / name).write_bytes(data)
        fastflex(f"{COMMANDS[command]} --out out --overwrite")
        assert contents(out).items() >= mine.items()
        fastflex("compare first --out out --overwrite")
        assert contents(out).keys() - COMPARED == mine.keys()

    check()


def skip_learning(*_):
    """Learning is slow to compile, and writes no file."""


@pytest.mark.parametrize("name", ["checkpoint", "results", "unfinished"])
def test_a_run_of_the_first_release_is_removed_whole(fastflex, tmp_path, name):
    out = shutil.copytree(helpers.ROOT / "tests/compatibility/version_1" / name, tmp_path / "out")
    fastflex(f"{GENERATE} --out out --overwrite")
    assert {path.name for path in out.iterdir()} == {
        *(".lock", "explore", "run.json", "results.json", "report.html")
    }


def test_an_impossible_run_leaves_the_old_one(fastflex, tmp_path):
    fastflex(f"{GENERATE} --out out")
    before = contents(tmp_path / "out")
    fastflex(f"{GENERATE} --regexes 500,2,2 --out out --overwrite", status=2)
    assert contents(tmp_path / "out") == before
    assert "already holds this run" in fastflex(f"{GENERATE} --out out")


def test_inputs_are_never_replaced(fastflex, tmp_path):
    fastflex(f"{PRETRAIN} --out model")
    fastflex(f"{GENERATE} --out sets")
    before = contents(tmp_path)
    for line in (
        "adapt --sessions in --model model --out model",
        "adapt --sessions model/predictions.jsonl --learner memory --out ./in/../model",
        "regset evaluate --data sets/explore --out sets",
    ):
        assert "would replace its input" in fastflex(f"{line} --overwrite", status=2)
    assert contents(tmp_path) == before


def test_a_file_that_no_run_wrote_is_not_replaced(fastflex, tmp_path):
    (tmp_path / "in" / "report.html").write_text("mine")
    assert "no run recorded" in fastflex(f"{COMMANDS['adapt']} --out in --overwrite", status=2)
    (tmp_path / "out/progress/2024").mkdir(parents=True)
    (tmp_path / "out/progress/2024/notes.md").write_text("mine")
    assert "where checkpoints are kept" in fastflex(f"{PRETRAIN} --out out", status=2)
    assert (tmp_path / "out/progress/2024/notes.md").exists()


def test_results_beside_the_sessions_are_not_read_as_a_speaker(fastflex):
    assert "in 2 sessions" in fastflex(f"{COMMANDS['adapt']} --out in")
    assert "already holds this run" in fastflex(f"{COMMANDS['adapt']} --out in")
    assert "in 2 sessions" in fastflex(f"{COMMANDS['adapt']} --out in --overwrite")
