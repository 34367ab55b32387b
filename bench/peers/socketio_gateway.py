"""python-socketio as its manual uses it: a room each, and one `emit` per ready-made receipt."""

import asyncio
import json
import sys
from typing import Any

import jwt
import socketio
import uvicorn
import uvloop
from aiokafka import AIOKafkaConsumer


async def serve(port: str, bootstrap: str, topic: str, secret: str) -> None:
    server = socketio.AsyncServer(async_mode="asgi", transports=["websocket"], ping_interval=3600)

    async def connect(sid: str, environ: Any, auth: dict[str, str]) -> None:
        for room in jwt.decode(auth["token"], secret, algorithms=["HS256"])["rooms"]:
            await server.enter_room(sid, str(room))

    async def relay() -> None:
        async with AIOKafkaConsumer(
            topic, bootstrap_servers=bootstrap, group_id=topic, auto_offset_reset="earliest"
        ) as consumer:
            async for record in consumer:
                receipt = json.loads(record.value)
                await server.emit("read", receipt, room=str(receipt["room_no"]))

    server.on("connect", connect)
    config = uvicorn.Config(
        socketio.ASGIApp(server),
        host="127.0.0.1",
        port=int(port),
        ws="websockets-sansio",
        ws_per_message_deflate=False,
        log_level="warning",
    )
    await asyncio.gather(uvicorn.Server(config).serve(), relay())


if __name__ == "__main__":
    uvloop.run(serve(*sys.argv[1:]))
