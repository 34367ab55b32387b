"""The HTTP server: what a client can make it hold before any token, and offers to upgrade."""

import asyncio
from contextlib import closing, suppress

import pytest
from starlette.requests import Request
from starlette.responses import PlainTextResponse

from aftercommit_common import http

POST = b"POST / HTTP/1.1\r\nHost: test\r\n"
CHUNKED = POST + b"Transfer-Encoding: chunked\r\n\r\n"


@pytest.fixture
async def connection():
    async def count_the_body(scope, receive, send):
        body = await Request(scope, receive).body()
        await PlainTextResponse(f"{len(body)} bytes.")(scope, receive, send)

    listener, stop = http.listen("127.0.0.1", 0), asyncio.Event()
    address = listener.getsockname()
    serving = asyncio.create_task(http.serve(count_the_body, listener, stop))
    reader, writer = await asyncio.open_connection(*address)
    with closing(writer):
        yield reader, writer
    stop.set()
    await serving


@pytest.mark.parametrize(
    ("start", "filler"),
    [
        (b"GET /?cursor=", b"x"),
        (POST + b"Cookie: ", b"x"),
        (POST, b"A: b\r\n"),
        (CHUNKED + b"0\r\nTrailer: ", b"x"),
        (CHUNKED + b"1;extension=", b"x"),
    ],
    ids=["URL", "header", "headers", "trailer", "chunk extension"],
)
async def test_a_head_without_end_closes_the_connection(connection, start, filler):
    reader, writer = connection
    writer.write(start + filler * (2 * http.MAX_HEAD_BYTES // len(filler)))
    with suppress(ConnectionError):  # Closing with unread input resets the connection.
        answer = await asyncio.wait_for(reader.read(), 60)
        assert answer.startswith(b"HTTP/1.1 400 ")


async def test_the_limit_is_exact_for_each_request_and_leaves_bodies_alone(connection):
    reader, writer = connection
    head = (POST + b"Content-Length: 1000000\r\nCookie: ").ljust(http.MAX_HEAD_BYTES - 4, b"x")
    for _ in range(3):
        writer.write(head + b"\r\n\r\n" + bytes(1_000_000))
        assert (await reader.readuntil(b"1000000 bytes.")).startswith(b"HTTP/1.1 200 ")
    writer.write(head + b"x\r\n\r")
    assert (await reader.read()).endswith(b"The URL and headers may have 65536 bytes.")


@pytest.mark.parametrize(
    ("framing", "body"),
    [(b"Content-Length: 5", b"hello"), (b"Transfer-Encoding: chunked", b"5\r\nhello\r\n0\r\n\r\n")],
    ids=["length", "chunked"],
)
async def test_request_that_offers_http2_keeps_its_body(connection, framing, body):
    """Java's HttpClient makes this offer by default, on every call to an http:// URL."""
    reader, writer = connection
    offer = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
    head = POST + offer + framing + b"\r\n"
    for _ in range(2):
        writer.write(head + b"\r\n" + body)
        assert (await reader.readuntil(b" bytes.")).endswith(b"\n5 bytes.")
    writer.write(head + b"Expect: 100-continue\r\n\r\n")
    assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 100 ")
    writer.write(body)
    assert (await reader.readuntil(b" bytes.")).endswith(b"\n5 bytes.")


@pytest.mark.parametrize("start", [b"CONNECT test:80 HTTP/1.1", b"not HTTP"])
async def test_what_is_no_ordinary_request_is_refused(connection, start):
    reader, writer = connection
    writer.write(start + b"\r\nHost: test\r\n\r\n")
    assert (await reader.read()).startswith(b"HTTP/1.1 400 ")
