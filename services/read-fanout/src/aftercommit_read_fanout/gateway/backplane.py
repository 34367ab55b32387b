"""The gateway's subscription to Redis: one sharded channel for each room that it watches.

redis-py's own subscribers reconnect silently, which hides lost messages. Here any break ends the
whole subscription, and each listener is told when its channel is back, so that it can reload.
"""

import asyncio
import math
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

import structlog
from redis.asyncio.connection import AbstractConnection
from redis.exceptions import ConnectionError as RedisConnectionError

from aftercommit_common.errors import Outage

from .. import metrics
from ..store.client import TIMEOUT_SECONDS, Client, Layout, Server

log = structlog.get_logger()

_PING_SECONDS = 2
_RECONNECT_SECONDS = 0.5
_CHANGES_PER_ROUND = 5000


class Listener(Protocol):
    def on_subscribed(self) -> None:
        """Messages from now on will arrive. Earlier ones may have been missed."""

    def on_message(self, data: bytes) -> None: ...


class Backplane:
    def __init__(self, client: Client, on_gap: Callable[[], None]) -> None:
        """`on_gap` is called after a break, before any message of the next subscription."""
        self.connected = False
        self._client, self._on_gap = client, on_gap
        self._listeners: dict[int | None, Listener] = {}
        self._changed: set[int | None] = set()
        self._wake = asyncio.Event()
        self._subscribed: dict[bytes, int | None] = {}
        self._leaving: set[bytes] = set()
        self._syncing: list[asyncio.Event] = []
        self._server: Server | None = None
        """The one that it listens to. None ends the subscription."""

    def watch(self, room: int | None, listener: Listener) -> None:
        """The room None is the announcements of revocations and phases.

        They are heard from every node, since messages keep their order only within one.
        """
        self._listeners[room] = listener
        self._changed.add(room)
        self._wake.set()

    def unwatch(self, room: int) -> None:
        del self._listeners[room]
        self._changed.add(room)
        self._wake.set()

    async def sync(self) -> None:
        """Returns once all that Redis has published so far has arrived, or a gap is reported."""
        self._syncing.append(synced := asyncio.Event())
        self._wake.set()
        await synced.wait()

    def follow_failover(self) -> None:
        """Subscribe afresh if the client has moved on. A demoted primary keeps its subscribers."""
        if self._server and not self._client.is_current(self._server):
            self._server = None
            self._wake.set()

    async def run(self) -> None:
        while True:
            try:
                async with self._client.server() as server:
                    await self._subscribe_until_broken(server)
            except Outage as outage:
                if self.connected:
                    metrics.GAPS.inc()
                    log.warning("backplane_gap", cause=str(outage))
                self.connected = False
                self._on_gap()
                self._release(len(self._syncing))
            await asyncio.sleep(_RECONNECT_SECONDS)

    async def _subscribe_until_broken(self, server: Server) -> None:
        self._server = server
        by_bucket = server.subscribers()
        pongs = {connection: asyncio.Event() for connection in by_bucket}
        self._subscribed.clear()
        self._changed = set(self._listeners)
        tasks = []
        try:
            for connection, pong in pongs.items():
                await connection.connect()  # type: ignore[no-untyped-call]
                tasks.append(asyncio.create_task(self._receive(connection, pong)))
            tasks.append(asyncio.create_task(self._send(server.layout, by_bucket, pongs)))
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            for connection in pongs:
                await connection.disconnect(nowait=True)

    async def _receive(self, connection: AbstractConnection, pong: asyncio.Event) -> None:
        subscribed, listeners = self._subscribed, self._listeners
        while True:
            reply = await connection.read_response(timeout=math.inf)
            if reply[0] == b"smessage":
                if listener := listeners.get(subscribed.get(reply[1], -1)):
                    listener.on_message(reply[2])
            elif reply == b"PONG" or reply[0] == b"pong":
                pong.set()
            elif reply[0] == b"sunsubscribe" and reply[1] not in self._leaving:
                raise RedisConnectionError("a channel's slot moved to another node")

    async def _send(
        self,
        layout: Layout,
        by_bucket: list[AbstractConnection],
        pongs: dict[AbstractConnection, asyncio.Event],
    ) -> None:
        """Each round ends with a PING: its answer confirms the round, and that the link lives."""
        a_bucket_per_node = [by_bucket.index(connection) for connection in pongs]
        while self._server:
            syncing = len(self._syncing)
            # The announcements first, so that no room is back before the revocations are.
            rooms: list[int | None] = [None] if None in self._changed else []
            self._changed.discard(None)
            size = min(len(self._changed), _CHANGES_PER_ROUND)
            rooms += [self._changed.pop() for _ in range(size)]
            joined = {room: self._listeners[room] for room in rooms if room in self._listeners}
            commands = self._reconcile(layout, a_bucket_per_node, rooms)
            try:
                async with asyncio.timeout(TIMEOUT_SECONDS):
                    for (command, bucket), channels in commands.items():
                        await by_bucket[bucket].send_command(command, *channels)
                    for connection, pong in pongs.items():
                        pong.clear()
                        await connection.send_command("PING")
                    for pong in pongs.values():
                        await pong.wait()
            except TimeoutError:
                raise RedisConnectionError("the subscription stopped answering") from None
            self.connected = True
            for room, listener in joined.items():
                if self._listeners.get(room) is listener:
                    listener.on_subscribed()
            self._release(syncing)
            if self._server and not (self._changed or self._syncing):
                self._wake.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._wake.wait(), _PING_SECONDS)
        raise RedisConnectionError("another server may have become the primary")

    def _release(self, count: int) -> None:
        for synced in self._syncing[:count]:
            synced.set()
        del self._syncing[:count]

    def _reconcile(
        self, layout: Layout, a_bucket_per_node: list[int], rooms: list[int | None]
    ) -> dict[tuple[str, int], list[bytes]]:
        commands = defaultdict(list)
        self._leaving.clear()
        for room in rooms:
            for bucket in a_bucket_per_node if room is None else [layout.bucket(room)]:
                channel = (layout.state(bucket) if room is None else layout.room(room)).encode()
                if room in self._listeners and channel not in self._subscribed:
                    self._subscribed[channel] = room
                    commands["SSUBSCRIBE", bucket].append(channel)
                elif room not in self._listeners and channel in self._subscribed:
                    del self._subscribed[channel]
                    self._leaving.add(channel)
                    commands["SUNSUBSCRIBE", bucket].append(channel)
        return commands
