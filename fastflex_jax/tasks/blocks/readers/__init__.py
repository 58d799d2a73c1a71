"""Session files: SEMPRE logs, the paper's tab-separated text, CSV and JSON Lines."""

from fastflex_jax.tasks.blocks.readers.discovery import SPLITS, SUBSETS, read_sessions
from fastflex_jax.tasks.blocks.readers.sessions import read_session

__all__ = ["SPLITS", "SUBSETS", "read_session", "read_sessions"]
