"""The machine, and process-wide JAX settings. Set those once, before a device is first used."""

import atexit
import gc
import os
from typing import Any

import jax


def usable_cores() -> int:
    """The cores that this process may run on, within any CPU quota of its container."""
    import joblib  # It is slow to import, and a live learner has no use for it.

    return joblib.cpu_count()


def host_device() -> Any:
    """The CPU, for programs too small to repay a transfer. None if `JAX_PLATFORMS` rules it out."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        return None


def one_core_per_program() -> None:
    """Runs each CPU program on the thread that calls it, which suits the online engine."""
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    _set_xla_flag("xla_cpu_multi_thread_eigen", "false")
    # This pass splits loops by the count of cores or devices, which would change their rounding.
    _set_xla_flag("xla_disable_hlo_passes", "cpu-parallel-task-assigner")


def collect_garbage_seldom() -> None:
    """Importing and tracing make millions of objects, which Python would search again and again."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def repeat_exactly_on_gpus() -> None:
    """Rules out the scatters and autotuned products whose rounding differs from run to run."""
    _set_xla_flag("xla_gpu_exclude_nondeterministic_ops", "true")


def compile_without_other_hosts() -> None:
    """Otherwise hosts share out autotuning, and wait for one whose cache let it skip its share."""
    _set_xla_flag("xla_gpu_shard_autotuning", "false")


def _set_xla_flag(name: str, value: str) -> None:
    """A user's own setting of the flag stands."""
    if name not in (flags := os.environ.get("XLA_FLAGS", "")):
        os.environ["XLA_FLAGS"] = f"{flags} --{name}={value}".strip()
