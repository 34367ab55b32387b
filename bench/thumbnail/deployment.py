"""One thumbnail replica, or its peer, on a database and a bucket of its own."""

import asyncio
import json
import secrets
import time
from collections.abc import Sequence
from typing import Any

import aiohttp
import jwt
import psycopg

from bench.cpu import CpuMeter
from bench.harness import Figures
from bench.thumbnail.client import CONNECTIONS, request, send
from devstack import Sandbox
from devstack.ports import HOST, free_port
from devstack.service import Command, run_command

SECRET = secrets.token_hex(32)
RATE = "requests per CPU-second"
PAGE_ITEMS = 50


def token(member: object) -> str:
    now = int(time.time())
    return jwt.encode({"sub": str(member), "iat": now, "exp": now + 3600}, SECRET)


def upload_url(
    bearer: str,
    doc_id: object,
    size: int,
    content_type: str = "image/png",
    purpose: str = "DOC_THUMBNAIL",
) -> bytes:
    fields = {"docId": doc_id, "contentType": content_type, "size": size, "purpose": purpose}
    return request(bearer, "POST", "/api/images/upload-url", **fields)


def figures(count: int, cpu: CpuMeter) -> Figures:
    return {
        RATE: count / cpu.total(),
        "service CPU µs per request": cpu.seconds["service"] / count * 1e6,
        "PostgreSQL CPU µs per request": cpu.seconds["postgres"] / count * 1e6,
    }


class Deployment:
    """Addresses, names and the secret are set. Every other setting keeps its default."""

    def __init__(self, box: Sandbox, peer: Command | None = None) -> None:
        self._box = box
        self.bucket = box.bucket()
        self.port = free_port()
        self._database_url = box.database()
        self._shared = {
            "KAFKA_BOOTSTRAP": box.stack.kafka.start().bootstrap,
            "DELETE_REQUESTS_TOPIC": box.topic(),
            "DELETE_RESULTS_TOPIC": box.topic(),
            "DEAD_LETTER_TOPIC": box.topic(),
            "DATABASE_URL": self._database_url,
            **self.bucket.settings,
        }
        env = {
            **self._shared,
            "KAFKA_GROUP": box.name(),
            "MEMBER_EVENTS_TOPIC": box.topic(),
            "JWT_SECRET": SECRET,
            "S3_BUCKET": self.bucket.bucket,
            "PORT": self.port,
        }
        run_command("aftercommit-thumbnail migrate", env, check=True)
        self._service = box.spawn(peer or "aftercommit-thumbnail run", env)
        self._service.ready(url=f"http://{HOST}:{self.port}/readyz" if peer else None)

    def start_outbox_worker(self) -> None:
        env = {**self._shared, "KAFKA_GROUP": self._box.name(), "S3_ALLOW": self.bucket.bucket}
        run_command("aftercommit-outbox-worker migrate", env, check=True)
        self._box.spawn("aftercommit-outbox-worker run", env).ready()

    def connect(self) -> psycopg.Connection[Any]:
        options = "-c search_path=thumbnail"
        return psycopg.connect(self._database_url, autocommit=True, options=options)

    def add_documents(self, count: int, owner: str) -> None:
        """Documents 0 to `count` - 1, with thumbnails. `owner` is SQL over their number, `n`."""
        with self.connect() as connection:
            connection.execute(f"""
                INSERT INTO documents (doc_id, owner_id, title, updated_at, status, image_key)
                SELECT n, owner, 'Notes of meeting ' || n, now() - n * interval '1 s', 'READY',
                    concat('users/', owner, '/docs/', n, '/thumbnails/', gen_random_uuid(), '.png')
                FROM generate_series(0, {count - 1}) AS n, LATERAL (SELECT {owner}) AS o (owner)
            """)
            # Left to autovacuum, this would run while PostgreSQL's CPU is being measured.
            connection.execute("VACUUM ANALYZE documents")

    def meter(self) -> CpuMeter:
        return CpuMeter(service=[self._service], postgres=[self._box.stack.postgres])

    async def call(
        self, requests: Sequence[bytes], connections: int = CONNECTIONS
    ) -> tuple[list[Any], CpuMeter]:
        """The replies, and what they cost."""
        with self.meter() as cpu:
            bodies = await send(self.port, requests, connections)
        return [json.loads(body) for body in bodies], cpu


async def put_all(uploads: Sequence[Any], data: bytes) -> None:
    """Send the file to the URL in each reply of `upload-url`."""

    async def lane() -> None:
        for upload in left:
            async with session.put(upload["uploadUrl"], data=data):
                pass

    left = iter(uploads)
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        await asyncio.gather(*(lane() for _ in range(8)))
