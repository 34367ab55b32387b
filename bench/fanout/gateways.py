"""read-fanout and its peers behind one face: a port, a way to join, and a way to send receipts."""

import json
import secrets
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass

import jwt

from bench.fanout.crowd import Greeting, client_frame
from bench.fanout.feed import PARTITIONS, Outgoing, Send, open_feed
from bench.fanout.traffic import Receipt, change_event, member
from devstack import Sandbox
from devstack.ports import free_port
from devstack.process import Process
from devstack.service import Service

SECRET = secrets.token_hex(32)
READ_FANOUT = "aftercommit-read-fanout run"


@dataclass(frozen=True)
class Gateway:
    port: int
    processes: Sequence[Service]
    greet: Callable[[int, int], Greeting]
    prepare: Callable[[Sequence[Receipt]], Send]
    redis: Sequence[Process] = ()

    def greetings(self, rooms: range, room_size: int) -> list[Greeting]:
        """Seat by seat, so that a room's clients are not neighbours in the server's memory."""
        return [self.greet(room, seat) for seat in range(room_size) for room in rooms]


Opener = Callable[[Sandbox], AbstractAsyncContextManager[Gateway]]


def token(room: int, seat: int, **claims: object) -> str:
    now = int(time.time())
    return jwt.encode({"sub": member(room, seat), "iat": now, "exp": now + 3600, **claims}, SECRET)


def json_frame(value: object) -> bytes:
    return client_frame(json.dumps(value).encode())


def settings(box: Sandbox) -> dict[str, object]:
    """Addresses, names and the secret. Every other setting keeps its default."""
    return {
        "KAFKA_BOOTSTRAP": box.stack.kafka.start().bootstrap,
        "KAFKA_GROUP": box.name(),
        "CDC_TOPIC": box.topic(PARTITIONS),
        "MEMBER_EVENTS_TOPIC": box.topic(),
        "DEAD_LETTER_TOPIC": box.topic(),
        "REDIS_URL": box.stack.redis.start().url,
        "REDIS_PREFIX": box.name(),
        "JWT_SECRET": SECRET,
    }


def greet(room: int, seat: int) -> Greeting:
    auth = json_frame({"type": "AUTH", "token": token(room, seat, rooms=[room])})
    subscribe = json_frame({"type": "SUBSCRIBE", "room_no": room})
    return Greeting(room, "/ws", auth + subscribe, b'"SNAPSHOT"')


@asynccontextmanager
async def aftercommit(box: Sandbox) -> AsyncIterator[Gateway]:
    env, port = settings(box), free_port()
    service = box.spawn(READ_FANOUT, env | {"PORT": port}).ready()
    async with open_feed(box.stack.kafka.bootstrap, str(env["CDC_TOPIC"])) as feed:

        def prepare(receipts: Sequence[Receipt]) -> Send:
            return feed.prepare(Outgoing(r.room, change_event(r, r.message)) for r in receipts)

        yield Gateway(port, [service], greet, prepare, [box.stack.redis])
