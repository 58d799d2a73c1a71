"""A learner's arrays, with a versioned JSON entry as their metadata, in one safetensors file."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from fastflex_jax.errors import InputError, UnreachableError
from fastflex_jax.storage import files


def write(path: Path, snapshot: Mapping[str, np.ndarray], entry: Mapping[str, Any]) -> None:
    arrays = {name: np.ascontiguousarray(array) for name, array in snapshot.items()}
    content = safetensors.numpy.save(arrays, metadata={"entry": json.dumps(entry)})
    files.write_whole(path, content, private=True)


def read(path: Path, format_version: int) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    return files.read_weights(path), read_entry(path, format_version)


def read_entry(path: Path, format_version: int) -> dict[str, Any]:
    try:  # The library reads metadata from local files only. It follows its length, as JSON.
        length = int.from_bytes(files.read_bytes(path, 8), "little")
        entry = json.loads(
            json.loads(files.read_bytes(path, 8 + min(length, files.MAX_TEXT_BYTES))[8:])[
                "__metadata__"
            ]["entry"]
        )
    except UnreachableError:
        raise
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{path}: this is not a saved learner") from None
    return files.check_version(path, entry, format_version)
