"""One WebSocket: the handshake, framing, limits, pings and closing. It knows nothing of rooms."""

import asyncio
import random
import re
import time
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import cast

from websockets.frames import Frame, Opcode
from websockets.http11 import Request, Response
from websockets.protocol import Protocol, Side, State
from websockets.server import ServerProtocol

from .. import metrics
from .frames import Close
from .outlets import Outlets

_HANDSHAKE_SECONDS = 5
_HANDSHAKE_BYTES = 64 * 1024
_CLOSING_SECONDS = 5
_UNANSWERED_PINGS = 2
_SLICE_BYTES = 4096
_END_OF_HEAD = b"\r\n\r\n"
_COOKIES = re.compile(rb"\r\ncookie:[^\r]*", re.IGNORECASE)
"""Browsers add a site's cookies unasked, in one line that may be too long for the parser."""


@dataclass(frozen=True, slots=True)
class Limits:
    origins: frozenset[str]
    sockets: int
    frame_bytes: int
    frames_per_second: float
    frame_burst: int
    backlog_bytes: int
    ping_seconds: float


class WebSocket(asyncio.Protocol):
    __slots__ = (
        "_allowance",
        "_allowance_at",
        "_backlog",
        "_busy",
        "_fragments",
        "_head",
        "_limits",
        "_outlets",
        "_ping_at",
        "_pings",
        "_protocol",
        "_timer",
        "_transport",
        "closed",
        "descriptor",
    )

    def __init__(self, limits: Limits, outlets: Outlets) -> None:
        self.closed = False
        self._limits, self._outlets = limits, outlets
        self._protocol: Protocol = ServerProtocol()
        self._fragments: bytearray | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._busy = False
        self._head: bytearray | None = bytearray()
        self._backlog = self._pings = 0
        self._allowance, self._allowance_at = float(limits.frame_burst), time.monotonic()
        # Spread out, or clients that reconnected together would be pinged together for good.
        self._ping_at = self._allowance_at + limits.ping_seconds * random.uniform(0.5, 1.5)

    @abstractmethod
    def on_open(self) -> None: ...

    @abstractmethod
    def on_text(self, text: bytes) -> None: ...

    @abstractmethod
    def on_drained(self) -> None: ...

    @abstractmethod
    def on_closed(self) -> None:
        """Called once. Nothing may be written afterwards."""

    @abstractmethod
    def enforce_deadlines(self) -> float:
        """Acts on what is overdue, and returns the seconds until something else may be."""

    def send(self, frames: bytes) -> None:
        if not self.closed:
            self._transport.write(frames)

    def can_queue(self, size: int) -> bool:
        """Whether a congested socket may take `size` more bytes, which are then counted."""
        self._backlog += size
        return self._backlog <= self._limits.backlog_bytes

    def set_busy(self, busy: bool) -> None:
        """A busy or congested socket is not read, so neither its requests nor replies pile up."""
        self._busy = busy
        if self._transport.is_closing():
            return
        if (busy or self.descriptor in self._outlets.congested) and not self.closed:
            self._transport.pause_reading()
        else:
            self._transport.resume_reading()

    def close(self, code: Close, reason: str) -> None:
        if self.closed:
            return
        if self._protocol.state is State.OPEN:
            # A close frame holds at most 123 bytes of reason.
            self._protocol.fail(code, reason.encode(errors="replace")[:123].decode(errors="ignore"))
            self._transmit()
        else:
            self._transport.abort()

    def tick(self) -> None:
        """Enforces deadlines and pings, and sets the socket's one timer for the next of either."""
        wait = self.enforce_deadlines()
        now = time.monotonic()
        if now >= self._ping_at and not self.closed:
            self._ping_at = now + self._limits.ping_seconds
            self._pings += 1
            if self._pings > _UNANSWERED_PINGS:
                self.close(Close.NO_PONG, "no answer to pings")
            else:
                self._protocol.send_ping(b"")
                self._transmit()
        if not self.closed:
            self._set_timer(max(0.01, min(wait, self._ping_at - now)), self.tick)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        # With no allowance, the transport reports exactly whether it holds unsent bytes.
        self._transport.set_write_buffer_limits(high=0)
        self.descriptor: int = transport.get_extra_info("socket").fileno()
        self._set_timer(_HANDSHAKE_SECONDS, self._transport.abort)

    def connection_lost(self, exc: Exception | None) -> None:
        self._end()
        self._outlets.open.pop(self.descriptor, None)
        self._outlets.congested.discard(self.descriptor)
        if self._timer:
            self._timer.cancel()

    def pause_writing(self) -> None:
        self._outlets.congested.add(self.descriptor)
        self.set_busy(self._busy)

    def resume_writing(self) -> None:
        self._outlets.congested.discard(self.descriptor)
        self._backlog = self._pings = 0
        self.set_busy(self._busy)
        if not self.closed:
            asyncio.get_running_loop().call_soon(self.on_drained)

    def data_received(self, data: bytes) -> None:
        self._pings = 0
        if self._head is not None and not self.closed:
            data = self._take_head(self._head, data)
        # In slices, so that a flood of tiny frames is cut off before all of it is parsed.
        for at in range(0, len(data), _SLICE_BYTES):
            if self.closed:
                return
            self._parse(data[at : at + _SLICE_BYTES])

    def _take_head(self, head: bytearray, data: bytes) -> bytes:
        """Gives the handshake's parser the HTTP request alone, and returns what follows it."""
        searched = max(0, len(head) - len(_END_OF_HEAD))
        head += data
        if (at := head.find(_END_OF_HEAD, searched, _HANDSHAKE_BYTES)) >= 0:
            self._head, end = None, at + len(_END_OF_HEAD)
            self._parse(_COOKIES.sub(b"", head[:end]))
            return bytes(head[end:])
        if len(head) >= _HANDSHAKE_BYTES:
            self._end()
            self._transport.abort()
        return b""

    def _parse(self, data: bytes) -> None:
        self._protocol.receive_data(data)
        for event in self._protocol.events_received():
            if isinstance(event, Request):
                self._answer_handshake(event)
            elif isinstance(event, Frame) and self._protocol.state is State.OPEN:
                self._receive(event)
        self._transmit()

    def _answer_handshake(self, request: Request) -> None:
        handshake = cast(ServerProtocol, self._protocol)
        response = self._refusal(handshake, request) or handshake.accept(request)
        handshake.send_response(response)
        self._transmit()
        if handshake.state is not State.OPEN:
            metrics.REJECTED.labels(response.status_code).inc()
            return
        # A new parser, because the handshake's would keep the request's headers alive.
        self._protocol = Protocol(Side.SERVER, max_size=self._limits.frame_bytes)
        self._outlets.open[self.descriptor] = self
        self.on_open()
        self.tick()

    def _refusal(self, handshake: ServerProtocol, request: Request) -> Response | None:
        allowed = self._limits.origins
        if request.path.partition("?")[0] != "/ws":
            return handshake.reject(HTTPStatus.NOT_FOUND, "The gateway is at /ws.\n")
        # Some libraries send the gateway's own address. It gains them nothing without a token.
        own = [host.lower() for host in request.headers.get_all("Host")]
        if "*" not in allowed and any(
            origin not in allowed and origin.partition("://")[2] not in own
            for origin in map(str.lower, request.headers.get_all("Origin"))
        ):
            return handshake.reject(
                HTTPStatus.FORBIDDEN, "This origin is not in AFTERCOMMIT_ALLOWED_ORIGINS.\n"
            )
        if len(self._outlets.open) >= self._limits.sockets:
            return handshake.reject(HTTPStatus.SERVICE_UNAVAILABLE, "This gateway is full.\n")
        return None

    def _receive(self, frame: Frame) -> None:
        now, limits = time.monotonic(), self._limits
        earned = (now - self._allowance_at) * limits.frames_per_second
        self._allowance = min(limits.frame_burst, self._allowance + earned) - 1
        self._allowance_at = now
        if self._allowance < 0:
            self.close(Close.TOO_FAST, f"more than {limits.frames_per_second:g} frames a second")
        elif frame.opcode is Opcode.BINARY:
            self.close(Close.BAD_REQUEST, "frames must be text")
        elif frame.opcode in (Opcode.TEXT, Opcode.CONT):
            text = self._fragments or bytearray()
            text += frame.data
            self._fragments = None if frame.fin else text
            if frame.fin:
                self.on_text(bytes(text))

    def _transmit(self) -> None:
        for data in self._protocol.data_to_send():
            if data:
                self.send(data)
                continue
            # Half-close and keep reading: closing with unread input would reset the connection,
            # and the client might never see why it was closed.
            sent = self._protocol.close_sent
            if sent and not self._protocol.close_rcvd:
                metrics.CLOSES.labels(int(sent.code)).inc()
            self._end()
            self._set_timer(_CLOSING_SECONDS, self._transport.abort)
            self.set_busy(False)
            if not self._transport.is_closing():
                self._transport.write_eof()

    def _end(self) -> None:
        if not self.closed:
            self.closed = True
            self.on_closed()

    def _set_timer(self, seconds: float, callback: Callable[[], None]) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(seconds, callback)
