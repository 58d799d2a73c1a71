"""The game's routes, and the checks that every request passes first."""

import json
from collections.abc import Awaitable, Callable, Collection
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import URL
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from fastflex_jax.errors import FastflexError, InputError
from fastflex_jax.play.host import Host, NoSuchGameError, StaleError

MAX_BODY_BYTES = 64 * 2**10
LOOPBACK = ("localhost", "127.0.0.1", "::1")
_STATIC = Path(__file__).parent / "static"
_STATUSES = {NoSuchGameError: 404, StaleError: 409, InputError: 400}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def make_app(host: Host, names: Collection[str] = LOOPBACK) -> Starlette:
    """`names` are the host names by which players may reach the server."""

    async def guard(request: Request, answer: RequestResponseEndpoint) -> Response:
        refusal = _refusal(request, {name.lower() for name in names})
        response = _json({"error": refusal}, 403) if refusal else await answer(request)
        response.headers.update(_HEADERS)
        return response

    async def download(request: Request) -> Response:
        content = await run_in_threadpool(host.session, name := request.path_params["name"])
        saved_as = {"Content-Disposition": f'attachment; filename="game-{name[:8]}.jsonl"'}
        return Response(content, 200, saved_as, "application/x-ndjson")

    def post(path: str, method: Callable[..., Any], *fields: str) -> Route:
        return Route(f"/api/games{path}", _calling(method, fields), methods=["POST"])

    routes = [
        Route("/", lambda _: FileResponse(_STATIC / "index.html")),
        Mount("/static", StaticFiles(directory=_STATIC)),
        post("", host.create, "learner"),
        Route("/api/games/{name}", _calling(host.view, ())),
        Route("/api/games/{name}/session.jsonl", download),
        post("/{name}/guesses", host.guesses, "utterance", "revision"),
        post("/{name}/turns", host.confirm, "utterance", "target", "revision"),
        post("/{name}/rejections", host.reject, "utterance", "target", "revision"),
        post("/{name}/undo", host.undo, "revision"),
        post("/{name}/redo", host.redo, "revision"),
        post("/{name}/puzzle", host.go_to, "puzzle", "revision", "state"),
    ]
    return Starlette(
        routes=routes,
        middleware=[Middleware(BaseHTTPMiddleware, dispatch=guard)],
        exception_handlers={FastflexError: _failure, HTTPException: _failure},
    )


def _refusal(request: Request, names: Collection[str]) -> str | None:
    """Another site must not reach a game, by its own pages or by pointing its name here."""
    address, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
    try:
        known = "@" not in address and URL(f"//{address}").hostname in names
    except ValueError:
        known = False
    if not known:
        return "this server does not answer to that host name; --allow_host adds one"
    if origin is not None and origin.lower() not in (f"http://{address}", f"https://{address}"):
        return "requests from other sites are refused"
    return None


def _calling(
    method: Callable[..., Any], fields: tuple[str, ...]
) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        body = await _body(request) if fields else {}
        arguments = [*request.path_params.values(), *map(body.get, fields)]
        return _json(await run_in_threadpool(method, *arguments))

    return endpoint


async def _body(request: Request) -> dict[str, Any]:
    if request.headers.get("content-type", "").partition(";")[0].strip() != "application/json":
        raise HTTPException(415, "the body must be application/json")
    content = b""
    try:
        async for chunk in request.stream():
            if len(content := content + chunk) > MAX_BODY_BYTES:
                raise HTTPException(413, f"the body is over the limit of {MAX_BODY_BYTES:,} bytes")
        body = json.loads(content)
    except (ValueError, RecursionError, ClientDisconnect):
        body = None
    if not isinstance(body, dict):
        raise InputError("the body must be a JSON object")
    return body


def _failure(_request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _json({"error": error.detail}, error.status_code)
    return _json({"error": str(error)}, _STATUSES.get(type(error), 500))  # type: ignore[arg-type]


def _json(content: Any, status: int = 200) -> Response:
    """As ASCII, since an error may quote half of a surrogate pair, which UTF-8 cannot hold."""
    return Response(json.dumps(content), status, media_type="application/json")
