"""Runs many sessions at once, over every core, device and host."""

import collections
import dataclasses
import functools
import itertools
import threading
import time
from collections.abc import Callable, Hashable, Iterator, Sequence, Set
from concurrent import futures
from typing import Any, NamedTuple

import jax

from fastflex_jax.engine import planning
from fastflex_jax.engine.batched import Entry
from fastflex_jax.engine.codecs import Template, longest
from fastflex_jax.engine.journal import Journal, Progress
from fastflex_jax.engine.learners import Example, OnlineLearner, Prediction, predict_then_learn
from fastflex_jax.engine.programs import Program
from fastflex_jax.errors import InputError, StoppedError, require_range
from fastflex_jax.system import runtime

MAX_WIDTH = 1024
_PLAYING = set[int]()


class Job(NamedTuple):
    """One session under one setting. It needs a learner, a program, or both.

    Attributes:
      key: names the job in the journal. Jobs with one key must give the same predictions, and run
        once. A job with no key shares its result with no other, and is not kept.
      make_learner: runs the session live, turn by turn, on a CPU core of its own.
      program: runs it in a lane of a wide batch.
      is_thread_safe: whether other such learners may run beside it.
    """

    key: str | None
    examples: Sequence[Example]
    make_learner: Callable[[], OnlineLearner] | None = None
    program: Program | None = None
    is_thread_safe: bool = True


_Work = tuple[Job, Progress]


def default_width() -> int | None:
    """The k copies of one session fill a CPU core. An accelerator's width depends on the work."""
    return 1 if jax.default_backend() == "cpu" else None


def devices() -> list[Any]:
    """This host's devices. A CPU counts once for each core, since programs this small use one."""
    local = jax.local_devices()
    count = max(len(local), runtime.usable_cores() * (jax.default_backend() == "cpu"))
    return list(itertools.islice(itertools.cycle(local), count))


