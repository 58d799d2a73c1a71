"""Session files: SEMPRE logs, the paper's tab-separated text, CSV, JSON and JSON Lines."""

from fastflex_jax.tasks.blocks.readers.discovery import (
    SPLITS,
    SUBSETS,
    read_files,
    read_sessions,
    session_files,
)

__all__ = ["SPLITS", "SUBSETS", "read_files", "read_sessions", "session_files"]
