import signal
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


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_the_first_pools_workers_outlast_a_signal_to_the_whole_job(number):
    code = f"""
import itertools, os, signal
from fastflex_jax.training import workers
signal.signal({number:d}, lambda *_: None)
results = workers.map_ahead(os.getpid, itertools.repeat(()), 10**6, 1, 1)
first = next(results)
os.killpg(0, {number:d})
assert set(itertools.islice(results, 200)) == {{first}}
results.close()
"""
    helpers.finish(helpers.start("-c", code, start_new_session=True))
