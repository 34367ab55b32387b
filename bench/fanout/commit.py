"""PostgreSQL, Debezium with the shipped connector settings, Kafka, and one replica, with clients in
100 rooms. Times run from just before the UPDATE is sent, so they include its commit. The large
UPDATE marks 20 messages read for each of its readers.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count

from psycopg import AsyncConnection

from bench.cpu import CpuMeter
from bench.fanout.crowd import Crowd
from bench.fanout.feed import PARTITIONS
from bench.fanout.gateways import READ_FANOUT, greet, settings
from bench.fanout.ingest import rows_counted
from bench.fanout.latency import NEVER_THE_SAME_READER, latencies
from bench.fanout.traffic import Readers, Receipt, member
from bench.harness import Bench, Figures, Table
from devstack import provision
from devstack.connectors import Connector
from devstack.ports import HOST, free_port
from devstack.service import Service
from devstack.waiting import eventually

ROOMS = 100
MESSAGES_PER_READER = 20
MARK_READ = (
    "UPDATE chat.message_read_status SET is_read = true, batch_in = 1"
    " WHERE read_no BETWEEN %s AND %s"
)


@dataclass(frozen=True)
class Pipeline:
    database: AsyncConnection
    service: Service
    crowd: Crowd

    async def insert_unread(self, rows: list[Receipt]) -> None:
        columns = "read_no, room_no, message_no, public_uuid"
        statement = f"COPY chat.message_read_status ({columns}) FROM STDIN"
        async with self.database.cursor().copy(statement) as copy:
            for row in rows:
                await copy.write_row((row.message, *row))


@asynccontextmanager
async def _pipeline(bench: Bench, room_size: int) -> AsyncIterator[Pipeline]:
    bench.stack.start("postgres", "connect", "redis")
    with bench.sandbox() as box:
        name, port = box.name(), free_port()
        topic = box.topic(PARTITIONS, name=f"{name}.chat.message_read_status")
        service = box.spawn(READ_FANOUT, settings(box) | {"CDC_TOPIC": topic, "PORT": port})
        async with await AsyncConnection.connect(box.database(), autocommit=True) as database:
            for script in ("app-postgres", "debezium-postgres"):
                await database.execute(provision.script(script))
            connector = Connector(bench.stack.connect.url, name)
            source = {
                "database.hostname": HOST,
                "database.port": database.info.port,
                "database.user": database.info.user,
                "database.password": database.info.password,
                "database.dbname": database.info.dbname,
            }
            connector.register("postgres", {**source, "slot.name": name, "topic.prefix": name})

            async def slot_is_free() -> bool:
                in_use = "SELECT FROM pg_replication_slots WHERE slot_name = %s AND active"
                return not (await database.execute(in_use, [name])).rowcount

            try:
                connector.wait_until_capturing()
                service.ready()
                with Crowd(port) as crowd:
                    await crowd.join(greet(r, s) for r in range(ROOMS) for s in range(room_size))
                    yield Pipeline(database, service, crowd)
            finally:
                connector.delete()
                await eventually(slot_is_free)


async def single_rows(bench: Bench) -> Table:
    room_size, readers = bench.size(50, 2), Readers(NEVER_THE_SAME_READER)
    async with _pipeline(bench, room_size) as pipeline:

        async def run(per_second: int, seconds: float = bench.size(3, 0.5)) -> Figures:
            rows = [readers.read(n % ROOMS) for n in range(int(per_second * seconds))]
            await pipeline.insert_unread(rows)
            pipeline.crowd.forget()
            sent_at, started = {}, time.perf_counter()
            for n, row in enumerate(rows):
                await asyncio.sleep(started + n / per_second - time.perf_counter())
                sent_at[row.message] = time.perf_counter()
                await pipeline.database.execute(MARK_READ, [row.message, row.message])
            await pipeline.crowd.until(len(rows) * room_size)
            pipeline.crowd.verify(rows)
            return latencies(pipeline.crowd, sent_at)

        await run(500)  # Debezium and Kafka are slow until Java has compiled their hot paths.
        return await bench.alternate({f"{n} commits a second": partial(run, n) for n in (30, 300)})


async def large_update(bench: Bench) -> Table:
    messages = count(1)
    async with _pipeline(bench, room_size=1) as pipeline:

        async def run(size: int) -> Figures:
            rows = [
                Receipt(n % ROOMS, next(messages), member(n % ROOMS, n))
                for n in range(size // MESSAGES_PER_READER)
                for _ in range(MESSAGES_PER_READER)
            ]
            final = {row.message for row in rows[MESSAGES_PER_READER - 1 :: MESSAGES_PER_READER]}
            await pipeline.insert_unread(rows)
            pipeline.crowd.forget()
            stack, service = bench.stack, pipeline.service
            with CpuMeter(ours=[service, stack.redis], debezium=[stack.connect]) as cpu:
                started = time.perf_counter()
                await pipeline.database.execute(MARK_READ, [rows[0].message, rows[-1].message])
                await rows_counted([service], rows[-1].message)
            await eventually(lambda: final <= dict(pipeline.crowd.arrivals()).keys())
            return {
                "seconds to the last READ": max(at for _, at in pipeline.crowd.arrivals())
                - started,
                "READs per reader": pipeline.crowd.received / len(final),
                "µs per row, service and Redis": 1e6 * cpu.seconds["ours"] / size,
                "µs per row, Debezium": 1e6 * cpu.seconds["debezium"] / size,
            }

        small = bench.size(10_000, 200)
        await run(small)
        return await bench.alternate({f"{n:,} rows": partial(run, n) for n in (small, 10 * small)})
