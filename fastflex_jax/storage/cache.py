"""The folder that keeps downloads and compiled programs between runs."""

import os
from pathlib import Path

import jax

from fastflex_jax.errors import InputError
from fastflex_jax.storage import paths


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
