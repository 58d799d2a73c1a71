"""Reading weights, reading text as people save it, and writing files whole or not at all."""

import codecs
import contextlib
import json
import os
import re
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from fastflex_jax.errors import FastflexError, InputError

MAX_TEXT_BYTES = 64 * 2**20

# The UTF-32 marks come first because the little-endian one starts with UTF-16's.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path) -> str:
    """The text of a UTF-8, UTF-16 or UTF-32 file, with every line ending made a line feed."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {_cause(error)}") from None
    if len(data) > MAX_TEXT_BYTES:
        raise InputError(f"{path}: the file is over the limit of {MAX_TEXT_BYTES // 2**20} MiB")
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise InputError(
            f"{path}:{line}: this is not {encoding.upper()} text; save the file as UTF-8"
        ) from None
    # Files joined with `cat` have byte-order marks in the middle too.
    text = text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}:{line}: a NUL byte; this is not a text file")
    if not text.strip():
        raise InputError(f"{path}: the file is empty")
    return text


def _encoding(data: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in the zero half of each ASCII character.
    even, odd = data[:256:2].count(0), data[1:256:2].count(0)
    if abs(even - odd) > len(data[:256]) // 8:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"


def read_stored(path: Path, format_version: int) -> dict[str, Any]:
    """A JSON object that fastflex wrote, in a format no newer than `format_version`."""
    try:
        stored = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: damaged JSON: {error.msg}") from None
    except RecursionError:
        raise InputError(f"{path}: damaged JSON: it is nested too deeply") from None
    return check_version(path, stored, format_version)


def check_version(path: Path, stored: Any, format_version: int) -> dict[str, Any]:
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if not isinstance(version, int) or version < 1:
        raise InputError(f"{path}: no valid format_version; fastflex did not write this file")
    if version > format_version:
        raise InputError(
            f"{path}: format version {version} is newer than this release reads "
            f"({format_version}); upgrade fastflex-jax"
        )
    return stored


def read_weights(path: Path) -> dict[str, np.ndarray]:
    try:
        return safetensors.numpy.load_file(path)
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except (OSError, TypeError, safetensors.SafetensorError) as error:
        raise InputError(f"{path}: damaged weights: {error}") from None


def write_whole(path: Path, content: str | bytes) -> None:
    """Writes beside `path`, then renames, so that a crash or a full disk leaves the old file."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(content.encode() if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
            _sync_folder(path.parent)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise FastflexError(f"{path}: cannot write: {_cause(error)}") from None


def write_json(path: Path, value: Any) -> None:
    write_whole(path, json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def write_json_lines(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    write_whole(path, json_lines(rows))


def json_lines(rows: Iterable[Mapping[str, Any]]) -> str:
    text = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    # Some tools end a line at the first three, or drop the fourth. UTF-8 cannot hold the rest.
    return re.sub("[\x85\u2028\u2029\ufeff\ud800-\udfff]", lambda c: f"\\u{ord(c[0]):04x}", text)


def _sync_folder(folder: Path) -> None:
    """Makes a rename outlast a power cut, on the systems that allow it."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _cause(error: OSError) -> str:
    return (error.strerror or str(error)).lower()
