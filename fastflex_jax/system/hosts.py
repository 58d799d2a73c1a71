"""Agreement between the processes of a `jax.distributed` job. With one process it costs nothing."""

import jax
import numpy as np
from jax.experimental import multihost_utils

_MAX_BYTES = 2**16


def is_first() -> bool:
    """Whether this is the process that writes a run's results."""
    return jax.process_index() == 0


def any_host(condition: bool) -> bool:
    """Whether `condition` holds on any host. Every host must call this at the same point."""
    if jax.process_count() == 1:
        return condition
    return bool(multihost_utils.process_allgather(np.array(condition)).any())


def maximum(values: np.ndarray) -> np.ndarray:
    """The largest of each value on any host. Every host must call this at the same point."""
    if jax.process_count() == 1:
        return values
    return multihost_utils.process_allgather(values).max(axis=0)


def from_each(text: str) -> list[str]:
    """What each host passed, in order. Every host must call this at the same point."""
    if jax.process_count() == 1:
        return [text]
    data = text.encode(errors="backslashreplace")[:_MAX_BYTES].ljust(_MAX_BYTES, b"\0")
    rows = multihost_utils.process_allgather(np.frombuffer(data, np.uint8))
    return [row.tobytes().rstrip(b"\0").decode(errors="replace") for row in rows]


def wait_for_all() -> None:
    any_host(False)
