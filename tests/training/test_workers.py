import subprocess

import pytest

from fastflex_jax import trainings
from tests import helpers


@pytest.mark.slow
def test_a_killed_run_leaves_no_worker_behind():
    code = """
import itertools, os, time
from fastflex_jax.training import workers
results = workers.map_ahead(os.getpid, itertools.repeat(()), 10**6, 1, 1)
print(next(results), flush=True)
time.sleep(300)
"""
    process = helpers.start("-c", code)
    try:
        assert int(process.stdout.readline()) != process.pid
    finally:
        process.kill()
    try:
        process.communicate(timeout=60)  # The worker shares this pipe, which closes once it ends.
    except subprocess.TimeoutExpired:
        pytest.fail("the worker outlived its parent")


@pytest.mark.parametrize(("options", "size"), [({}, 8), ({"batch_size": 2}, 2)])
def test_only_a_default_batch_grows_to_fill_the_devices(options, size):
    assert trainings.choose(arch="meta", devices=8, **options).recipe.batch_size == size
