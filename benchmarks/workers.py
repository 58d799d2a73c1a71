"""Processes that keep their compiled programs between timings, and what they are asked to time."""

import contextlib
import multiprocessing
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent import futures
from pathlib import Path
from typing import Any

import jax
import numpy as np
import workloads

from fastflex_jax.engine.runner import Engine, Job
from fastflex_jax.learners.ensemble.method import EnsembleMethod
from fastflex_jax.sessions.turns import Session
from fastflex_jax.storage.cache import cache_compilation
from fastflex_jax.system import runtime

# A worker's own copy of the method. Sending it anew would make the engine set it up anew.
_held: dict[str, EnsembleMethod] = {}


@contextlib.contextmanager
def empty_caches() -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="fastflex-benchmark-") as folder:
        yield folder


def start(method: EnsembleMethod, cores: Sequence[int], caches: str) -> futures.Executor:
    """A process that may use only `cores`."""
    context = multiprocessing.get_context("spawn")
    return futures.ProcessPoolExecutor(1, context, _set_up, (method, cores, caches))


def _set_up(method: EnsembleMethod, cores: Sequence[int], caches: str) -> None:
    for thread in Path("/proc/self/task").iterdir():
        os.sched_setaffinity(int(thread.name), cores)
    os.environ["FASTFLEX_CACHE"] = os.environ["TORCHINDUCTOR_CACHE_DIR"] = caches
    cache_compilation()
    runtime.one_core_per_program()
    runtime.repeat_exactly_on_gpus()
    _held["method"] = method


def time_engine(sessions: Sequence[Session], width: int | None, changes: dict[str, Any]) -> float:
    """Seconds for whole sessions: predicting, selecting and training."""
    method = workloads.with_settings(_held["method"], **changes)
    jobs = [Job(None, _examples(session), method.learner, method.program) for session in sessions]
    began = time.perf_counter()
    Engine(width).run(jobs)
    return time.perf_counter() - began


def time_live_turns(sessions: Sequence[Session], turns: Sequence[tuple[int, int]]) -> float:
    """Seconds to predict and learn each (session, turn), one at a time, as a live speaker would."""
    method, seconds = _held["method"], 0.0
    for session, index in turns:
        learner, untrained = method.learner(), workloads.with_settings(method, steps=0).learner()
        *earlier, (request, target) = _examples(sessions[session])[: index + 1]
        for example in earlier:
            untrained.learn(*example)
        learner.restore(earlier, untrained.snapshot())
        began = time.perf_counter()
        learner.predict(request)
        learner.learn(request, target)
        seconds += time.perf_counter() - began
    return seconds


def time_peer(name: str, works: Sequence[workloads.Work]) -> float:
    """Seconds of training alone. A peer is not charged for predicting or selecting."""
    seconds = 0.0
    for work in works:
        peer = _peer(name, work)
        began = time.perf_counter()
        peer.train(work.examples, work.fits)
        seconds += time.perf_counter() - began
    return seconds


def peer_update(name: str, work: workloads.Work) -> workloads.Arrays:
    peer = _peer(name, work, exact=True)
    peer.train(work.examples, work.fits)
    return peer.copies()


def _examples(session: Session) -> list[tuple[Any, Any]]:
    return [(turn.request, turn.target) for turn in session.turns]


def _peer(name: str, work: workloads.Work, exact: bool = False) -> Any:
    # Imported here, so that PyTorch counts in neither the time nor the memory of our workers.
    import torch
    import torch_peers

    torch.set_num_threads(runtime.usable_cores())
    torch.set_flush_denormal(True)  # As XLA does.
    if torch_peers.DEVICE == "cuda":  # JAX's default there is TF32.
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = not exact
    method = _held["method"]
    kind = {"copy_by_copy": torch_peers.CopyByCopy, "batched": torch_peers.Batched}[name]
    return kind(method.model.module, work.frozen, work.copies, method.settings)


def matrix_product_flops() -> float:
    """What this worker's device does in a second on a large float32 product."""
    size = 1024 if jax.default_backend() == "cpu" else 8192
    matrix, product = jax.device_put(np.ones((size, size), np.float32)), jax.jit(lambda m: m @ m)
    times = []
    for _ in range(20):
        began = time.perf_counter()
        product(matrix).block_until_ready()
        times.append(time.perf_counter() - began)
    return 2 * size**3 / float(np.median(times))
