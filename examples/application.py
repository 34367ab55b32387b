"""The application's side of Aftercommit: its table, its tokens and the records it publishes."""

import asyncio
import contextlib
import json
import secrets
import shlex
import time
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import aiohttp
import click
import jwt
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from psycopg_pool import AsyncConnectionPool

from fcm_standin.control import Control

Json = dict[str, Any]

_RESULTS_KEPT = 100_000

env_option = click.option(
    "--env",
    "env_file",
    type=click.Path(dir_okay=False, path_type=Path),
    default=Path(__file__).parent.parent / ".run" / "env",
    help="The addresses and secrets that `make up` wrote.  [default: .run/env]",
)


def read_env(path: Path) -> dict[str, str]:
    try:
        words = shlex.split(path.read_text("utf-8-sig"), comments=True)
    except OSError as error:
        raise click.ClickException(f"{path}: {error.strerror}. Run `make up` first.") from None
    return dict(word.split("=", 1) for word in words if "=" in word)


def new_room() -> int:
    return 10**6 + secrets.randbelow(10**9)


class Application:
    def __init__(
        self,
        env: dict[str, str],
        database: AsyncConnectionPool[Any],
        producer: AIOKafkaProducer,
        http: aiohttp.ClientSession,
    ) -> None:
        self.env = env
        self.http = http
        self.gateways = env["GATEWAY_URLS"].split(",")
        self.phones = Control(env["FCM_FAKE_URL"])
        self.results: dict[str, Json] = {}
        """The final state of each message that finished since the start, by message id."""
        self._database = database
        self._producer = producer

    def token(self, member: str, *rooms: int, seconds: int = 600) -> str:
        now = int(time.time())
        claims = {"sub": member, "iat": now, "exp": now + seconds, "rooms": rooms}
        return jwt.encode(claims, self.env["JWT_SECRET"], "HS256")

    async def post_message(self, room: int, message_no: int, recipient: str) -> None:
        async with self._database.connection() as connection:
            await connection.execute(
                "INSERT INTO chat.message_read_status (room_no, message_no, public_uuid)"
                " VALUES (%s, %s, %s)",
                (room, message_no, recipient),
            )

    async def mark_read(self, room: int, reader: str) -> float:
        """The one UPDATE behind every read receipt. Returns the time at which COMMIT was sent."""
        async with self._database.connection() as connection:
            await connection.execute(
                "UPDATE chat.message_read_status SET is_read = true, batch_in = %s"
                " WHERE room_no = %s AND public_uuid = %s AND NOT is_read",
                (int(time.time() * 1000), room, reader),
            )
            return time.time()

    async def command(self, *commands: Json) -> None:
        for command in commands:
            key = command.get("group_id") or command["member_id"]
            await self._publish("notification.commands", key, command)

    async def withdraw(self, member: str) -> None:
        event = {"type": "member.withdrawn", "member_id": member}
        await self._publish("member.events", member, event)

    async def _publish(self, topic: str, key: str, record: Json) -> None:
        value = json.dumps({**record, "issued_at": datetime.now(UTC).isoformat()})
        await self._producer.send_and_wait(topic, value.encode(), key.encode())

    async def _collect_results(self, consumer: AIOKafkaConsumer) -> None:
        async for record in consumer:
            with contextlib.suppress(ValueError, TypeError, KeyError):  # not the scheduler's
                result = json.loads(record.value)
                self.results[result["message_id"]] = result
            if len(self.results) > _RESULTS_KEPT:
                del self.results[next(iter(self.results))]


@contextlib.asynccontextmanager
async def open_application(env: dict[str, str]) -> AsyncIterator[Application]:
    async with contextlib.AsyncExitStack() as stack:
        bootstrap = env["KAFKA_BOOTSTRAP"]
        producer = AIOKafkaProducer(bootstrap_servers=bootstrap, enable_idempotence=True)
        consumer = AIOKafkaConsumer("notification.results", bootstrap_servers=bootstrap)
        stack.push_async_callback(producer.stop)
        stack.push_async_callback(consumer.stop)
        await producer.start()
        await consumer.start()
        await consumer.seek_to_end()
        database: AsyncConnectionPool[Any] = AsyncConnectionPool(
            env["APP_DATABASE_URL"],
            min_size=1,
            max_size=4,
            open=False,
            check=AsyncConnectionPool.check_connection,
        )
        http = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=60))
        await stack.enter_async_context(http)
        await stack.enter_async_context(database)
        application = Application(env, database, producer, http)
        stack.callback(asyncio.create_task(application._collect_results(consumer)).cancel)
        yield application
