"""Gathers the calls that sessions make into tiles of a fixed width.

XLA's rounding depends on the compiled shape, and online training amplifies it. It does not depend
on a lane's position or neighbours. So a tile always has the same width and holds calls of one
shape, and a session's results do not depend on what else is running.
"""

import functools
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import PyTree

from fastflex_jax.errors import require_range

# A CPU core is full with the k copies of one session. An accelerator needs hundreds of lanes.
DEFAULT_WIDTHS = {"cpu": 1, "gpu": 64, "tpu": 32}
MAX_WIDTH = 1024
_COMPILER_OPTIONS = {
    "cpu": {
        "xla_cpu_prefer_vector_width": 512,
        # Finds more of the weight updates that can be done in place.
        "xla_cpu_copy_insertion_use_region_analysis": True,
    }
}


def default_width() -> int:
    return DEFAULT_WIDTHS.get(jax.default_backend(), DEFAULT_WIDTHS["gpu"])


class Shared:
    """Weights that every lane of a tile reads. They are sent to each device once."""

    def __init__(self, tree: PyTree) -> None:
        self.on = functools.cache(functools.partial(jax.device_put, tree))


class Program(NamedTuple):
    """`function(*static, shared, *lane)`.

    Attributes:
      slow: worth waiting for. Quick programs run first, so that their callers join the slow tile.
    """

    function: Callable[..., PyTree]
    static: tuple[Hashable, ...]
    slow: bool = False


class _Kind(NamedTuple):
    """Calls of one kind can share a tile."""

    program: Program
    shared: Shared
    shapes: Hashable


class _Call(NamedTuple):
    lane: tuple[PyTree, ...]
    result: Future[PyTree]


class Tiler:
    """Runs the calls of `callers` threads on one device, `width` at a time.

    A call blocks until its tile is full, or until every caller is waiting.
    """

    def __init__(
        self, width: int | None = None, device: Any | None = None, callers: int = 1
    ) -> None:
        self.width = default_width() if width is None else width
        require_range("tile_width", self.width, 1, MAX_WIDTH)
        self._device = device or jax.local_devices()[0]
        self._busy_callers = callers
        self._waiting: dict[_Kind, list[_Call]] = {}
        self._lock = threading.Lock()

    def call(self, program: Program, shared: Shared, *lane: PyTree) -> PyTree:
        lane = jax.device_put(lane, self._device)
        leaves, structure = jax.tree.flatten(lane)
        kind = _Kind(program, shared, (structure, *((leaf.shape, leaf.dtype) for leaf in leaves)))
        call = _Call(lane, Future())
        with self._lock:
            self._waiting.setdefault(kind, []).append(call)
            self._busy_callers -= 1
            self._run_if_ready(kind)
        return call.result.result()

    def leave(self) -> None:
        """A caller will make no more calls, so no tile should wait for it."""
        with self._lock:
            self._busy_callers -= 1
            self._run_if_ready(None)

    def _run_if_ready(self, newest: _Kind | None) -> None:
        if newest is not None and len(self._waiting[newest]) == self.width:
            self._run(newest)
        elif self._waiting and self._busy_callers <= 0:
            self._run(min(self._waiting, key=lambda k: (k.program.slow, -len(self._waiting[k]))))

    def _run(self, kind: _Kind) -> None:
        calls = self._waiting.pop(kind)
        self._busy_callers += len(calls)
        lanes = [call.lane for call in calls] + [calls[0].lane] * (self.width - len(calls))
        try:
            compiled = _compiled(kind.program, self._device.platform)
            results = jax.block_until_ready(compiled(kind.shared.on(self._device), lanes))
        except BaseException as error:  # Every caller must hear of it, or they would wait for ever.
            for call in calls:
                call.result.set_exception(error)
        else:
            for call, result in zip(calls, results, strict=False):
                call.result.set_result(result)


@functools.lru_cache(maxsize=256)
def _compiled(program: Program, platform: str) -> Callable[..., list[PyTree]]:
    def tile(shared: PyTree, lanes: list[tuple[PyTree, ...]]) -> list[PyTree]:
        run = functools.partial(program.function, *program.static, shared)
        if len(lanes) == 1:
            return [run(*lanes[0])]
        stacked = jax.vmap(run)(*jax.tree.map(lambda *rows: jnp.stack(rows), *lanes))
        leaves, structure = jax.tree.flatten(stacked)
        by_lane = zip(*map(jnp.unstack, leaves), strict=True)
        return [jax.tree.unflatten(structure, rows) for rows in by_lane]

    return jax.jit(tile, compiler_options=_COMPILER_OPTIONS.get(platform))
