"""The places that users name: a local path, or one in a Google Cloud Storage bucket."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fastflex_jax.errors import FastflexError, InputError, UnreachableError
from fastflex_jax.system import extras

PathLike = str | os.PathLike[str]
# `pathlib` turns the two slashes of a URL into one.
_URL = re.compile(r"(\w[\w+.-]+)://|(gs|s3|az|https?):/", re.IGNORECASE)


def locate(name: PathLike) -> Path:
    """A path, with `~` expanded. One in a bucket is a `UPath`, which has the same methods."""
    if in_bucket(name):
        return name  # type: ignore[return-value]
    text = str(name) if hasattr(name, "protocol") else os.fspath(name)
    if not (url := _URL.match(text)):
        return Path(os.path.expanduser(text))  # noqa: PTH111 (pathlib's fails on an unknown user.)
    if (scheme := (url[1] or url[2]).lower()) != "gs":
        raise InputError(f"{text}: {scheme}:// is not supported; give a local path, or gs://")
    if not (inside := text[url.end() :].strip("/")):
        raise InputError(f"{text}: name a bucket, as in gs://bucket/folder")
    if emulator := os.environ.get("STORAGE_EMULATOR_HOST"):
        _send_all_clients_to(emulator if "://" in emulator else f"http://{emulator}")
    extras.require("gcsfs", "gcs")
    # Other hosts write while this one reads, so listings must not be cached.
    path = extras.require("upath", "gcs").UPath(f"gs://{inside}", use_listings_cache=False)
    bucket = inside.partition("/")[0]
    try:
        path.fs.ls(bucket)
    except Exception as error:  # The client's errors have no common type.
        kind = InputError if isinstance(error, FileNotFoundError) else FastflexError
        raise kind(f"{text}: cannot open the bucket {bucket}: {error!r}") from None
    return path


def _send_all_clients_to(emulator: str) -> None:
    """Orbax's clients do not all follow the usual variable, and would ask Google for access."""
    for name, value in {
        "TENSORSTORE_GCS_HTTP_URL": emulator,
        "TENSORSTORE_GCS_BACKEND": "gcs",
        "GOOGLE_AUTH_TOKEN_FOR_TESTING": "none",
        "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
        "NO_GCE_CHECK": "true",
    }.items():
        os.environ.setdefault(name, value)
    extras.require("fsspec.config", "gcs").conf.setdefault("gcs", {}).setdefault("token", "anon")


def in_bucket(path: Any) -> bool:
    return getattr(path, "protocol", None) == "gs"


@contextlib.contextmanager
def reaching(place: object = "a bucket") -> Iterator[None]:
    """Names the failure of a bucket's server, once its client has given up trying again."""
    try:
        yield
    except Exception as error:  # The client's errors are not `OSError`s, and have no common type.
        if type(error).__module__.partition(".")[0] not in ("gcsfs", "aiohttp", "google"):
            raise
        raise UnreachableError(f"{place}: the storage service failed: {error!s:.200}") from None
