"""A deployment of read-fanout for one test or module, and a client that checks what it is told."""

import asyncio
import itertools
import json
import time
import uuid
from pathlib import Path

import jwt
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from devstack import topics
from devstack.ports import free_port
from devstack.waiting import eventually

SECRET = "a secret that is used only in tests"
ORIGIN = "https://chat.example.com"
SAMPLES = sorted((Path(__file__).parent / "samples").glob("*.jsonl"))
ANN = "3f2b8c1e-9d4a-4f6b-8e21-7c5d0a9b1e42"
BOB = "fbefbeff-ff3e-4c7d-9a10-55aa33cc0000"
SAMPLE_MARKERS = {21: {ANN: 41}, 22: {BOB: 2**60 + 3}}
PATIENCE_SECONDS = 90

_rooms = itertools.count(1000)


def new_room():
    return next(_rooms)


def new_member():
    return str(uuid.uuid4())


def token(rooms=(), member="member", secret=SECRET, **claims):
    now = int(time.time())
    claims = {"sub": member, "iat": now, "exp": now + 3600, "rooms": rooms} | claims
    return jwt.encode({k: v for k, v in claims.items() if v is not None}, secret, "HS256")


def row(room=7, message=103, reader=ANN, **columns):
    named = {"room_no": room, "message_no": message, "public_uuid": reader}
    return {"read_no": 1, **named, "is_read": True, "batch_in": 1767225600000} | columns


def envelope(after, op="u", at=None):
    source = {"connector": "postgresql", "ts_ms": int((at or time.time()) * 1000)}
    return {"before": None, "after": after, "source": source, "op": op}


def change(room, message, reader=ANN, at=None):
    return envelope(row(room, message, reader), at=at)


def sample_records(path):
    """Each record's value and headers."""
    records = []
    for line in map(json.loads, path.read_text().splitlines()):
        headers = [(name, text.encode()) for name, text in line["headers"].items()]
        records.append((line["value"] and line["value"].encode(), headers))
    return records


class Deployment:
    def __init__(self, sandbox, redis_url, partitions=4, **settings):
        self.sandbox = sandbox
        self.bootstrap = sandbox.stack.kafka.start().bootstrap
        self.cdc, self.member_events = sandbox.topic(partitions), sandbox.topic()
        self.dead_letters, self.prefix = sandbox.topic(), sandbox.name()
        self.settings = {
            "KAFKA_BOOTSTRAP": self.bootstrap,
            "KAFKA_GROUP": self.prefix,
            "KAFKA_SESSION_SECONDS": 6,
            "CDC_TOPIC": self.cdc,
            "MEMBER_EVENTS_TOPIC": self.member_events,
            "DEAD_LETTER_TOPIC": self.dead_letters,
            "REDIS_URL": redis_url,
            "REDIS_PREFIX": self.prefix,
            "JWT_SECRET": SECRET,
            "ALLOWED_ORIGINS": ORIGIN,
        } | settings

    def start(self, role="all", **settings):
        port = free_port()
        replica = self.sandbox.spawn(
            f"aftercommit-read-fanout run --role {role}", self.settings | {"PORT": port} | settings
        )
        replica.port, replica.url = port, f"ws://127.0.0.1:{port}/ws"
        return replica

    async def produce(self, *values, **options):
        await topics.produce(self.bootstrap, self.cdc, values, **{"key": "one"} | options)

    async def member_event(self, kind, member, **fields):
        event = {"type": kind, "member_id": member, **fields}
        await topics.produce(self.bootstrap, self.member_events, [event])

    async def settle(self, client, room):
        """Returns once everything produced before has been handled, and seen by this client."""
        reader = new_member()
        await self.produce(change(room, 1, reader))
        await client.until(lambda: reader in client.markers[room])
        del client.markers[room][reader]
        client.reads = [read for read in client.reads if read[1] != reader]


class Client:
    """Fails the test if a READ repeats, goes backwards, or comes before its room's SNAPSHOT."""

    def __init__(self, socket):
        self.socket = socket
        self.markers, self.reads, self.snapshots, self.errors = {}, [], [], []
        self._highest = {}

    @classmethod
    async def open(cls, replica, **options):
        options = {"proxy": None, "max_size": None, "ping_interval": None} | options
        return cls(await connect(replica.url, open_timeout=PATIENCE_SECONDS, **options))

    async def send(self, kind, **fields):
        await self.socket.send(json.dumps({"type": kind, **fields}))

    async def authenticate(self, text):
        await self.send("AUTH", token=text)
        while (await self.receive())["type"] != "READY":
            pass

    async def subscribe(self, room, **fields):
        """The SNAPSHOT's markers, or the ERROR's code."""
        await self.send("SUBSCRIBE", room_no=room, **fields)
        while True:
            frame = await self.receive()
            if frame["type"] != "READ" and int(frame["room_no"]) == int(room):
                return frame["code"] if frame["type"] == "ERROR" else dict(self.markers[int(room)])

    async def receive(self):
        frame = json.loads(await asyncio.wait_for(self.socket.recv(), PATIENCE_SECONDS))
        room = int(frame.get("room_no", -1))
        if frame["type"] == "SNAPSHOT":
            self.markers[room] = {r["public_uuid"]: int(r["message_no"]) for r in frame["reads"]}
            self._highest.setdefault(room, {}).update(self.markers[room])
            self.snapshots.append(room)
        elif frame["type"] == "READ":
            reader, message = frame["public_uuid"], int(frame["message_no"])
            assert message > self._highest[room].get(reader, -1)
            self.markers[room][reader] = self._highest[room][reader] = message
            self.reads.append((room, reader, message))
        elif frame["type"] == "ERROR":
            self.errors.append((frame["code"], frame.get("room_no")))
        return frame

    async def until(self, condition):
        while not condition():
            await self.receive()

    async def close_code(self):
        try:
            while True:
                await self.receive()
        except ConnectionClosed as closed:
            return closed.rcvd and closed.rcvd.code


async def metric_reaches(replica, name, least, **labels):
    await eventually(lambda: replica.metric(name, **labels) >= least, PATIENCE_SECONDS)
