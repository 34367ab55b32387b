"""Serving HTTP inside a service's own event loop, and the operations endpoints."""

import asyncio
import contextlib
import socket
from collections.abc import Callable, Iterator

import httptools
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


class _Protocol(HttpToolsProtocol):
    """Mends two habits of httptools.

    It buffers a URL, headers or trailers of any size, before any token is seen. And it drops the
    body of a request that offers an upgrade, as Java's HttpClient does to HTTP/2 by default.
    """

    _room = MAX_HEAD_BYTES
    """How many more bytes may come before the parser must have handed something on."""

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        while data and not self.transport.is_closing():
            piece, data = data[: self._room], data[self._room :]
            self._room -= len(piece)
            try:
                self.parser.feed_data(piece)
            except httptools.HttpParserUpgrade as upgrade:
                data = self._decline_upgrade() + piece[upgrade.args[0] :] + data
            except httptools.HttpParserError:
                self.send_400_response("The request is not valid HTTP.")
            if not self._room and not self.transport.is_closing():
                self.send_400_response(f"The URL and headers may have {MAX_HEAD_BYTES} bytes.")

    def on_headers_complete(self) -> None:
        self._room = MAX_HEAD_BYTES
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._room = MAX_HEAD_BYTES
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def _decline_upgrade(self) -> bytes:
        """The request's head without the offer, for a fresh parser to read."""
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        if method == b"CONNECT":  # The parser takes this for an upgrade whatever its headers.
            self.send_400_response("This server is not a proxy.")
        self.parser = httptools.HttpRequestParser(self)
        kept = b"".join(b"%s:%s\r\n" % header for header in self.headers if header[0] != b"upgrade")
        return b"%s %s HTTP/%s\r\n%s\r\n" % (method, self.url, version, kept)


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
            http=_Protocol,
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


def ops_app(problems: Callable[[list[str]], dict[str, str]]) -> Starlette:
    """Liveness means that the event loop turns. No dependency's outage fails it."""

    async def livez(_: Request) -> Response:
        return JSONResponse({"live": True})

    async def readyz(request: Request) -> Response:
        found = problems(request.query_params.get("despite", "").split(","))
        return JSONResponse({"ready": not found, "problems": found}, 503 if found else 200)

    async def metrics(_: Request) -> Response:
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    return Starlette(
        routes=[Route("/livez", livez), Route("/readyz", readyz), Route("/metrics", metrics)]
    )
