"""Drains a queue with a handler that does nothing: `ours`, or PgQueuer at a batch size."""

import asyncio
import sys
from datetime import timedelta

import asyncpg
import uvloop
from pgqueuer import AsyncpgPoolDriver, Job, Queries, QueueManager

from aftercommit_common.database import Database
from aftercommit_common.outbox import DONE, Batch, Outbox, OutboxSettings, Row, Worker
from aftercommit_common.settings import load


class Task(Row):
    payload: bytes


async def ours(settings: OutboxSettings) -> None:
    async def nothing(batch: Batch[Task]) -> None:
        for row in batch.rows:
            batch.settle(row, DONE)

    async with Database(settings, "public") as database:
        await Worker(database, Outbox("tasks", Task), nothing, settings).run(asyncio.Event())


async def pgqueuer(settings: OutboxSettings, batch_size: int) -> None:
    async with asyncpg.create_pool(
        settings.database_url.get_secret_value(), min_size=4, max_size=4
    ) as pool:
        manager = QueueManager(Queries(AsyncpgPoolDriver(pool)))

        @manager.entrypoint("nothing")
        async def nothing(job: Job) -> None:
            pass

        await manager.run(batch_size=batch_size, log_aggregation_interval=timedelta(0))


if __name__ == "__main__":
    found = load(OutboxSettings)
    uvloop.run(ours(found) if sys.argv[1] == "ours" else pgqueuer(found, int(sys.argv[1])))
