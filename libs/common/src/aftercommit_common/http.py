"""Serving HTTP inside a service's own event loop, and the operations endpoints."""

import asyncio
import contextlib
import socket
from collections.abc import Callable, Iterator

import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from aftercommit_common.errors import Misconfigured

# Longer than the 60 s after which load balancers drop idle connections, so they close first.
_KEEP_ALIVE_SECONDS = 75
MAX_HEAD_BYTES = 64 * 1024


class _BoundedProtocol(HttpToolsProtocol):
    """httptools would buffer a URL, headers or trailers of any size, before any token is seen."""

    _room = MAX_HEAD_BYTES
    """How many more bytes may come before the parser must have handed something on."""

    def data_received(self, data: bytes) -> None:
        while data and not self.transport.is_closing():
            piece, data = data[: self._room], data[self._room :]
            self._room -= len(piece)
            super().data_received(piece)
            if not self._room and not self.transport.is_closing():
                self.send_400_response(f"The URL and headers may have {MAX_HEAD_BYTES} bytes.")

    def on_headers_complete(self) -> None:
        self._room = MAX_HEAD_BYTES
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._room = MAX_HEAD_BYTES
        super().on_body(body)


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The runtime owns the signals."""
        yield


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=4096)
    except OSError as error:
        raise Misconfigured(f"cannot listen on {host}:{port}: {error.strerror}") from None


async def serve(app: ASGIApp, listener: socket.socket, until: asyncio.Event) -> None:
    server = _Server(
        uvicorn.Config(
            app,
            http=_BoundedProtocol,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        )
    )
    stop = asyncio.create_task(until.wait())
    stop.add_done_callback(lambda _: setattr(server, "should_exit", True))
    try:
        await server.serve([listener])
    finally:
        stop.cancel()


def ops_app(problems: Callable[[], dict[str, str]]) -> Starlette:
    """Liveness means that the event loop turns. No dependency's outage fails it."""

    async def livez(_: Request) -> Response:
        return JSONResponse({"live": True})

    async def readyz(_: Request) -> Response:
        found = problems()
        return JSONResponse({"ready": not found, "problems": found}, 503 if found else 200)

    async def metrics(_: Request) -> Response:
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    return Starlette(
        routes=[Route("/livez", livez), Route("/readyz", readyz), Route("/metrics", metrics)]
    )
