"""A table of jobs on a real database, and workers for it."""

import asyncio
from dataclasses import replace
from random import Random

from psycopg.rows import dict_row

from aftercommit_common.database import Database
from aftercommit_common.migrations import Schema
from aftercommit_common.outbox import DONE, Outbox, OutboxSettings, Row, Worker, reopen
from aftercommit_common.outbox.outcomes import Backoff, change_for
from aftercommit_common.outbox.store import Store
from devstack.waiting import eventually

SCHEMA = Schema("jobs", "libs.common.tests.outbox")


class Job(Row):
    name: str
    wanted: int


JOBS = Outbox("jobs", Job, shown=["name"])


def settings_for(url, **overrides):
    quick = {"outbox_retry_base_seconds": 0.005, "outbox_retry_cap_seconds": 0.02}
    return OutboxSettings(database_url=url, **{"outbox_poll_seconds": 0.1, **quick, **overrides})


class Jobs:
    def __init__(self, url, database):
        self.url = url
        self.database = database
        self.store = Store(database, JOBS)
        self._workers = []

    async def sql(self, statement, values=None):
        async with self.database.connection() as connection:
            cursor = await connection.cursor(row_factory=dict_row).execute(statement, values)
            return await cursor.fetchall() if cursor.description else None

    async def add(self, *names, due_in=0):
        await self.sql(
            "INSERT INTO jobs (name, due_at) "
            "SELECT unnest(%s::text[]), now() + make_interval(secs => %s)",
            [[str(name) for name in names], due_in],
        )

    async def change(self, name, wanted):
        await self.sql(f"UPDATE jobs t SET wanted = %s, {reopen()} WHERE name = %s", [wanted, name])

    async def get(self, name):
        [row] = await self.sql("SELECT * FROM jobs WHERE name = %s", [name])
        return row

    async def count(self, status):
        [row] = await self.sql("SELECT count(*) FROM jobs WHERE status = %s", [status])
        return row["count"]

    async def reach(self, status, count):
        async def reached():
            assert await self.count(status) == count
            return True

        await eventually(reached)

    async def claim(self, limit=100, **options):
        return await self.store.claim(limit, 60, **options)

    async def settle(self, rows, outcome=DONE):
        answers = [(r, outcome, change_for(r, outcome, Backoff(0, 0), 0, Random(1))) for r in rows]
        return [settled.row for settled in await self.store.settle(answers)]

    async def expire_leases(self):
        await self.sql("UPDATE jobs SET lease_until = now() WHERE status = 'PROCESSING'")
        return await self.store.reopen_expired()

    def work(self, handler, *, url=None, outbox=None, settings=None, **options):
        """Start a replica with a pool of its own. Awaiting the result drains it."""
        stopping = asyncio.Event()
        own = settings_for(url or self.url, **settings or {})

        async def run():
            async with Database(own, SCHEMA.name) as database:
                table = replace(JOBS, **outbox or {})
                await Worker(database, table, handler, own, **options).run(stopping)

        task = asyncio.create_task(run())
        self._workers.append(task)

        async def drain():
            stopping.set()
            await task

        return drain

    async def close(self):
        for task in self._workers:
            task.cancel()
        ends = await asyncio.gather(*self._workers, return_exceptions=True)
        assert not [end for end in ends if isinstance(end, Exception)]
