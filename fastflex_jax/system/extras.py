"""Libraries that only some commands need."""

import importlib
from types import ModuleType

from fastflex_jax.errors import FastflexError


def require(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise FastflexError(
            f"this needs {error.name}; install it with: pip install 'fastflex-jax[{extra}]'"
        ) from None
