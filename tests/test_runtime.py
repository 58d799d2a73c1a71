import os
import subprocess

import pytest

from fastflex_jax import runtime
from tests import helpers


@pytest.mark.parametrize(
    ("settings", "cores"),
    [
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu.max": "250000 100000"}, 3),
        ({"job/cpu.max": "50000 100000", "job/task/cpu.max": "max 100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_cores_are_counted_within_a_quota(tmp_path, monkeypatch, settings, cores):
    for name, text in {**settings, "own": "0::/job/task"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(runtime, "_CGROUPS", tmp_path)
    monkeypatch.setattr(runtime, "_MEMBERSHIP", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert runtime.usable_cores() == cores


def test_a_damaged_compiled_program_is_replaced(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTFLEX_CACHE", str(tmp_path))
    code = """
import jax, types
from fastflex_jax.cli import shell
def main(call):
    shell.start_devices(call.flags, online=False)
    print(jax.jit(lambda x: x + 1)(1))
shell.run("", types.SimpleNamespace(define_flags=id, main=main), [])
"""
    helpers.finish(helpers.start("-c", code))
    (entry,) = tmp_path.glob("compiled/*-cache")
    entry.write_bytes(b"damaged")
    assert "compilation cache" not in helpers.finish(helpers.start("-c", code))
    assert entry.read_bytes() != b"damaged"


@pytest.mark.parametrize("job", sorted(helpers.ROOT.glob("launch/*.slurm")), ids=lambda p: p.stem)
@pytest.mark.parametrize("status", [0, 1, 143])
def test_a_slurm_job_passes_on_its_cpus_and_requeues_at_the_time_limit(tmp_path, job, status):
    for name, code in (("srun", status), ("scontrol", 0)):
        (tmp_path / name).write_text(f'#!/bin/sh\necho {name} "$@"\nexit {code}\n')
        (tmp_path / name).chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.defpath}", "SLURM_CPUS_PER_TASK": "8", "SLURM_JOB_ID": "7"}
    ran = subprocess.run(["bash", job], env=env, cwd=helpers.ROOT, capture_output=True, text=True)
    assert ran.returncode == status
    assert ran.stdout.startswith("srun --cpus-per-task=8 ")
    assert ("scontrol requeue 7" in ran.stdout) == (status == 143)
    asked = dict(
        s[10:].split("=") for s in job.read_text().split("\n") if "-per-node=" in s and s[1] == "S"
    )
    assert asked["ntasks-per-node"] == asked["gpus-per-node"]
