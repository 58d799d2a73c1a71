"""Reads `pytorch_model.bin` without PyTorch, and without running anything that its pickle names."""

import collections
import pickle
import zipfile
from pathlib import Path
from typing import IO, Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from fastflex_jax.errors import InputError

_DTYPES = {
    "FloatStorage": np.float32,
    "HalfStorage": np.float16,
    "BFloat16Storage": jnp.bfloat16,
    "DoubleStorage": np.float64,
    "LongStorage": np.int64,
}
_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C


class _Storage(NamedTuple):
    key: str
    dtype: str


class _Tensor(NamedTuple):
    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Unpickler(pickle.Unpickler):
    """Builds dictionaries and descriptions of tensors. Every other name is refused."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.dtypes: dict[str, str] = {}

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return collections.OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda *fields: _Tensor(*fields[:4])
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        if module == "torch" and name in _DTYPES:
            return name
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}, and only weights are read")

    def persistent_load(self, identity: Any) -> _Storage:
        _, dtype, key, *_ = identity
        self.dtypes[key] = dtype
        return _Storage(key, dtype)


def read_torch_file(path: Path) -> dict[str, np.ndarray]:
    """A state dict, in the zip format of PyTorch 1.6 and later or in the one before it."""
    try:
        with path.open("rb") as file:
            is_zip = file.read(2) == b"PK"
            file.seek(0)
            tensors, buffers = _read_zip(file) if is_zip else _read_legacy(file)
        return {name: _array(tensor, buffers) for name, tensor in tensors.items()}
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise InputError(f"{path}: not a readable file of weights: {error}") from None


def _read_zip(file: IO[bytes]) -> tuple[dict[str, _Tensor], dict[str, bytes]]:
    with zipfile.ZipFile(file) as archive:
        root = archive.namelist()[0].partition("/")[0]
        with archive.open(f"{root}/data.pkl") as pickled:
            unpickler = _Unpickler(pickled)
            tensors = unpickler.load()
        return tensors, {key: archive.read(f"{root}/data/{key}") for key in unpickler.dtypes}


def _read_legacy(file: IO[bytes]) -> tuple[dict[str, _Tensor], dict[str, bytes]]:
    """Five pickles in a row, then each storage after its length."""
    if _Unpickler(file).load() != _LEGACY_MAGIC:
        raise ValueError("PyTorch did not write it")
    _version, _system = _Unpickler(file).load(), _Unpickler(file).load()
    unpickler = _Unpickler(file)
    tensors, buffers = unpickler.load(), {}
    for key in _Unpickler(file).load():
        count = int.from_bytes(file.read(8), "little")
        buffers[key] = file.read(count * np.dtype(_DTYPES[unpickler.dtypes[key]]).itemsize)
    return tensors, buffers


def _array(tensor: _Tensor, buffers: dict[str, bytes]) -> np.ndarray:
    dtype, buffer = np.dtype(_DTYPES[tensor.storage.dtype]), buffers[tensor.storage.key]
    strides = [stride * dtype.itemsize for stride in tensor.strides]
    if not buffer or min([tensor.offset, *strides]) < 0:
        raise ValueError("a tensor lies outside its storage")
    # NumPy checks that the view ends within the buffer.
    return np.ndarray(tensor.shape, dtype, buffer, tensor.offset * dtype.itemsize, strides)
