"""Clients of the gateway."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from random import Random

import aiohttp
import msgspec

from chaos.deployment import Replica
from chaos.history import Client, Connection, Frame, Markers
from chaos.load.application import Application, new_id
from chaos.load.reads import WATCHED_ROOMS

Socket = aiohttp.ClientWebSocketResponse[bool]
CLIENTS = 72


class _Read(msgspec.Struct, gc=False):
    public_uuid: str
    message_no: int


class _Frame(msgspec.Struct, gc=False):
    type: str
    room_no: int = 0
    public_uuid: str = ""
    message_no: int = 0
    reads: list[_Read] = []


_decode = msgspec.json.Decoder(_Frame).decode


@asynccontextmanager
async def connect(
    app: Application, gateway: Replica, token: str, rooms: Collection[int] = ()
) -> AsyncIterator[Socket]:
    """A socket whose AUTH and SUBSCRIBEs are sent, and not yet answered."""
    async with app.http.ws_connect(f"{gateway.url}/ws", max_msg_size=0) as socket:
        await socket.send_json({"type": "AUTH", "token": token})
        for room in rooms:
            await socket.send_json({"type": "SUBSCRIBE", "room_no": room})
        yield socket


async def frames(socket: Socket) -> AsyncIterator[Frame]:
    """Its SNAPSHOTs and READs, until it closes."""
    async for message in socket:
        if message.type is aiohttp.WSMsgType.TEXT:
            frame = _decode(message.data)
            if frame.type in ("SNAPSHOT", "READ"):
                reads = frame.reads if frame.type == "SNAPSHOT" else [frame]
                pairs = tuple((sys.intern(read.public_uuid), read.message_no) for read in reads)
                yield Frame(frame.room_no, frame.type == "SNAPSHOT", pairs)


async def watch(app: Application, number: int, rng: Random) -> None:
    """Follow three rooms for ever. Every third client also moves on by itself now and then."""
    client = Client(f"client-{number}", rng.sample(WATCHED_ROOMS, 3))
    app.history.clients.append(client)
    token = app.token(new_id(rng), client.rooms)
    while True:
        gateway = app.any_replica("read-fanout", rng)
        with suppress(aiohttp.ClientError, OSError):
            async with (
                asyncio.timeout(None if number % 3 else rng.uniform(1, 15)),
                connect(app, gateway, token, client.rooms) as socket,
            ):
                connection = Connection(gateway.name)
                client.connections.append(connection)
                async for frame in frames(socket):
                    connection.frames.append(frame)
                connection.closed_at, connection.close_code = time.time(), socket.close_code
        await asyncio.sleep(rng.uniform(0.1, 1))


async def snapshots(app: Application, gateway: Replica) -> Markers:
    """What a new subscription to each room gets."""
    rooms, found = list(app.history.markers), {}
    async with connect(app, gateway, app.token("inspector", rooms), rooms) as socket:
        async for frame in frames(socket):
            if frame.snapshot:
                found[frame.room] = dict(frame.reads)
            if len(found) == len(rooms):
                break
    return found
