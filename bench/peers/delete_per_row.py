"""The plain way: store requests, then claim one row, call DeleteObject, answer and finish it."""

import asyncio
import json
from typing import Any

import uvloop
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from psycopg_pool import AsyncConnectionPool

from aftercommit_common import s3
from aftercommit_common.settings import load
from aftercommit_outbox_worker.settings import Settings

LANES = 16
TABLE = """
    CREATE TABLE deletes (
        id bigserial PRIMARY KEY, request_id text UNIQUE, bucket text, key text,
        status text NOT NULL DEFAULT 'OPEN');
    CREATE INDEX ON deletes (id) WHERE status = 'OPEN'
"""
STORE = """
    INSERT INTO deletes (request_id, bucket, key)
    SELECT * FROM json_to_recordset(%s::json) r (request_id text, bucket text, key text)
    ON CONFLICT DO NOTHING
"""
CLAIM = """
    UPDATE deletes SET status = 'PROCESSING'
    WHERE id = (
        SELECT id FROM deletes WHERE status = 'OPEN' ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
    RETURNING id, request_id, bucket, key
"""


async def main(settings: Settings) -> None:
    async def execute(statement: str, *values: object) -> Any:
        async with pool.connection() as connection:
            return await connection.execute(statement, values or None)

    async def take_in() -> None:
        while True:
            if fetched := await consumer.getmany(timeout_ms=500):
                values = [record.value for records in fetched.values() for record in records]
                await execute(STORE, f"[{b','.join(values).decode()}]")
                stored.set()
                await consumer.commit()

    async def lane() -> None:
        while True:
            stored.clear()
            if (row := await (await execute(CLAIM)).fetchone()) is None:
                await stored.wait()
                continue
            row_id, request_id, bucket, key = row
            await client.delete_object(Bucket=bucket, Key=key)
            result = {"request_id": request_id, "status": "DONE", "bucket": bucket, "key": key}
            await producer.send_and_wait(settings.delete_results_topic, json.dumps(result).encode())
            await execute("UPDATE deletes SET status = 'DONE' WHERE id = %s", row_id)

    stored = asyncio.Event()
    url = settings.database_url.get_secret_value()
    options = {"autocommit": True, "options": "-cenable_seqscan=off -cjit=off"}
    async with (
        AsyncConnectionPool(url, kwargs=options, min_size=LANES // 2, open=False) as pool,
        s3.open_client(settings) as client,
        AIOKafkaProducer(bootstrap_servers=settings.kafka_bootstrap, acks="all") as producer,
        AIOKafkaConsumer(
            settings.delete_requests_topic,
            bootstrap_servers=settings.kafka_bootstrap,
            group_id=settings.kafka_group,
            auto_offset_reset="earliest",
            enable_auto_commit=False,
        ) as consumer,
    ):
        await execute(TABLE)
        await asyncio.gather(take_in(), *(lane() for _ in range(LANES)))


if __name__ == "__main__":
    uvloop.run(main(load(Settings)))
