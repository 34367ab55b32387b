"""Members read messages: by real UPDATEs through Debezium, and by rows put on its topic."""

import time
from collections import Counter
from random import Random

import psycopg

from chaos.broker import CDC
from chaos.load.application import Application, new_id
from chaos.retrying import persist

WATCHED_ROOMS = range(1, 33)
_DATABASE_ROOMS = WATCHED_ROOMS[:8]
_TOPIC_ROOMS = WATCHED_ROOMS[8:]
# Each of their readers reads once, so no later read can cover up a lost one.
_QUIET_ROOMS = range(101, 165)
_READERS = 12
# Some readers read so seldom that a READ which never came stays visible.
_EAGERNESS = [2.0**-seat for seat in range(_READERS)]

_ROW = (
    b'{"before":null,"after":{"room_no":%d,"message_no":%d,"public_uuid":"%s","is_read":true,'
    b'"batch_in":%d},"source":{"connector":"postgresql","ts_ms":%d},"op":"u"}'
)
_POST = """
    INSERT INTO chat.message_read_status (room_no, message_no, public_uuid)
    SELECT %(room)s, generate_series(%(first)s::bigint, %(last)s::bigint), %(reader)s
"""
_MARK_READ = """
    UPDATE chat.message_read_status SET is_read = true, batch_in = %(batch)s
    WHERE room_no = %(room)s AND public_uuid = %(reader)s AND message_no >= %(first)s
"""


class Reads:
    def __init__(self, app: Application, rng: Random) -> None:
        self._app = app
        self._newest: Counter[int] = Counter()
        self._readers = {room: [new_id(rng) for _ in range(_READERS)] for room in WATCHED_ROOMS}

    async def on_the_topic(self, rng: Random) -> None:
        if rng.random() < 0.15:
            await self.read(rng.choice(_QUIET_ROOMS), new_id(rng), rng.randint(1, 200))
        else:
            room = rng.choice(_TOPIC_ROOMS)
            await self.read(room, self._reader(room, rng), rng.randint(1, 200))

    async def read(self, room: int, reader: str, rows: int) -> None:
        messages, now = self._next(room, rows), int(time.time() * 1000)
        values = [_ROW % (room, message, reader.encode(), now, now) for message in messages]
        await self._app.broker.send(CDC, str(room), values)
        self._record(room, reader, messages[-1])

    async def in_the_database(self, rng: Random) -> None:
        room = rng.choice(_DATABASE_ROOMS)
        reader, messages = self._reader(room, rng), self._next(room, rng.randint(1, 60))
        values = {"room": room, "reader": reader, "first": messages[0], "last": messages[-1]}

        async def commit() -> None:
            url = self._app.deployment.env["APP_DATABASE_URL"]
            async with await psycopg.AsyncConnection.connect(url) as connection:
                await connection.execute(_POST, values)
                await connection.execute(_MARK_READ, values | {"batch": int(time.time() * 1000)})

        await persist(commit, psycopg.OperationalError)
        self._app.history.events += len(messages)
        self._record(room, reader, messages[-1])

    def _reader(self, room: int, rng: Random) -> str:
        return rng.choices(self._readers[room], _EAGERNESS)[0]

    def _next(self, room: int, count: int) -> range:
        self._newest[room] += count
        return range(self._newest[room] - count + 1, self._newest[room] + 1)

    def _record(self, room: int, reader: str, message: int) -> None:
        markers = self._app.history.markers.setdefault(room, {})
        markers[reader] = max(message, markers.get(reader, 0))
