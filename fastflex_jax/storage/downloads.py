"""Fetches files over HTTP, with retries. Files that an earlier try finished are kept."""

import urllib.parse
import urllib.request
from collections.abc import Sequence
from concurrent import futures
from pathlib import Path

import urllib3

from fastflex_jax.storage import files
from fastflex_jax.system import phases

_TIMEOUT_SECONDS = 20
_THREADS = 8
# It waits for as long as a server asks, or else 0, 1, 2, 4 and 8 seconds.
RETRY = urllib3.Retry(5, connect=2, backoff_factor=0.5, status_forcelist=(429, 500, 502, 503, 504))


def fetch_files(base_url: str, names: Sequence[str], folder: Path) -> None:
    """Raises `OSError` with the cause, if a file cannot be had whole."""
    url = urllib.parse.urlsplit(base_url)
    proxy = urllib.request.getproxies().get(url.scheme)
    http = urllib3.PoolManager(maxsize=_THREADS)
    if proxy and not urllib.request.proxy_bypass(url.netloc):
        parts = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
        login = urllib3.make_headers(
            proxy_basic_auth=parts.auth and urllib.parse.unquote(parts.auth)
        )
        http = urllib3.ProxyManager(parts.url, proxy_headers=login, maxsize=_THREADS)

    def fetch(name: str) -> None:
        address = f"{base_url}/{urllib.parse.quote(name)}"
        try:
            response = http.request("GET", address, retries=RETRY, timeout=_TIMEOUT_SECONDS)
        except urllib3.exceptions.HTTPError as error:
            cause = getattr(error, "reason", error)
            was_cut = isinstance(cause, urllib3.exceptions.ProtocolError)
            raise OSError(f"{name}: {'the connection was cut: ' * was_cut}{cause}") from None
        if response.status != 200:
            raise OSError(f"{name}: the server answered {response.status} {response.reason}")
        files.write_whole(folder / name, response.data)

    missing = [name for name in names if not (folder / name).exists()]
    with http, futures.ThreadPoolExecutor(_THREADS) as pool:
        list(phases.track(pool.map(fetch, missing), "downloading", len(missing)))
