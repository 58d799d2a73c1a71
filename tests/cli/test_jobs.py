"""Real processes: several devices, several hosts, and signals."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest

from fastflex_jax.cli import main, shell
from fastflex_jax.models.folders import load_model
from tests import helpers

PRETRAIN = [
    *("pretrain", "--width=8", "--conv_layers=1", "--train_size=500", "--held_out_size=50"),
    *("--batch_size=8", "--steps=600", "--validate_every=100"),
]


@pytest.fixture(scope="module")
def adapt(tmp_path_factory, tiny_model_folder):
    folder = tmp_path_factory.mktemp("sessions")
    for seed in range(12):
        helpers.write_session(folder, helpers.small_session(seed, turns=8 + seed))
    # At this rate training is chaotic, so a change in the last bit would change predictions.
    settings = [
        "--copies=2",
        "--steps=60",
        "--optimizer=sgd",
        "--learning_rate=0.2",
        "--select=greedy",
    ]
    return [
        "adapt",
        f"--sessions={folder}",
        f"--model={tiny_model_folder}",
        "--adapt=all",
        *settings,
    ]


@pytest.fixture(scope="module")
def expected(adapt, tmp_path_factory):
    """The predictions of an undisturbed run on one device, by tile width."""
    found = {}
    for width in (1, 2):
        out = tmp_path_factory.mktemp("expected")
        assert main.run([*adapt, f"--tile_width={width}", f"--out={out}"]) == 0
        found[width] = (out / "predictions.jsonl").read_text()
    return found


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    out = tmp_path_factory.mktemp("pretrained")
    assert main.run([*PRETRAIN, f"--out={out}"]) == 0
    return out


def finished_sessions(out):
    return {path: path.stat().st_mtime_ns for path in out.glob("progress/*.json")}


@pytest.mark.slow
@pytest.mark.parametrize("width", [helpers.thorough(1), 2])
def test_four_devices_predict_what_one_does(adapt, expected, tmp_path, width):
    helpers.finish(
        helpers.start_fastflex(*adapt, f"--tile_width={width}", f"--out={tmp_path}", devices=4)
    )
    assert helpers.read_json(tmp_path / "results.json")["device"]["count"] == 4
    assert (tmp_path / "predictions.jsonl").read_text() == expected[width]


@pytest.mark.thorough
def test_one_core_predicts_what_all_do(adapt, expected, tmp_path):
    code = "import os, sys; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
    code += "from fastflex_jax.cli import main; sys.exit(main.run(sys.argv[1:]))"
    helpers.finish(helpers.start("-c", code, *adapt, "--tile_width=2", f"--out={tmp_path}"))
    assert (tmp_path / "predictions.jsonl").read_text() == expected[2]


@pytest.mark.slow
@pytest.mark.parametrize("width", [helpers.thorough(1), 2])
def test_two_processes_predict_what_one_does(adapt, expected, tmp_path, width):
    helpers.on_two_processes(*adapt, f"--tile_width={width}", f"--out={tmp_path}")
    assert helpers.read_json(tmp_path / "results.json")["device"]["hosts"] == 2
    assert (tmp_path / "predictions.jsonl").read_text() == expected[width]


@pytest.mark.slow
@pytest.mark.parametrize("width", [1, helpers.thorough(2)])
def test_adaptation_survives_kills_and_a_change_of_devices(
    adapt, expected, tmp_path, capsys, width
):
    command, kept = [*adapt, f"--tile_width={width}", f"--out={tmp_path}"], {}
    for sessions, how in [
        (0, signal.SIGKILL),
        (1, signal.SIGTERM),
        (5, signal.SIGKILL),
        (12, signal.SIGKILL),
    ]:
        process = helpers.start_fastflex(*command, devices=2 if sessions == 5 else 1)
        helpers.wait_until(
            lambda n=sessions: (
                (tmp_path / "run.json").exists() and len(finished_sessions(tmp_path)) >= n
            ),
            process,
        )
        if sessions == 0:
            process.send_signal(signal.SIGSTOP)
            assert main.run(command) == shell.BAD_INPUT
            assert "in use by another run" in capsys.readouterr().err
        process.send_signal(how)
        helpers.finish(process, shell.STOPPED if how == signal.SIGTERM else -how)
        assert finished_sessions(tmp_path).items() >= kept.items()
        kept = finished_sessions(tmp_path)
    assert main.run(command) == 0
    assert finished_sessions(tmp_path) == kept
    assert (tmp_path / "predictions.jsonl").read_text() == expected[width]
    batches = helpers.read_json(tmp_path / "results.json").get("batches", [])
    assert {batch["width"] for batch in batches} == {width} - {1}


@pytest.mark.slow
def test_pretraining_resumes_bit_for_bit_after_signals(pretrained, tmp_path):
    command = [*PRETRAIN, f"--out={tmp_path}"]
    for pattern, how in [("100", signal.SIGTERM), ("300*", signal.SIGKILL)]:
        process = helpers.start_fastflex(*command)
        helpers.wait_until(lambda name=pattern: any(tmp_path.glob(f"progress/{name}")), process)
        process.send_signal(how)
        helpers.finish(process, shell.STOPPED if how == signal.SIGTERM else -how)
    assert main.run(command) == 0
    assert load_model(tmp_path).fingerprint() == load_model(pretrained).fingerprint()


@pytest.mark.slow
def test_pretraining_on_two_processes_agrees_within_rounding(tmp_path):
    command = [*PRETRAIN, "--steps=40", "--validate_every=20"]
    helpers.on_two_processes(*command, f"--out={tmp_path / 'two'}")
    assert main.run([*command, f"--out={tmp_path / 'one'}"]) == 0
    ours, theirs = (helpers.read_json(tmp_path / out / "results.json") for out in ("two", "one"))
    assert ours["device"]["hosts"] == 2
    np.testing.assert_allclose(
        ours["history"][-1]["loss"], theirs["history"][-1]["loss"], rtol=1e-4
    )


@pytest.mark.slow
def test_a_meta_learner_with_workers_is_stopped_resumes_on_more_devices_and_plays(
    fastflex, tmp_path
):
    out = tmp_path / "m"
    command = [
        *("pretrain", "--arch=meta", "--width=4", "--held_out_size=1", "--steps=8"),
        "--validate_every=2",
        f"--out={out}",
    ]
    assert "no option 'dropout'" in fastflex("pretrain --arch meta --dropout 0 --out m", status=2)
    process = helpers.start_fastflex(*command, "--workers=1", start_new_session=True)
    helpers.wait_until(lambda: any(out.glob("progress/[1-7]")), process)
    tasks = Path(f"/proc/{process.pid}/task").glob("*/children")
    workers = [Path("/proc", pid, "cmdline") for each in tasks for pid in each.read_text().split()]
    os.killpg(process.pid, signal.SIGTERM)
    helpers.finish(
        process, shell.STOPPED
    )  # The workers share its pipe, which closes once they end.
    assert workers
    assert not any(each.exists() and each.read_bytes() for each in workers)
    helpers.finish(helpers.start_fastflex(*command, "--workers=0", devices=8))
    assert helpers.read_json(out / "results.json")["config"]["batch_size"] == 4
    assert "first five guesses" in fastflex("adapt --sessions in --model m --out o")
