import os
import subprocess

import pytest

from tests import helpers


def test_cores_are_those_that_the_process_may_use():
    code = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
    code += "from fastflex_jax.system import runtime; print(runtime.usable_cores())"
    assert helpers.finish(helpers.start("-c", code)).split()[-1] == "1"


@pytest.mark.slow
def test_a_damaged_compiled_program_costs_only_a_compilation(tmp_path, monkeypatch):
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
    assert helpers.finish(helpers.start("-c", code)).split()[-1] == "2"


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


@pytest.mark.slow
def test_every_kind_of_program_gives_the_same_result_under_the_options_that_users_get(monkeypatch):
    code = """
import jax, numpy as np, typing, fastflex_jax as ff
from fastflex_jax.system import compilation
from tests import helpers
print(sum(map(bool, map(compilation.options, typing.get_args(compilation.Kind)))))
x = np.arange(4096.0, dtype="f").reshape(64, 64) / 4096
for kind in typing.get_args(compilation.Kind):
    print(compilation.jit(jax.grad(lambda w: jax.nn.logsumexp(w @ w)), kind)(x).sum())
model, turns = helpers.random_model(), helpers.small_session(0, 3).turns
ensemble = ff.make_learner(model=model, copies=2, steps=3, optimizer="sgd")
for learner in (ensemble, ff.make_learner()):
    learner.learn(*turns[0])
    print(learner.rank(*turns[1].request)[0].probability)
"""
    plain = helpers.finish(helpers.start("-c", code)).split()[-8:]
    for name in ("JAX_DISABLE_MOST_OPTIMIZATIONS", "XLA_FLAGS"):
        monkeypatch.delenv(name, raising=False)
    usual = helpers.finish(helpers.start("-c", code)).split()[-8:]
    assert (plain[0], usual[0]) == ("0", "5")
    assert list(map(float, usual[1:])) == pytest.approx(list(map(float, plain[1:])), rel=1e-3)
