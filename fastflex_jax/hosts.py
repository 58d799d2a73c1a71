"""Agreement between the processes of a `jax.distributed` job. With one process it costs nothing."""

import jax
import numpy as np
from jax.experimental import multihost_utils


def is_first() -> bool:
    """Whether this is the process that writes a run's results."""
    return jax.process_index() == 0


def any_host(condition: bool) -> bool:
    """Whether `condition` holds on any host. Every host must call this at the same point."""
    if jax.process_count() == 1:
        return condition
    return bool(multihost_utils.process_allgather(np.array(condition)).any())


def wait_for_all() -> None:
    any_host(False)
