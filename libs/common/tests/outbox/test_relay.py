"""Records that commit with a transaction reach Kafka."""

import asyncio
from contextlib import aclosing, suppress
from random import Random

from aftercommit_common.kafka import Kafka
from aftercommit_common.outbox import Relay
from aftercommit_common.settings import ServiceSettings
from devstack.waiting import eventually
from libs.common.tests.outbox.jobs import settings_for

PARENT = "00-" + "a" * 32 + "-" + "b" * 16 + "-01"


class Settings(ServiceSettings):
    service = "relay"


async def test_committed_records_are_published_and_one_too_large_fails_alone(
    jobs, kafka_bootstrap, make_topic, consumed
):
    topic, relay = make_topic(max_message_bytes=2000), Relay()
    with suppress(ZeroDivisionError):
        async with jobs.database.transaction() as connection:
            await relay.add(connection, [(topic, None, b"rolled back", None)])
            raise ZeroDivisionError
    noise = Random(1).randbytes(5000)
    async with jobs.database.transaction() as connection:
        await relay.add(connection, [(topic, b"k", b"\0\xff", PARENT), (topic, None, noise, None)])

    async def at_rest():
        rows = await jobs.sql("SELECT status FROM relay ORDER BY id")
        return [row["status"] for row in rows] == ["DONE", "FAILED"]

    stopping = asyncio.Event()
    async with aclosing(Kafka(Settings(kafka_bootstrap=kafka_bootstrap))) as kafka:
        worker = relay.worker(jobs.database, kafka, settings_for(jobs.url))
        running = asyncio.create_task(worker.run(stopping))
        await eventually(at_rest)
        stopping.set()
        await running
    published = {(one.key, one.value, tuple(one.headers)) for one in await consumed(topic)}
    assert published == {(b"k", b"\0\xff", (("traceparent", PARENT.encode()),))}
