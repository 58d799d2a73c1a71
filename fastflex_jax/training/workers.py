"""Calls a function in worker processes, ahead of the thread that needs its results."""

import collections
import contextlib
import functools
import itertools
import os
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent import futures
from multiprocessing import resource_tracker
from typing import Any

import cloudpickle

from fastflex_jax.errors import FastflexError
from fastflex_jax.system import runtime

MAX_WORKERS = 256
_MOST_BY_DEFAULT = 16
# A worker takes seconds to start, which fewer calls would not repay.
_CALLS_FOR_A_WORKER = 8
# Each worker has its own copy of the function's data, which is several times as large in memory.
_PICKLED_BYTES_IN_ALL = 2**30
_function: Callable[..., Any]


def map_ahead(
    function: Callable[..., Any],
    arguments: Iterable[tuple],
    calls: int,
    ahead: int,
    workers: int | None,
) -> Generator[Any, None, None]:
    """`itertools.starmap` of a pure function. Closing the generator ends its workers.

    Args:
      calls: the length of `arguments`.
      ahead: how many results the caller takes at once. That many are always in the making.
      workers: 0 uses this thread. None takes the spare cores, if there is enough work for them.
    """
    spare = min(runtime.usable_cores() - 1, _MOST_BY_DEFAULT, calls // _CALLS_FOR_A_WORKER)
    if not (count := spare if workers is None else workers):
        yield from itertools.starmap(function, arguments)
        return
    pickled = cloudpickle.dumps(function)
    count = workers or min(count, max(_PICKLED_BYTES_IN_ALL // len(pickled), 1))
    # Unlike `multiprocessing`, loky does not run the user's script again in each worker.
    from joblib.externals import loky

    # Starting either tracker unblocks the stop signals, so they start before any worker does.
    for tracker in (resource_tracker, loky.backend.resource_tracker):
        tracker.ensure_running()
    pool = loky.ProcessPoolExecutor(
        count, initializer=_start, initargs=(pickled, os.getpid()), env={"JAX_PLATFORMS": "cpu"}
    )
    pending = collections.deque[futures.Future]()
    try:
        for each in arguments:
            with _stop_signals_blocked():
                pending.append(pool.submit(_call, *each))
            if len(pending) > ahead + 2 * count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except loky.BrokenProcessPool:
        raise FastflexError(
            "a worker process died, perhaps for want of memory; try fewer --workers"
        ) from None
    finally:
        # Killing the workers while calls still wait for them crashes loky's own thread.
        for each_call in pending:
            each_call.cancel()
        pool.shutdown()


@contextlib.contextmanager
def _stop_signals_blocked() -> Iterator[None]:
    """Workers inherit this, so they outlast a signal to the whole job while it saves its state."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start(pickled: bytes, parent: int) -> None:
    global _function
    threading.Thread(target=functools.partial(_exit_after, parent), daemon=True).start()
    runtime.collect_garbage_seldom()
    _function = cloudpickle.loads(pickled)


def _call(*arguments: Any) -> Any:
    return _function(*arguments)


def _exit_after(parent: int) -> None:
    """A parent that is killed cannot end its workers."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
