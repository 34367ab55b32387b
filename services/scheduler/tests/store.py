"""Intake and the outboxes, stepped by hand on a real database."""

import json
from datetime import UTC, datetime, timedelta
from random import Random
from types import SimpleNamespace

from aftercommit_common.outbox import Batch
from aftercommit_common.outbox.outcomes import Backoff, change_for
from aftercommit_common.outbox.store import Store
from aftercommit_scheduler.intake import Intake

START = datetime.now(UTC).replace(microsecond=0) - timedelta(minutes=10)


def second(number):
    return (START + timedelta(seconds=number)).isoformat()


def record(value, partition=0, offset=0):
    return SimpleNamespace(
        topic="commands",
        partition=partition,
        offset=offset,
        timestamp=int(START.timestamp() * 1000),
        key=None,
        value=value if isinstance(value, bytes) else json.dumps(value).encode(),
        headers=[],
    )


class Stepped:
    def __init__(self, database):
        self.database = database
        self.intake = Intake(database, "results")

    async def take(self, *commands):
        records = [record(command, offset=offset) for offset, command in enumerate(commands)]
        assert await self.intake.commands(records) == []

    async def work(self, outbox, handler, limit=1000):
        """Claim, handle and settle one batch. Gives its size."""
        store = Store(self.database, outbox)
        batch = Batch(await store.claim(limit, 60, {"horizon": datetime.now(UTC)}))
        await handler(batch)
        await store.settle(
            [
                (row, outcome, change_for(row, outcome, Backoff(0, 0), 0, Random(0)))
                for row, outcome in batch.take_answers()
            ]
        )
        return len(batch.rows)

    async def sql(self, statement):
        async with self.database.connection() as connection:
            cursor = await connection.execute(statement)
            return sorted(await cursor.fetchall()) if cursor.description else []

    async def clear(self):
        tables = "messages cancels subscriptions results devices memberships groups withdrawals"
        await self.sql(";".join(f"DELETE FROM {table}" for table in tables.split()))
