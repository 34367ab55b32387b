"""An UPDATE in PostgreSQL becomes a READ frame on two replicas."""

import asyncio
import contextlib
import json
import time
import uuid
from collections.abc import AsyncIterator

from websockets.asyncio.client import ClientConnection, connect

from examples.application import Application, Json, new_room
from examples.demo.script import Failed, check, heading, step, waiting_for


@contextlib.asynccontextmanager
async def watching(url: str, token: str, room: int) -> AsyncIterator[tuple[ClientConnection, Json]]:
    """Yield a subscribed socket, and the room's snapshot."""
    async with connect(url, proxy=None, open_timeout=60) as socket:
        await socket.send(json.dumps({"type": "AUTH", "token": token}))
        await socket.send(json.dumps({"type": "SUBSCRIBE", "room_no": room}))
        async with waiting_for("a snapshot"):
            frames = [json.loads(await socket.recv()) for _ in range(2)]
        if [frame["type"] for frame in frames] != ["READY", "SNAPSHOT"]:
            raise Failed(f"{url} answered {frames}")
        yield socket, frames[1]


async def _read_of(socket: ClientConnection, message_no: int) -> tuple[Json, float]:
    while True:
        frame = json.loads(await socket.recv())
        if frame.get("message_no", 0) >= message_no:
            return frame, time.time()


async def play(app: Application) -> None:
    heading("Read receipts: PostgreSQL > Debezium > Kafka > read-fanout > sockets")
    room, reader = new_room(), str(uuid.uuid4())
    token = app.token(str(uuid.uuid4()), room)
    async with contextlib.AsyncExitStack() as stack:
        sockets = []
        for replica, url in enumerate(app.gateways, 1):
            socket, _ = await stack.enter_async_context(watching(url, token, room))
            sockets.append(socket)
            step(f"A client watches room {room} on replica {replica}, {url}")

        for first, last in ((101, 103), (104, 104)):
            for message_no in range(first, last + 1):
                await app.post_message(room, message_no, reader)
            step(f"UPDATE chat.message_read_status SET is_read = true, up to message {last}")
            committed_at = await app.mark_read(room, reader)
            async with waiting_for("the READ frames"):
                reads = await asyncio.gather(*(_read_of(socket, last) for socket in sockets))
            wanted = {"type": "READ", "room_no": room, "message_no": last, "public_uuid": reader}
            for replica, (frame, at) in enumerate(reads, 1):
                took = f"{(at - committed_at) * 1000:.0f} ms from commit to socket"
                check(frame == wanted, f"replica {replica}, {took}")
                step(f"      {json.dumps(frame, separators=(',', ':'))}")

    step("A client connects late")
    async with watching(app.gateways[0], token, room) as (_, snapshot):
        markers = [{"public_uuid": reader, "message_no": last}]
        check(snapshot["reads"] == markers, f"its SNAPSHOT says read up to {last}")
