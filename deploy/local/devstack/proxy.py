"""A TCP proxy on loopback, which gives one client an outage while the server stays up."""

import asyncio
import threading
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from devstack.ports import HOST, free_port


class Proxy:
    """Takes a host and port, or a URL. It runs in a thread of its own until `close`.

    Kafka and Redis Cluster tell clients their real addresses, so stop those servers instead.
    """

    def __init__(self, target: str, port: int | None = None) -> None:
        address = target if port is None else f"{target}:{port}"
        self._target = urlsplit(address if "://" in address else f"//{address}")
        self.port = free_port()
        self.address = f"{HOST}:{self.port}"
        self._listener: asyncio.Server | None = None
        self._links: set[asyncio.Task[None]] = set()
        self._flowing = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.restore()

    @property
    def url(self) -> str:
        """The target's URL, through the proxy."""
        login, at, _ = self._target.netloc.rpartition("@")
        return self._target._replace(netloc=f"{login}{at}{self.address}").geturl()

    def cut(self) -> None:
        """Drop every connection and refuse new ones, as a server that died does."""
        self._call(self._cut())

    def hang(self) -> None:
        """Keep connections open and pass nothing on, as a broken network does."""
        self._call(self._listen(flowing=False))

    def restore(self) -> None:
        self._call(self._listen(flowing=True))

    def close(self) -> None:
        if not self._loop.is_closed():
            self.cut()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def _call(self, step: Coroutine[Any, Any, None]) -> None:
        asyncio.run_coroutine_threadsafe(step, self._loop).result()

    async def _listen(self, *, flowing: bool) -> None:
        (self._flowing.set if flowing else self._flowing.clear)()
        if self._listener is None:
            self._listener = await asyncio.start_server(self._accept, HOST, self.port)

    async def _cut(self) -> None:
        if self._listener:
            self._listener.close()
            self._listener = None
        await asyncio.sleep(0)  # A link that was just accepted must start before it can clean up.
        for link in self._links:
            link.cancel()
        await asyncio.gather(*self._links, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._listener is None:
            writer.transport.abort()
            return
        link = asyncio.create_task(self._link(reader, writer))
        self._links.add(link)
        link.add_done_callback(self._links.discard)

    async def _link(self, from_client: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        writers = [client]
        try:
            from_server, server = await asyncio.open_connection(
                self._target.hostname, self._target.port
            )
            writers.append(server)
            await asyncio.gather(self._copy(from_client, server), self._copy(from_server, client))
        except OSError:
            pass
        finally:
            for writer in writers:
                writer.transport.abort()

    async def _copy(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            while data := await reader.read(2**16):
                await self._flowing.wait()
                writer.write(data)
                await writer.drain()
        await self._flowing.wait()
        writer.close()
        with suppress(OSError):
            await writer.wait_closed()
