"""HTTP around the operations: routing, CORS, authentication, bodies and the error shape."""

import asyncio
import time
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import parse_qsl, unquote

import msgspec
import structlog
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from aftercommit_common import payloads, tracing
from aftercommit_common.auth import Verifier
from aftercommit_common.database import Database
from aftercommit_common.errors import Outage, Refused
from aftercommit_thumbnail import callers, metrics, openapi, shapes
from aftercommit_thumbnail.errors import HTTP_STATUS, ApiError, Code
from aftercommit_thumbnail.operations import Operation

log = structlog.get_logger()

MAX_BODY_BYTES = 64 * 1024
BODY_SECONDS = 10

_HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
_HEADERS_OF = {
    Code.LOGIN_REQUIRED: {"www-authenticate": "Bearer"},
    Code.REQUEST_TOO_LARGE: {"connection": "close"},
    Code.SERVICE_UNAVAILABLE: {"retry-after": "1"},
}
_encode = msgspec.json.Encoder().encode
_decoder = cache(msgspec.json.Decoder)
_histogram = cache(metrics.REQUESTS.labels)


def application(
    operations: Sequence[Operation], verifier: Verifier, database: Database, origins: Sequence[str]
) -> ASGIApp:
    by_path: dict[str, dict[str, Operation]] = {}
    for operation in operations:
        by_path.setdefault(operation.path, {})[operation.method] = operation
    routes = [Route(path, _Endpoint(found, verifier, database)) for path, found in by_path.items()]
    document = _encode(openapi.document(operations))
    page = (files(__package__) / "docs.html").read_bytes()
    routes.append(Route("/openapi.json", lambda _: _json(200, document)))
    routes.append(Route("/docs", lambda _: HTMLResponse(page)))
    router = Router(routes, redirect_slashes=False, default=_not_found)

    async def route_before_unquoting(scope: Scope, receive: Receive, send: Send) -> None:
        """So that an id can hold a slash, as %2F."""
        scope["path"] = scope["raw_path"].decode("latin-1")
        await router(scope, receive, send)

    return CORSMiddleware(
        route_before_unquoting,
        allow_origins=origins,
        allow_methods=sorted({operation.method for operation in operations}),
        allow_headers=["*"],
        expose_headers=["retry-after"],
        max_age=3600,
    )


class _Endpoint:
    """The operations of one path."""

    def __init__(
        self, by_method: dict[str, Operation], verifier: Verifier, database: Database
    ) -> None:
        self._by_method = by_method
        self._verifier = verifier
        self._database = database

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (operation := self._by_method.get(scope["method"])) is None:
            allowed = ", ".join(self._by_method)
            response = _error(Code.METHOD_NOT_ALLOWED, f"This path takes {allowed}.")
            response.headers["allow"] = allowed
        else:
            started = time.perf_counter()
            response = await self._answer(operation, scope, receive)
            _histogram(operation.name, response.status_code).observe(time.perf_counter() - started)
        await response(scope, receive, send)

    async def _answer(self, operation: Operation, scope: Scope, receive: Receive) -> Response:
        headers: dict[bytes, bytes] = dict(scope["headers"])
        try:
            with tracing.span(operation.name, headers.get(b"traceparent", b"").decode("latin-1")):
                authorization = headers.get(b"authorization", b"").decode("latin-1")
                caller = await callers.identify(self._verifier, authorization)
                if not operation.admits:
                    await callers.admit(self._database, caller)
                arguments = await _arguments(operation, scope, receive)
                return _json(200, _encode(await operation.handler(caller, *arguments)))
        except ApiError as error:
            return _error(error.code, error.message)
        except Refused as refused:
            return _error(Code.INVALID_REQUEST, f"The request is invalid: {refused}.")
        except Outage as outage:
            log.warning("unavailable", operation=operation.name, cause=str(outage))
            message = f"The service cannot use {outage.dependency} just now. Try again."
            return _error(Code.SERVICE_UNAVAILABLE, message)
        except Exception:
            log.exception("request_failed", operation=operation.name)
            return _error(Code.INTERNAL_ERROR, "The request failed. The service's log has why.")


async def _arguments(operation: Operation, scope: Scope, receive: Receive) -> list[Any]:
    arguments: list[Any] = [
        payloads.id_text(unquote(scope["path_params"][name], errors="surrogateescape"), name)
        for name in operation.path_ids
    ]
    if operation.body:
        body = await _read_body(receive)
        # Clients that encode whatever they are given send `null` for no body.
        body = b"{}" if body.strip() in (b"", b"null") else body
        arguments.append(payloads.decode(_decoder(operation.body), body))
    if operation.query:
        query = dict(parse_qsl(scope["query_string"].decode("latin-1")))
        try:
            arguments.append(msgspec.convert(query, operation.query, strict=False))
        except msgspec.ValidationError as error:
            raise Refused(str(error)) from None
    return arguments


async def _read_body(receive: Receive) -> bytes:
    body: bytes = b""
    try:
        async with asyncio.timeout(BODY_SECONDS):
            while (message := await receive())["type"] == "http.request":
                body += bytes(message.get("body", b""))
                if len(body) > MAX_BODY_BYTES:
                    problem = f"A body may have {MAX_BODY_BYTES} bytes. Images go to `uploadUrl`."
                    raise ApiError(Code.REQUEST_TOO_LARGE, problem)
                if not message.get("more_body"):
                    return body
    except TimeoutError:
        pass
    raise Refused(f"its body did not arrive within {BODY_SECONDS} s")


async def _not_found(scope: Scope, receive: Receive, send: Send) -> None:
    await _error(Code.ROUTE_NOT_FOUND, "There is no such path. See /docs.")(scope, receive, send)


def _json(status: int, body: bytes) -> Response:
    return Response(body, status, _HEADERS, "application/json")


def _error(code: Code, message: str) -> Response:
    response = _json(HTTP_STATUS[code], _encode(shapes.Error(HTTP_STATUS[code], code, message)))
    response.headers.update(_HEADERS_OF.get(code, {}))
    return response
