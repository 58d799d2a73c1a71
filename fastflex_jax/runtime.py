"""The machine, and process-wide JAX settings. Set those once, before a device is first used."""

import contextlib
import math
import os
import re
from pathlib import Path

import jax

from fastflex_jax.errors import InputError
from fastflex_jax.storage import paths

DAMAGED_PROGRAM = "Error reading persistent compilation cache entry for '(.+?)'"
_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def usable_cores() -> int:
    """The cores that this process may run on, within any CPU quota of its container."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(math.ceil(min([cores or 1, *_cpu_quotas()])), 1)


def _cpu_quotas() -> list[float]:
    """In cores, from version 2 of cgroups, at each level, and from version 1."""
    folders = [_CGROUPS]
    with contextlib.suppress(OSError, TypeError):
        own = Path(re.search("^0::/(.*)", _MEMBERSHIP.read_text(), re.MULTILINE)[1])  # type: ignore[index]
        folders += [_CGROUPS / level for level in (own, *own.parents)]
    sources = [[folder / "cpu.max"] for folder in folders]
    sources.append([_CGROUPS / "cpu" / f"cpu.cfs_{part}_us" for part in ("quota", "period")])
    quotas = []
    for source in sources:
        with contextlib.suppress(OSError, ValueError):  # "max" is no number, and no limit.
            quota, period = map(int, " ".join(file.read_text() for file in source).split())
            quotas += [quota / period] * (quota > 0)
    return quotas


def cache_folder() -> Path:
    """Where downloads and compiled programs are kept: `$FASTFLEX_CACHE`, or the user's cache."""
    if folder := os.environ.get("FASTFLEX_CACHE"):
        if paths.in_bucket(path := paths.locate(folder)):
            raise InputError(f"FASTFLEX_CACHE must be a local folder, not {folder}")
        return path
    try:
        import platformdirs
    except ModuleNotFoundError:  # Accelerator images often lack it, and they run Linux.
        return Path.home() / ".cache" / "fastflex"
    return platformdirs.user_cache_path("fastflex")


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


def discard_damaged_program(warning: str) -> bool:
    """Whether this warning of JAX's was about a damaged entry, which has now been removed.

    JAX goes on to compile the program, but stores it only if no entry has its name.
    """
    folder, found = (
        jax.config.values["jax_compilation_cache_dir"],
        re.match(DAMAGED_PROGRAM, warning),
    )
    try:
        entries = list(Path(folder).glob(f"{found[1]}-*")) if folder and found else []
        for entry in entries:
            entry.unlink(missing_ok=True)
    except OSError:
        return False
    return bool(entries)


def one_core_per_program() -> None:
    """Runs each CPU program on the thread that calls it, which suits the online engine."""
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    _set_xla_flag("xla_cpu_multi_thread_eigen", "false")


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
