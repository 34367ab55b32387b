"""Takes new connections from the listening socket, many at a time."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress

import structlog

log = structlog.get_logger()

_PER_TURN = 64
"""Bounds how long a storm of handshakes holds up the receipts of those already connected."""
_PAUSE_SECONDS = 1


class Acceptor:
    """uvloop's own server accepts one connection per turn of the loop.

    A gateway whose turns are long with fan-out would admit a few dozen clients a second, and in a
    storm every few clients would need a round trip to Redis of their own.
    """

    def __init__(self, listening: socket.socket, protocol: Callable[[], asyncio.Protocol]) -> None:
        self._listening, self._protocol = listening, protocol
        self._loop = asyncio.get_running_loop()
        self._opening: set[asyncio.Task[None]] = set()
        listening.setblocking(False)
        self._resuming: asyncio.Handle = self._loop.call_soon(self._resume)

    def close(self) -> None:
        self._resuming.cancel()
        self._loop.remove_reader(self._listening)
        self._listening.close()

    def _resume(self) -> None:
        self._loop.add_reader(self._listening, self._accept)

    def _accept(self) -> None:
        for _ in range(_PER_TURN):
            try:
                connection, _ = self._listening.accept()
            except (BlockingIOError, ConnectionAbortedError):
                return
            except OSError as error:  # Out of files or memory. Clients wait in the kernel's queue.
                log.warning("cannot_accept", cause=error.strerror)
                self._loop.remove_reader(self._listening)
                self._resuming = self._loop.call_later(_PAUSE_SECONDS, self._resume)
                return
            self._opening.add(task := asyncio.create_task(self._open(connection)))
            task.add_done_callback(self._opening.discard)

    async def _open(self, connection: socket.socket) -> None:
        with suppress(OSError):  # the client has gone already
            await self._loop.connect_accepted_socket(self._protocol, connection)
