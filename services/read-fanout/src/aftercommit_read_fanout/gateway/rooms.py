"""Fan-out: each room's frames to its sockets, with one write per socket per batch."""

import asyncio
import time

from aftercommit_common.errors import Outage

from .. import metrics
from ..store.markers import Markers
from ..store.state import Phase, Status
from .backplane import Backplane
from .outlets import Outlets
from .view import View

_ROOMS_PER_LOAD = 2000
_PATIENCE_SECONDS = 5
"""How long a new subscriber waits for a rebuild before making do with what the gateway has."""


class Room(View):
    """A view with its subscribers, each named by its socket's descriptor."""

    __slots__ = ("_rooms", "held", "live", "loaded", "loaded_at", "waiting")

    def __init__(self, number: int, rooms: "Rooms") -> None:
        super().__init__(number)
        self._rooms = rooms
        self.live: set[int] = set()
        """Have had a snapshot, and every READ since."""
        self.waiting: set[int] = set()
        """Are owed a snapshot, and get nothing until then."""
        self.loaded = False
        self.loaded_at = 0.0
        self.held: list[bytes] | None = None
        """Publications that arrive during a load, which may or may not include them."""

    def owe_snapshots(self) -> None:
        self.waiting |= self.live
        self.live.clear()

    def on_subscribed(self) -> None:
        self._rooms.reload(self)

    def on_message(self, data: bytes) -> None:
        if self.held is not None:
            self.held.append(data)
        elif self.pending:
            self.apply(data)
        else:
            self.apply(data)
            if self.pending:
                self._rooms.flush_soon(self)


class Rooms:
    """Sends nothing while `vetted` is clear, since any subscriber may have been revoked.

    A room that has something to send then is reloaded afterwards, for those who remain.
    """

    def __init__(
        self, backplane: Backplane, markers: Markers, outlets: Outlets, vetted: asyncio.Event
    ) -> None:
        self._backplane, self._markers, self._outlets = backplane, markers, outlets
        self._vetted = vetted
        self._rooms: dict[int, Room] = {}
        self._unflushed: list[Room] = []
        self._to_load: set[Room] = set()
        self._load_wanted = asyncio.Event()
        self._not_loaded: dict[Room, float] = {}
        self._epoch = ""
        metrics.ROOMS.set_function(lambda: len(self._rooms))

    def join(self, number: int, subscriber: int) -> None:
        """The subscriber gets a SNAPSHOT as soon as there is one, also if it had joined already."""
        if (room := self._rooms.get(number)) is None:
            room = self._rooms[number] = Room(number, self)
            self._backplane.watch(number, room)
        elif room.loaded and time.monotonic() - room.loaded_at > self._markers.ttl_seconds / 7:
            # Redis announces no expiry, so newcomers are not served from an old copy.
            room.loaded = False
            self.reload(room)
        self._flush()
        room.live.discard(subscriber)
        room.waiting.add(subscriber)
        self.catch_up(number, subscriber)

    def leave(self, number: int, subscriber: int) -> None:
        if (room := self._rooms.get(number)) is None:
            return
        room.live.discard(subscriber)
        room.waiting.discard(subscriber)
        if not room.live and not room.waiting:
            del self._rooms[number]
            self._to_load.discard(room)
            self._not_loaded.pop(room, None)
            self._backplane.unwatch(number)

    def catch_up(self, number: int, subscriber: int) -> None:
        """Sends the snapshot that the subscriber is owed, if any, and if it can take one."""
        room = self._rooms.get(number)
        if not (room and room.loaded and subscriber in room.waiting):
            return
        self._flush()  # or the READs that the snapshot includes would follow it
        if not self._vetted.is_set():
            self.reload(room)
        elif subscriber not in self._outlets.congested:
            room.waiting.remove(subscriber)
            room.live.add(subscriber)
            metrics.SNAPSHOTS.inc()
            self._outlets.open[subscriber].send(room.snapshot())

    def flush_soon(self, room: Room) -> None:
        """Flushes once everything that has already arrived from Redis is applied."""
        if not self._unflushed:
            asyncio.get_running_loop().call_soon(self._flush)
        self._unflushed.append(room)

    def reload(self, room: Room) -> None:
        self._to_load.add(room)
        self._load_wanted.set()

    def on_status(self, status: Status) -> None:
        """Reloads every room after a rebuild, and retries those that could not be loaded."""
        if status.phase is Phase.READY:
            for room in self._not_loaded if status.epoch == self._epoch else self._rooms.values():
                self.reload(room)
            self._epoch = status.epoch
        elif status.phase is Phase.MARKERS:
            for room, since in self._not_loaded.items():
                if not room.loaded and time.monotonic() - since > _PATIENCE_SECONDS:
                    self._serve(room)

    async def run(self) -> None:
        """Loads rooms in batches. Each is loaded again whenever its channel is subscribed."""
        while True:
            if not (self._to_load and self._vetted.is_set()):
                await self._vetted.wait()
                if not self._to_load:
                    self._load_wanted.clear()
                    await self._load_wanted.wait()
                continue
            rooms = [self._to_load.pop() for _ in range(min(len(self._to_load), _ROOMS_PER_LOAD))]
            for room in rooms:
                room.held = []
            try:
                stored = await self._markers.load([room.number for room in rooms])
            except Outage:
                stored = {}
            # A load comes over another connection, and must not overtake an earlier revocation.
            await self._backplane.sync()
            self._flush()
            for room in rooms:
                if self._rooms.get(room.number) is room:
                    self._finish_load(room, stored.get(room.number))

    def _finish_load(self, room: Room, data: bytes | None) -> None:
        held, room.held = room.held or (), None
        if data is None:
            self._not_loaded.setdefault(room, time.monotonic())
            self._catch_up_all(room)
        else:
            self._not_loaded.pop(room, None)
            room.load(data)
            room.owe_snapshots()
            self._serve(room)
        for publication in held:
            room.on_message(publication)

    def _serve(self, room: Room) -> None:
        room.loaded, room.loaded_at = True, time.monotonic()
        self._catch_up_all(room)

    def _catch_up_all(self, room: Room) -> None:
        for subscriber in list(room.waiting):
            self.catch_up(room.number, subscriber)

    def _flush(self) -> None:
        if not self._unflushed:
            return
        rooms, self._unflushed = self._unflushed, []
        if not self._vetted.is_set():
            for room in rooms:
                room.pending.clear()
                room.owe_snapshots()
                self.reload(room)
            return
        owed: dict[int, bytes] = {}
        in_parts: dict[int, list[bytes]] = {}
        deliveries = 0
        for room in rooms:
            data = b"".join(room.pending)
            if self._outlets.congested:
                self._set_aside_slow(room, len(data))
            for subscriber in owed.keys() & room.live:
                in_parts.setdefault(subscriber, [owed[subscriber]]).append(data)
            owed.update(dict.fromkeys(room.live, data))
            deliveries += len(room.pending) * len(room.live)
            room.pending.clear()
        for subscriber, parts in in_parts.items():
            owed[subscriber] = b"".join(parts)
        self._outlets.write(owed)
        metrics.DELIVERIES.inc(deliveries)
        oldest_ms = min(room.committed_ms for room in rooms)
        metrics.COMMIT_TO_SOCKET.observe(max(0, time.time() - oldest_ms / 1000))

    def _set_aside_slow(self, room: Room, size: int) -> None:
        for subscriber in room.live & self._outlets.congested:
            if not self._outlets.open[subscriber].can_queue(size):
                room.live.remove(subscriber)
                room.waiting.add(subscriber)
                metrics.SLOW_CLIENTS.inc()