@dataclasses.dataclass(frozen=True)
class Engine:
    """
    Attributes:
      tile_width: the sessions that each device runs side by side. None chooses it for each batch.
      journal: where progress is kept and found. Several hosts need one that they all see.
      stop: once it is set, sessions are saved after their current turn or chunk, and `run` raises.
      on_turns: called with the number of turns that this host has just done, or found done.
    """

    tile_width: int | None = dataclasses.field(default_factory=default_width)
    journal: Journal | None = None
    stop: threading.Event = dataclasses.field(default_factory=threading.Event)
    on_turns: Callable[[int], object] = lambda _: None

    def __post_init__(self) -> None:
        if self.tile_width is not None:
            require_range("tile_width", self.tile_width, 1, MAX_WIDTH)

    def run(self, jobs: Sequence[Job]) -> list[list[Prediction]]:
        """Each job's predictions. Every host passes the same jobs."""
        if jax.process_count() > 1 and not (self.journal and all(job.key for job in jobs)):
            raise InputError("a run on several hosts needs a folder through which to share results")
        names = [job.key or number for number, job in enumerate(jobs)]
        work = {
            name: (job, Progress(len(job.examples), self.journal, job.key, self.on_turns))
            for name, job in zip(names, jobs, strict=True)
        }
        # Longest first, so that the last sessions to finish are short.
        ordered = sorted(work.values(), key=lambda pair: -len(pair[0].examples))
        for _, progress in ordered:
            progress.look_for_result()
        self._run_turn_by_turn([pair for pair in ordered if not self._is_wide(pair[0])])
        self._run_wide([pair for pair in ordered if self._is_wide(pair[0])])
        while _is_unfinished(ordered):
            self._wait_for_other_hosts()
        return [work[name][1].predictions for name in names]

    def plan(self, jobs: Sequence[Job]) -> list[planning.Batch]:
        """The wide batches that these jobs would run in, from their first turns."""
        wide = sorted(filter(self._is_wide, jobs), key=lambda job: -len(job.examples))
        work = [(job, Progress(len(job.examples))) for job in wide]
        return self._plan(self._entries(work, {progress for _, progress in work}))

    def _plan(self, entries: Sequence[Entry]) -> list[planning.Batch]:
        everywhere = len(devices()) * jax.process_count()
        return list(planning.plan(entries, self.tile_width, everywhere))

    def _entries(self, work: Sequence[_Work], mine: Set[Progress]) -> list[Entry]:
        """Encodes this host's sessions. The journal has the sizes of the others, or soon will."""
        # A sweep has the same session many times, and encodes it once.
        alike = _grouped(work, lambda job: (_program(job).batch_key, id(job.examples)))
        entries: dict[Progress, Entry] = {}
        for group in sorted(alike, key=lambda group: mine.isdisjoint(p for _, p in group)):
            (first, _), size, encoded = group[0], None, None
            if self.journal and first.key and mine.isdisjoint(p for _, p in group):
                while not (size := self.journal.size(first.key)) and _is_unfinished(group):
                    self._wait_for_other_hosts()
            if size is None:
                program, encoded = _program(first), _program(first).encode(first.examples)
                size = Template.holding(encoded.turns, longest(encoded.turns, program.shapes))
                if self.journal and first.key:
                    self.journal.note_size(first.key, size)
            for job, progress in group:
                entries[progress] = Entry(_program(job), job.examples, progress, size, encoded)
        return [entries[progress] for _, progress in work]

    def _wait_for_other_hosts(self) -> None:
        if self.stop.is_set():
            raise StoppedError("stopped and saved")
        time.sleep(0.2)

    def _is_wide(self, job: Job) -> bool:
        is_narrow = self.tile_width == 1 and jax.default_backend() == "cpu"
        return bool(job.examples and job.program and not (is_narrow and job.make_learner))

    def _run_turn_by_turn(self, work: Sequence[_Work]) -> None:
        mine = [(job, progress) for job, progress in _this_hosts(work) if progress.turns_left]
        for is_safe, threads in ((True, 0), (False, 1)):
            alike = [pair for pair in mine if pair[0].is_thread_safe == is_safe]
            self._on_threads([functools.partial(_play, *pair) for pair in alike], threads)

    def _run_wide(self, work: Sequence[_Work]) -> None:
        groups = _grouped(work, lambda job: _program(job).batch_key)
        shares = (pair for group in groups for pair in _this_hosts(group))
        if not (mine := {progress for _, progress in shares if progress.turns_left}):
            return
        for batch in self._plan(self._entries(work, mine)):
            entries = [entry for entry in batch.entries if entry.progress in mine]
            if self.stop.is_set() or not entries:
                continue
            if self.journal:
                self.journal.note_batch(batch.describe())
            for entry in entries:
                entry.progress.resume()
            # On a GPU, a loop of unknown length blocks its caller, so each device needs a thread.
            runs = [lanes.run for lanes in batch.deal(entries, devices())]
            self._on_threads(runs, len(runs))

    def _on_threads(
        self, tasks: Sequence[Callable[[threading.Event], Iterator[None]]], threads: int = 0
    ) -> None:
        """Each task saves and ends once its event is set, by a stop or by another's failure."""
        halt = threading.Event()

        def finish(task: Callable[[threading.Event], Iterator[None]]) -> None:
            if not (halt.is_set() or self.stop.is_set()):
                for _ in task(halt):
                    if self.stop.is_set():
                        halt.set()

        with futures.ThreadPoolExecutor(threads or runtime.usable_cores()) as pool:
            try:
                for done in futures.as_completed([pool.submit(finish, task) for task in tasks]):
                    done.result()
            finally:
                halt.set()


def _play(job: Job, progress: Progress, stop: threading.Event) -> Iterator[None]:
    """Plays a session from where it was left, and yields after each turn."""
    assert job.make_learner
    learner = job.make_learner()
    progress.resume()
    if done := len(progress.predictions):
        learner.restore(job.examples[:done], progress.snapshot)
    # XLA works on threads of its own, so the sessions in play share the whole process's time.
    _PLAYING.add(id(progress))
    try:
        began = time.process_time()
        for prediction in predict_then_learn(learner, job.examples[done:]):
            progress.cpu_seconds.append((time.process_time() - began) / len(_PLAYING))
            progress.add(prediction)
            yield
            began = time.process_time()
            if stop.is_set() and progress.turns_left:
                progress.pause(learner.snapshot())
                return
    finally:
        _PLAYING.remove(id(progress))


def _program(job: Job) -> Program:
    assert job.program
    return job.program


def _grouped(work: Sequence[_Work], key: Callable[[Job], Hashable]) -> list[list[_Work]]:
    groups = collections.defaultdict(list)
    for job, progress in work:
        groups[key(job)].append((job, progress))
    return list(groups.values())


def _is_unfinished(work: Sequence[_Work]) -> bool:
    for _, progress in work:
        progress.look_for_result()
    return any(progress.turns_left for _, progress in work)


def _this_hosts(work: Sequence[Any]) -> Sequence[Any]:
    """Shards all jobs, finished or not, so that every host computes the same split."""
    return work[jax.process_index() :: jax.process_count()]
