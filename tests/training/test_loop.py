import asyncio
import errno
import json
import shutil
import threading
from pathlib import Path

import jax
import numpy as np
import optax
import orbax.checkpoint as ocp
import pytest
from orbax.checkpoint._src.futures.future import CommitFuture

from fastflex_jax.errors import FastflexError, StoppedError
from fastflex_jax.training import batches
from fastflex_jax.training.loop import Hooks, Schedule, train
from fastflex_jax.training.steps import Total
from tests import helpers

SCHEDULE = Schedule(steps=60, validate_every=20, min_sharded_size=32)


class Regression:
    """Its loss uses the key, and its best validation score comes before its last."""

    def __init__(self):
        self.x = np.random.default_rng(0).normal(size=(50, 8)).astype("f")
        self.steps = []

    def initial_params(self, key):
        return {"w": 0.01 * jax.random.normal(key, (8, 8))}

    def loss(self, params, batch, key):
        noisy = params["w"] + 0.01 * jax.random.normal(key, (8, 8))
        return Total(((batch @ noisy - batch) ** 2).sum(), batch.any(-1).sum())

    def score(self, params, batch):
        error = ((batch @ params["w"] - 0.4 * batch) ** 2).sum()
        return Total(-error, batch.any(-1).sum()), Total(error, batch.any(-1).sum())

    def training_batch(self, step):
        self.steps.append(step)
        return self.x[batches.rows_at(step, size=50, batch_size=6, seed=0)]

    def validation_batches(self):
        return [self.x[:7]]


def run(folder, stop_at=None, task=None, optimizer=None):
    stop = threading.Event()
    hooks = Hooks(stop, lambda metrics: metrics["step"] == stop_at and stop.set())
    return train(task or Regression(), optimizer or optax.adam(0.01), SCHEDULE, folder, hooks)


def run_elsewhere(folder):
    """For another process: resumes, and reports how the weights and Adam's state were split."""
    folder, layouts = Path(folder), {}

    def watch(updates, state, params):
        for name, array in {"w": params["w"], "mu": state[0].mu["w"]}.items():
            jax.debug.inspect_array_sharding(
                array, callback=lambda s, name=name: layouts.update({name: s.shard_shape((8, 8))})
            )
        return adam.update(updates, state, params)

    adam, task = optax.adam(0.01), Regression()
    jax.config.update("jax_enable_compilation_cache", False)
    trained = run(folder, task=task, optimizer=optax.GradientTransformation(adam.init, watch))
    (folder / "seen.json").write_text(json.dumps([trained.history, task.steps[0], layouts]))


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return run(tmp_path_factory.mktemp("whole"))


@pytest.fixture
def stopped(tmp_path):
    with pytest.raises(StoppedError, match="step 30"):
        run(tmp_path, stop_at=20)
    return tmp_path


def test_each_pass_holds_every_row_once_in_a_new_order():
    rows = np.concatenate([batches.rows_at(s, size=10, batch_size=4, seed=0) for s in range(5)])
    assert sorted(rows[:10]) == sorted(rows[10:]) == list(range(10))
    assert rows[:10].tolist() != rows[10:].tolist()


def test_the_best_weights_are_kept_and_not_the_last(whole):
    assert whole.best == max(whole.history, key=lambda v: v.accuracy) != whole.history[-1]
    total, _ = Regression().score(whole.params, Regression().x[:7])
    assert total.value / total.weight == pytest.approx(whole.best.accuracy, rel=1e-4)


def test_resuming_is_bit_for_bit_and_repeats_no_batch(whole, stopped):
    task = Regression()
    np.testing.assert_equal(run(stopped, task=task), whole)
    assert task.steps == list(range(30, 60))


@pytest.mark.slow
def test_resuming_on_four_devices_shards_the_state_and_agrees_within_rounding(whole, stopped):
    code = "import sys; from tests.training import test_loop; test_loop.run_elsewhere(sys.argv[1])"
    helpers.finish(helpers.start("-c", code, stopped, devices=4))
    history, first_step, layouts = helpers.read_json(stopped / "seen.json")
    np.testing.assert_allclose(history, whole.history, rtol=1e-4)
    assert first_step == 30
    assert layouts == {"w": [2, 8], "mu": [2, 8]}


def test_a_half_written_checkpoint_costs_only_its_own_steps(whole, stopped):
    shutil.copytree(stopped / "30", stopped / "40.orbax-checkpoint-tmp")
    for file in (stopped / "30" / "state").rglob("*"):
        if file.is_file():
            file.write_bytes(file.read_bytes()[:10])
    task = Regression()
    np.testing.assert_equal(run(stopped, task=task), whole)
    assert task.steps[0] == 20


def test_a_full_disk_loses_nothing_that_was_saved(whole, stopped, monkeypatch):
    slow_write_ended = threading.Event()

    async def write_slowly():
        await asyncio.sleep(1)
        slow_write_ended.set()

    async def fail():
        raise OSError(errno.ENOSPC, "No space left on device")

    async def full(*_, **__):
        return [CommitFuture(fail()), CommitFuture(write_slowly())]

    with monkeypatch.context() as patch:
        patch.setattr(ocp.JsonCheckpointHandler, "async_save", full)
        with pytest.raises(FastflexError, match=r"cannot save step 40.*No space left"):
            run(stopped)
    task = Regression()  # The next try starts at once, while a write of the failed one goes on.
    np.testing.assert_equal(run(stopped, task=task), whole)
    assert task.steps[0] == 30
    assert slow_write_ended.wait(5)


def test_a_save_outlasts_the_writers_of_a_failed_one(whole, stopped, monkeypatch):
    save, faults = ocp.JsonCheckpointHandler.async_save, [errno.ENOTEMPTY]

    async def busy(*arguments, **options):
        if faults:
            raise OSError(faults.pop(), "Directory not empty")
        return await save(*arguments, **options)

    monkeypatch.setattr(ocp.JsonCheckpointHandler, "async_save", busy)
    np.testing.assert_equal(run(stopped), whole)
    assert not faults


@pytest.mark.parametrize(("failures", "first_step"), [(1, 30), (3, 20)])
def test_a_failed_read_deletes_no_checkpoint(whole, stopped, monkeypatch, failures, first_step):
    restore, left = ocp.CheckpointManager.restore, iter(range(failures, -99, -1))

    def flaky(*arguments, **options):
        if next(left) > 0:
            raise OSError(errno.EIO, "Input/output error")
        return restore(*arguments, **options)

    monkeypatch.setattr(ocp.CheckpointManager, "restore", flaky)
    notes, task = (stopped / "30" / "notes" / "metadata").read_text(), Regression()
    np.testing.assert_equal(run(stopped, task=task), whole)
    assert task.steps[0] == first_step
    kept = [path.read_text() for path in stopped.glob("unread-30-*/notes/metadata")]
    assert kept == [notes] * (first_step == 20)


def test_a_non_finite_loss_stops_training(tmp_path):
    task = Regression()
    with pytest.raises(FastflexError, match="non-finite"):
        run(tmp_path, task=task, optimizer=optax.sgd(1e30))
    assert len(task.steps) == 10
