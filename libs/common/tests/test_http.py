"""The bound on what an HTTP client can make a service hold before it is even authenticated."""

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
