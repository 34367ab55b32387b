"""The pool through outages."""

import asyncio

import psycopg
import pytest

from aftercommit_common.database import Database, DatabaseSettings
from aftercommit_common.errors import Misconfigured, Outage
from aftercommit_common.runtime import try_probe
from aftercommit_common.settings import load
from devstack.waiting import eventually


def database_at(url, seconds=2):
    return Database(DatabaseSettings(database_url=url, database_timeout_seconds=seconds), "public")


async def answers(database):
    return await try_probe(database.probe) is None


@pytest.mark.parametrize("fault", ["cut", "hang"])
async def test_lost_server_is_an_outage_that_ends_unaided(shared_url, proxy, fault):
    link = proxy(shared_url)
    async with database_at(link.url) as database:
        await eventually(lambda: answers(database))
        getattr(link, fault)()
        for _ in range(2):
            with pytest.raises(Outage, match="postgres"):
                await asyncio.wait_for(database.probe(), 30)
        link.restore()
        await eventually(lambda: answers(database))


async def test_listener_comes_back_after_its_connection_was_lost(shared_url, proxy):
    link, wakes = proxy(shared_url), []
    async with database_at(link.url, 3600) as database, database_at(shared_url, 60) as direct:
        listening = asyncio.create_task(database.listen("jobs", lambda: wakes.append(1)))
        await eventually(lambda: len(wakes) == 1)
        link.cut()
        link.restore()
        await eventually(lambda: len(wakes) == 2)
        async with direct.connection() as connection:
            await connection.execute('NOTIFY "public.jobs"')
        await eventually(lambda: len(wakes) == 3)
        listening.cancel()
        await asyncio.wait([listening])


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("SELECT pg_sleep(60)", Outage),
        ("BEGIN READ ONLY; CREATE TABLE t ()", Outage),
        ("SELECT 1 / 0", psycopg.DataError),
        ("SELECT repeat('[', 1000000)::jsonb", psycopg.errors.StatementTooComplex),
    ],
)
async def test_only_errors_that_can_pass_are_outages(shared_url, statement, error):
    async with database_at(shared_url) as database:
        await eventually(lambda: answers(database))
        with pytest.raises(error):
            async with database.connection() as connection:
                await connection.execute(statement)


async def test_read_only_server_is_not_ready(shared_url):
    async with database_at(f"{shared_url}?options=-cdefault_transaction_read_only%3Don", 60) as db:
        with pytest.raises(Outage, match="read-only"):
            await db.probe()


def test_bad_url_is_named_without_its_password(monkeypatch):
    monkeypatch.setenv("AFTERCOMMIT_DATABASE_URL", "jdbc:postgresql://me:hunter2@db/app")
    with pytest.raises(Misconfigured, match="DATABASE_URL: must look like") as raised:
        load(DatabaseSettings)
    assert "hunter2" not in str(raised.value)
