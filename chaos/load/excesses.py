"""Inputs past the stated limits. The endless ones are twice the size of a replica's memory cap."""

import asyncio
import struct
import time
import zlib
from collections.abc import Awaitable, Iterable
from contextlib import closing, suppress
from itertools import repeat
from random import Random

from chaos.broker import CONSUMERS
from chaos.checker.records import REFUSAL_SECONDS
from chaos.deployment import MEMORY_CAP_BYTES, ROOMS_PER_SOCKET, Replica
from chaos.history import Document, Excess
from chaos.load import bad_records, sockets
from chaos.load.application import Application
from chaos.load.documents import Browser
from devstack.ports import HOST

_ENDLESS_BYTES = 2 * MEMORY_CAP_BYTES
_PIECE = b"x" * 2**15
_REFUSED = "a refusal"
_HANDSHAKE = (
    b"GET /ws HTTP/1.1\r\nHost: gateway\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
)
_MASK = bytes(4)


async def send_all(app: Application, browser: Browser, rng: Random) -> None:
    gateway, api = app.any_replica("read-fanout", rng), app.any_replica("thumbnail", rng)
    post = b"POST /api/document HTTP/1.1\r\nHost: api\r\n"
    signed = post + b"Authorization: Bearer %s\r\n" % app.token("glutton").encode()
    fragment = struct.pack(">BBH", 0, 0xFE, len(_PIECE)) + _MASK + _PIECE
    endless = {
        "frame": (gateway, struct.pack(">BBQ", 0x81, 0xFF, _ENDLESS_BYTES) + _MASK, _PIECE),
        "message in fragments": (gateway, b"\x01\x80" + _MASK, fragment),
        "handshake": (gateway, b"GET /ws HTTP/1.1\r\nCookie: ", _PIECE),
        "body": (api, signed + b"Content-Length: %d\r\n\r\n" % _ENDLESS_BYTES, _PIECE),
        "chunked body": (
            api,
            signed + b"Transfer-Encoding: chunked\r\n\r\n",
            b"%x\r\n%s\r\n" % (len(_PIECE), _PIECE),
        ),
        "header": (api, post + b"Cookie: ", _PIECE),
        "list of headers": (api, post, b"Cookie: %s\r\n" % _PIECE),
        "URL": (api, b"GET /api/document?cursor=", _PIECE),
    }

    async def record(what: str, expected: str, attempt: Awaitable[str]) -> None:
        started, answer = time.monotonic(), "no answer"
        with suppress(TimeoutError):
            answer = await asyncio.wait_for(attempt, REFUSAL_SECONDS + 1)
        app.history.excesses.append(Excess(what, expected, answer, time.monotonic() - started))

    for name, (replica, head, piece) in endless.items():
        upgrade = name in ("frame", "message in fragments")
        pieces = [head, *repeat(piece, _ENDLESS_BYTES // len(_PIECE))]
        await record(
            f"an endless {name} to {replica.name}", _REFUSED, _pour(replica, pieces, upgrade)
        )
    await record("one room too many", "TOO_MANY_ROOMS", _too_many_rooms(app, gateway))
    await record("an image of 4 gigapixels", "INVALID_IMAGE_SIZE", _huge_image(app, browser))
    for topic in CONSUMERS:
        await bad_records.send(app, topic, [bad_records.oversized(32 * 2**20)])


async def _pour(replica: Replica, pieces: Iterable[bytes], upgrade: bool) -> str:
    try:
        reader, writer = await asyncio.open_connection(HOST, replica.port)
    except OSError:
        return "no connection"
    with closing(writer):
        if upgrade:
            writer.write(_HANDSHAKE)
            await reader.readuntil(b"\r\n\r\n")
        # An answer counts, since a server may read on so that the client gets to see it.
        answer = asyncio.create_task(reader.read(1))
        answer.add_done_callback(lambda done: done.cancelled() or done.exception())
        try:
            for piece in pieces:
                if answer.done() or writer.is_closing():
                    return _REFUSED
                writer.write(piece)
                await writer.drain()
                await asyncio.sleep(0)
        except OSError:
            return _REFUSED
        finally:
            answer.cancel()
            writer.transport.abort()
    return "room for all of it"


async def _too_many_rooms(app: Application, gateway: Replica) -> str:
    rooms = range(10_000, 10_001 + ROOMS_PER_SOCKET)
    async with sockets.connect(app, gateway, app.token("glutton", rooms), rooms) as socket:
        async for message in socket:
            if (frame := message.json()).get("room_no") == rooms[-1]:
                return str(frame.get("code", frame["type"]))
    return f"close code {socket.close_code}"


async def _huge_image(app: Application, browser: Browser) -> str:
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", 65_000, 65_000, 8, 2, 0, 0, 0)
    chunks = (header, b"IDAT" + zlib.compress(bytes(2**20)), b"IEND")
    png = b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))
    _, created = await browser.call("create", "POST", "/document", {"title": "Poster"})
    app.history.documents[created["docId"]] = Document()
    while True:
        if slot := await browser.put(created["docId"], "DOC_CONTENT", png):
            path = f"/images/{slot['imageId']}/complete"
            status, answer = await browser.call("complete-huge", "POST", path)
            if status != 404:
                return str(answer.get("error", status))
