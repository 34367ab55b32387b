"""Thousands of WebSocket clients that cost less than any server they measure.

While a run lasts, a client only reads its socket, walks the frame headers, counts receipts and
keeps the bytes. What it received is checked, and timed, after the clock has stopped.
"""

import asyncio
import json
import os
import re
import select
import socket
import struct
import time
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Self

from websockets.frames import Frame, Opcode

from bench.fanout.traffic import Receipt
from bench.harness import Incomplete

STALL_SECONDS = 60
RECEIPT_MARK = b'"READ"'
MESSAGE_NO = re.compile(rb'"message_no":(\d+)')
UPGRADE = (
    "GET {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nUpgrade: websocket\r\n"
    "Connection: Upgrade\r\nSec-WebSocket-Key: QWZ0ZXJjb21taXRCZW5jaA==\r\n"
    "Sec-WebSocket-Version: 13\r\n\r\n"
)
TEXT, PING, CLOSE = 0x81, 0x89, 0x88
# Closing with a reset leaves no TIME_WAIT behind to use up the next run's ports.
RESET_ON_CLOSE = struct.pack("ii", 1, 0)


def client_frame(payload: bytes, opcode: Opcode = Opcode.TEXT) -> bytes:
    return Frame(opcode, payload).serialize(mask=True)


@dataclass(frozen=True)
class Greeting:
    """How a client joins a room: where it connects, what it says, and the reply that admits it."""

    room: int
    path: str
    frames: bytes = b""
    admitted: bytes = b""


@dataclass(slots=True)
class Client:
    sock: socket.socket
    room: int
    partial: bytearray = field(default_factory=bytearray)
    partial_size: int = 0
    """The length that `partial` must reach before it is worth another look."""
    chunks: list[bytes] = field(default_factory=list)
    arrivals: "array[float]" = field(default_factory=lambda: array("d"))

    def whole_frames(self, data: bytes) -> bytes:
        """Return the frames that are complete, keep the rest for later, and answer pings."""
        if self.partial:
            self.partial += data
            if len(self.partial) < self.partial_size:
                return b""
            data, self.partial_size = bytes(self.partial), 0
        size, start = len(data), 0
        while start + 2 <= size:
            body, length = start + 2, data[start + 1]
            if length > 125:
                body += 2 if length == 126 else 8
                length = int.from_bytes(data[start + 2 : body])
            if body + length > size:
                self.partial_size = body + length - start
                break
            if data[start] != TEXT:
                self._control(data[start], data[body : body + length])
            start = body + length
        self.partial[:] = data[start:]
        return data[:start]

    def snapshot(self) -> dict[str, int]:
        """The markers in the SNAPSHOT that admitted this client to read-fanout."""
        reads = json.loads(b"[" + self.chunks[0].partition(b'"reads":[')[2].removesuffix(b"}"))
        return {read["public_uuid"]: read["message_no"] for read in reads}

    def _control(self, kind: int, payload: bytes) -> None:
        if kind == PING:
            self.sock.send(client_frame(payload, Opcode.PONG))
        elif kind == CLOSE:
            raise Incomplete(f"closed with code {int.from_bytes(payload[:2])}: {payload[2:]!r}")


