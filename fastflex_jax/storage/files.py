"""Reading weights, reading text as people save it, and writing files whole or not at all."""

import codecs
import contextlib
import json
import os
import re
import tempfile
import uuid
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import bs4
import numpy as np
import safetensors
import safetensors.numpy

from fastflex_jax.errors import DataWarning, FastflexError, InputError
from fastflex_jax.storage import paths

MAX_TEXT_BYTES = 512 * 2**20
# The name of a file that `write_whole` did not finish.
PARTIAL = re.compile(r"\..+\.[0-9a-f]{32}\.partial")


class EmptyFileError(InputError):
    """A folder of inputs passes over such a file."""


def read_bytes(path: Path, limit: int = -1) -> bytes:
    try:
        with paths.reaching(path), path.open("rb") as file:
            return file.read(limit)
    except OSError as error:
        raise InputError(f"{path}: {_cause(error)}") from None


def read_text(path: Path, mixed_endings: bool = False) -> str:
    """The text of a Unicode or Windows-1252 file, with every line ending made a line feed.

    Args:
      mixed_endings: leave a file with several kinds of ending as it is, since some may be data.
    """
    if len(data := read_bytes(path, MAX_TEXT_BYTES + 1)) > MAX_TEXT_BYTES:
        raise InputError(f"{path}: the file is over the limit of {MAX_TEXT_BYTES // 2**20} MiB")
    if not data:
        raise EmptyFileError(f"{path}: the file is empty")
    encodings = [json.detect_encoding(data), "windows-1252"]
    decoded = bs4.UnicodeDammit(data, user_encodings=encodings)
    text, encoding = decoded.unicode_markup or "", decoded.original_encoding or "utf-8"
    if not encoding.startswith("utf") or decoded.contains_replacement_characters:
        _refuse_damaged_unicode(path, data, encodings[0])
    if (
        "\0" in text
        or decoded.contains_replacement_characters
        or not re.match("utf|windows-1252", encoding)
    ):
        raise InputError(f"{path}: this is not a text file in a known encoding; save it as UTF-8")
    if not encoding.startswith("utf"):
        warn(f"{path}: this is not UTF-8, so it was read as Windows-1252 (cp1252)")
    # Files joined with `cat` have byte-order marks at the start of later lines too.
    text = re.sub("(?<![^\r\n])\ufeff+", "", text) if "\ufeff" in text else text
    returns, feeds = text.count("\r"), text.count("\n")
    if not (mixed_endings and returns and feeds) or returns == feeds == text.count("\r\n"):
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if not (text := text.rstrip("\x1a")) or text.isspace():
        raise EmptyFileError(f"{path}: the file is empty")
    return text


def _refuse_damaged_unicode(path: Path, data: bytes, encoding: str) -> None:
    """Reading it as Windows-1252 would garble every letter that is sound."""
    text = data.decode(encoding, "replace")
    bad = text.count("\ufffd")
    sound = len(text) - len(text.encode("ascii", "ignore")) - bad
    has_mark = data.startswith((codecs.BOM_UTF8, codecs.BOM_LE, codecs.BOM_BE, codecs.BOM_UTF32_BE))
    if bad and (has_mark or (encoding == "utf-8" and sound >= bad)):
        *earlier, line = re.split(r"\r\n?|\n", text[: text.index("\ufffd")])
        raise InputError(
            f"{path}:{len(earlier) + 1}: the file is {encoding.removesuffix('-sig').upper()}, but "
            f"the bytes at column {len(line) + 1} are not; mend them, and save it as UTF-8"
        )


def warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=3)


def read_json(path: Path) -> Any:
    data = read_bytes(path)
    try:
        return json.loads(data)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: damaged JSON: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: damaged JSON: {error}") from None


def read_stored(path: Path, format_version: int) -> dict[str, Any]:
    """A JSON object that fastflex wrote, in a format no newer than `format_version`."""
    return check_version(path, read_json(path), format_version)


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
        if not paths.in_bucket(path):
            return safetensors.numpy.load_file(path)
        # The library reads bfloat16 from files, and not from bytes.
        with tempfile.TemporaryDirectory() as folder:
            (local := Path(folder, "weights")).write_bytes(read_bytes(path))
            return safetensors.numpy.load_file(local)
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except OSError as error:
        raise InputError(f"{path}: cannot read: {_cause(error)}") from None
    except (TypeError, KeyError, safetensors.SafetensorError) as error:
        raise InputError(f"{path}: damaged weights: {error}") from None


def write_whole(path: Path, content: str | bytes, *, private: bool = False) -> None:
    """Writes beside `path`, then renames, so that a crash or a full disk leaves the old file.

    Only its owner can read a `private` file, from its first byte on.
    """
    # Half of a surrogate pair is not text. Its escape is, and means the same in JSON.
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        if paths.in_bucket(path):  # An object appears whole or not at all.
            with paths.reaching(path):
                path.fs.pipe_file(path.path, data)  # type: ignore[attr-defined]
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.touch(0o600 if private else 0o666)
            with partial.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
            _sync_folder(path.parent)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise FastflexError(f"{path}: cannot write: {_cause(error)}") from None


def remove_partial_files(folder: Path) -> None:
    """Those that a killed `write_whole` left. The caller must be the folder's only writer."""
    for path in () if paths.in_bucket(folder) else folder.glob(".*.partial"):
        if PARTIAL.fullmatch(path.name):
            path.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    write_whole(path, json_bytes(value))


def json_bytes(value: Any) -> bytes:
    text = json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n"
    return text.encode(errors="backslashreplace")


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
    is_missing = isinstance(error, FileNotFoundError)
    return "no such file or directory" if is_missing else (error.strerror or str(error)).lower()
