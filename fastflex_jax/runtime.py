"""The machine, and process-wide JAX settings. Set those once, before a device is first used."""

import os
from pathlib import Path

import jax
import platformdirs


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cache_folder() -> Path:
    """Where downloads and compiled programs are kept: `$FASTFLEX_CACHE`, or the user's cache."""
    return Path(os.environ.get("FASTFLEX_CACHE") or platformdirs.user_cache_dir("fastflex"))


def cache_compilation() -> None:
    """Keeps compiled programs between runs, unless JAX already has a cache."""
    if jax.config.values["jax_compilation_cache_dir"]:
        return
    folder = cache_folder() / "compiled"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return  # A read-only home folder costs compile time and nothing else.
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def one_core_per_program() -> None:
    """Runs each CPU program on the thread that calls it, which suits the online engine."""
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    flags = os.environ.get("XLA_FLAGS", "")
    if "xla_cpu_multi_thread_eigen" not in flags:
        os.environ["XLA_FLAGS"] = f"{flags} --xla_cpu_multi_thread_eigen=false".strip()