class Crowd:
    """Clients of one server. Leaving the `with` block drops them all at once."""

    def __init__(self, port: int) -> None:
        self.received = 0
        self._port = port
        self._clients: dict[int, Client] = {}
        self._epoll = select.epoll()
        self._loop = asyncio.get_running_loop()
        self._wanted = 0
        self._progress = asyncio.Event()
        self._failure: Exception | None = None

    def __enter__(self) -> Self:
        self._loop.add_reader(self._epoll.fileno(), self._drain)
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.remove_reader(self._epoll.fileno())
        self._epoll.close()
        for client in self._clients.values():
            client.sock.close()

    async def join(self, greetings: Iterable[Greeting], at_once: int = 100) -> list[Client]:
        """Connect a client for each greeting, and return when all have been admitted."""
        waiting = iter(greetings)
        joined = []

        async def join_in_turn() -> None:
            for greeting in waiting:
                async with asyncio.timeout(STALL_SECONDS):
                    joined.append(await self._join(greeting))

        async with asyncio.TaskGroup() as tasks:
            for _ in range(at_once):
                tasks.create_task(join_in_turn())
        return joined

    async def _join(self, greeting: Greeting) -> Client:
        sock = socket.socket()
        sock.setblocking(False)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_ON_CLOSE)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client = self._clients[sock.fileno()] = Client(sock, greeting.room)
        await self._loop.sock_connect(sock, ("127.0.0.1", self._port))
        sock.send(UPGRADE.format(path=greeting.path, port=self._port).encode())
        data = b""
        while b"\r\n\r\n" not in data:
            data += await self._receive(sock, data)
        head, _, data = data.partition(b"\r\n\r\n")
        if not head.startswith(b"HTTP/1.1 101"):
            raise Incomplete(f"the upgrade was refused: {head!r}")
        sock.send(greeting.frames)
        replies = client.whole_frames(data)
        while greeting.admitted not in replies:
            replies += client.whole_frames(await self._receive(sock, replies))
        client.chunks.append(replies)
        client.arrivals.append(time.perf_counter())
        self._epoll.register(sock, select.EPOLLIN)
        return client

    async def _receive(self, sock: socket.socket, so_far: bytes) -> bytes:
        if data := await self._loop.sock_recv(sock, 65536):
            return data
        raise Incomplete(f"a client was dropped while joining, after {so_far[-200:]!r}")

    def _drain(self) -> None:
        # A bounded turn, so that a sender on the same loop keeps to its schedule.
        try:
            for fd, _ in self._epoll.poll(0, 256):
                client = self._clients[fd]
                if not (data := os.read(fd, 65536)):
                    raise Incomplete("the server dropped a client")
                frames = client.whole_frames(data)
                self.received += frames.count(RECEIPT_MARK)
                client.chunks.append(frames)
                client.arrivals.append(time.perf_counter())
        except (Incomplete, OSError) as error:
            self._failure = error
            self._loop.remove_reader(self._epoll.fileno())
        if self._failure or self.received >= self._wanted:
            self._progress.set()

    async def until(self, deliveries: int) -> None:
        """Wait until this many receipts have arrived since `forget`, over all clients."""
        self._wanted = deliveries
        while self.received < deliveries and not self._failure:
            before = self.received
            self._progress.clear()
            try:
                await asyncio.wait_for(self._progress.wait(), STALL_SECONDS)
            except TimeoutError:
                if self.received == before:
                    raise Incomplete(f"{before:,} of {deliveries:,} receipts arrived") from None
        if self._failure:
            raise self._failure

    def forget(self) -> None:
        """Start counting afresh, as after a warm-up."""
        self.received = 0
        for client in self._clients.values():
            client.chunks.clear()
            del client.arrivals[:]

    def verify(self, receipts: Iterable[Receipt]) -> None:
        """Raise unless every client got each receipt of its room exactly once, and no other."""
        expected: dict[int, list[bytes]] = defaultdict(list)
        for receipt in receipts:
            expected[receipt.room].append(b"%d" % receipt.message)
        for messages in expected.values():
            messages.sort()
        for client in self._clients.values():
            got = sorted(MESSAGE_NO.findall(b"".join(client.chunks)))
            if got != expected[client.room]:
                raise Incomplete(
                    f"a client in room {client.room} got {len(got)} receipts, "
                    f"which are not the {len(expected[client.room])} that were sent"
                )

    def arrivals(self) -> Iterator[tuple[int, float]]:
        """Each delivery's message number, and when it was read from the socket."""
        for client in self._clients.values():
            for chunk, arrived in zip(client.chunks, client.arrivals, strict=True):
                for message in MESSAGE_NO.findall(chunk):
                    yield int(message), arrived
