"""Runs many sessions at once, over every core, device and host."""

import collections
import dataclasses
import itertools
import json
import threading
import time
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import Any, NamedTuple

import jax

from fastflex_jax import runtime
from fastflex_jax.errors import InputError, StoppedError
from fastflex_jax.online import tiles
from fastflex_jax.online.journal import Journal, Paused
from fastflex_jax.online.loop import Learner, Lesson, predict_then_learn


class Job(NamedTuple):
    """One session under one setting.

    Attributes:
      key: names the job in the journal. Jobs with one key must give the same predictions.
    """

    key: str
    make_learner: Callable[[tiles.Tiler], Learner]
    lessons: Sequence[Lesson]


@dataclasses.dataclass(frozen=True)
class Engine:
    """Each session is ordinary code in a thread of its own, and a `Tiler` batches their calls.

    Attributes:
      tile_width: sessions in a tile. The default depends on the kind of device.
      journal: where progress is kept and found. Several hosts need one that they all see.
      stop: once it is set, sessions are saved after their current turn, and `run` raises.
      on_turns: called with the number of turns that this host has just done, or found done.
    """

    tile_width: int = dataclasses.field(default_factory=tiles.default_width)
    journal: Journal | None = None
    stop: threading.Event = dataclasses.field(default_factory=threading.Event)
    on_turns: Callable[[int], object] = lambda _: None

    def run(self, jobs: Sequence[Job]) -> list[list[Any]]:
        """Each job's predictions, as JSON values. Every host passes the same jobs."""
        if jax.process_count() > 1 and self.journal is None:
            raise InputError("a run on several hosts needs a journal to share its results")
        # Longest first, so that the last sessions to finish are short.
        distinct = sorted({job.key: job for job in jobs}.values(), key=lambda j: -len(j.lessons))
        results: dict[str, list[Any]] = {}
        self._collect(distinct, results)
        mine = distinct[jax.process_index() :: jax.process_count()]
        self._work(collections.deque(job for job in mine if job.key not in results), results)
        while len(results) < len(distinct):
            if self.stop.is_set():
                raise StoppedError("stopped and saved")
            time.sleep(0.2)  # Other hosts are still working.
            self._collect(distinct, results)
        return [results[job.key] for job in jobs]

    def _collect(self, jobs: Sequence[Job], results: dict[str, list[Any]]) -> None:
        if self.journal is None:
            return
        for job in jobs:
            if job.key not in results and (found := self.journal.finished(job.key)) is not None:
                results[job.key] = found
                self.on_turns(len(found))

    def _work(self, queue: collections.deque[Job], results: dict[str, list[Any]]) -> None:
        devices = jax.local_devices()
        # At these sizes, splitting one program over cores costs more than it saves.
        workers = max(len(devices), runtime.usable_cores() if devices[0].platform == "cpu" else 0)
        # With spare callers, a tile fills even when some sessions have another shape.
        callers = 1 if self.tile_width == 1 else 2 * self.tile_width
        callers = min(callers, -(-len(queue) // workers))
        tilers = [
            tiles.Tiler(self.tile_width, device, callers)
            for device in itertools.islice(itertools.cycle(devices), workers)
        ]
        failed = threading.Event()
        with futures.ThreadPoolExecutor(max(workers * callers, 1)) as pool:
            threads = [
                pool.submit(self._serve, tiler, queue, results, failed)
                for tiler in tilers * callers
            ]
            try:
                for thread in futures.as_completed(threads):
                    thread.result()
            except BaseException:
                failed.set()
                raise

    def _serve(
        self,
        tiler: tiles.Tiler,
        queue: collections.deque[Job],
        results: dict[str, list[Any]],
        failed: threading.Event,
    ) -> None:
        try:
            while not (self.stop.is_set() or failed.is_set()):
                try:
                    job = queue.popleft()
                except IndexError:
                    return
                if (predictions := self._play(job, tiler, failed)) is not None:
                    results[job.key] = predictions
        finally:
            tiler.leave()

    def _play(self, job: Job, tiler: tiles.Tiler, failed: threading.Event) -> list[Any] | None:
        """Plays a session from where it was left. Returns None if it had to pause."""
        learner, predictions = job.make_learner(tiler), []
        if self.journal and (paused := self.journal.paused(job.key)):
            predictions = paused.predictions
            learner.restore(job.lessons[: len(predictions)], paused.snapshot)
            self.on_turns(len(predictions))
        for prediction in predict_then_learn(learner, job.lessons[len(predictions) :]):
            # Through JSON, so that a fresh prediction equals one read from the journal.
            predictions.append(json.loads(json.dumps(prediction)))
            self.on_turns(1)
            if len(predictions) < len(job.lessons) and (self.stop.is_set() or failed.is_set()):
                if self.journal:
                    self.journal.pause(job.key, Paused(predictions, learner.snapshot()))
                return None
        if self.journal:
            self.journal.finish(job.key, predictions)
        return predictions
