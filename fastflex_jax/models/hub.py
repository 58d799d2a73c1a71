"""The files and weights of a Hugging Face model, in a folder or on the hub."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from flax import serialization, traverse_util

from fastflex_jax.errors import InputError, UnreachableError
from fastflex_jax.models import folders, torch_files
from fastflex_jax.storage import files, paths
from fastflex_jax.system import extras

Weights = dict[str, np.ndarray]


class Repository:
    """A folder if one has this name, and otherwise a model on the hub."""

    def __init__(self, name: str | Path) -> None:
        self.name = str(name)
        self._folder = folder if (folder := paths.locate(name)).is_dir() else None
        self._outage: BaseException | None = None
        looks_like_name = isinstance(name, str) and re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name)
        if not (self._folder or looks_like_name):
            raise InputError(f"{name}: no such model folder")

    def file(self, name: str) -> Path | None:
        """The file, downloaded if need be, or None if it cannot be had."""
        if self._folder:
            return path if (path := self._folder / name).is_file() else None
        hub = extras.require("huggingface_hub", "hub")
        try:
            return Path(hub.hf_hub_download(self.name, name))
        except hub.errors.LocalEntryNotFoundError as error:
            # The hub gave no answer. The cache may still hold the model in another format.
            self._outage = error.__cause__ or error
            return None
        except hub.errors.GatedRepoError:
            raise InputError(
                f"{self.name} is gated: accept its terms on the Hugging Face hub, and then log in "
                "with `hf auth login` or set HF_TOKEN"
            ) from None
        except (hub.errors.EntryNotFoundError, hub.errors.RepositoryNotFoundError):
            return None
        except Exception as error:  # The client has no one type for a failed download.
            raise UnreachableError(f"{self.name}: cannot download {name}: {error}") from None

    def lacking(self, message: str) -> InputError:
        """The error for a file that could not be had, which blames an outage if there was one."""
        if self._outage is None:
            return InputError(message)
        return UnreachableError(
            f"{self.name} is no folder, and the Hugging Face hub cannot be reached; check the "
            f"connection, and try again ({self._outage!s:.200})"
        )

    def required(self, name: str) -> Path:
        if path := self.file(name):
            return path
        if self._folder:
            raise InputError(f"{self._folder / name}: no such file")
        raise self.lacking(
            f"{self.name} is no folder, and the Hugging Face hub has no {name} for it"
        )

    def json(self, name: str) -> dict[str, Any]:
        if not isinstance(content := files.read_json(path := self.required(name)), dict):
            raise InputError(f"{path}: expected a JSON object")
        return content

    def weights(self) -> Weights:
        """With PyTorch's names and layout, from the first format found, whole or in shards."""
        for name, read in _READERS.items():
            if path := self.file(name):
                return read(path)
            if self.file(index := f"{name}.index.json"):
                shards = sorted(set(map(str, self.json(index).get("weight_map", {}).values())))
                parts = (read(self.required(Path(shard).name)) for shard in shards)
                return {key: value for part in parts for key, value in part.items()}
        raise self.lacking(f"{self.name}: no weights; looked for {', '.join(_READERS)}")


def _read_msgpack(path: Path) -> Weights:
    try:
        tree = traverse_util.flatten_dict(serialization.msgpack_restore(path.read_bytes()))
    except Exception as error:  # Damage shows as many types of error.
        raise InputError(f"{path}: damaged weights: {error}") from None
    return {
        ".".join([*map(str, keys[:-1]), "weight"]): np.asarray(value).T
        if keys[-1] == "kernel"
        else np.asarray(value)
        for keys, value in tree.items()
    }


_READERS: dict[str, Callable[[Path], Weights]] = {
    folders.WEIGHTS: files.read_weights,
    "flax_model.msgpack": _read_msgpack,
    "pytorch_model.bin": torch_files.read_torch_file,
}
