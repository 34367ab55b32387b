"""Kafka as the application and its operator use it. Each call outlasts an outage."""

import asyncio
import time
import zlib
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import Any, Self

import msgspec
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import NewPartitions
from aiokafka.errors import KafkaError

from chaos.history import History
from chaos.retrying import persist
from devstack.topics import admin_client

CDC = "app.chat.message_read_status"
COMMANDS = "notification.commands"
RESULTS = "notification.results"
DELETE_REQUESTS = "storage.delete.requests"
DELETE_RESULTS = "storage.delete.results"
MEMBER_EVENTS = "member.events"

CONSUMERS = {
    CDC: ("read-fanout",),
    COMMANDS: ("scheduler",),
    DELETE_REQUESTS: ("outbox-worker",),
    DELETE_RESULTS: ("thumbnail",),
    MEMBER_EVENTS: ("read-fanout", "scheduler", "thumbnail"),
}


def rfc3339(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat()


class Broker:
    def __init__(self, bootstrap: str, history: History) -> None:
        self._bootstrap = bootstrap
        self._options = {"bootstrap_servers": bootstrap, "request_timeout_ms": 10_000}
        self._history = history
        self._read: dict[TopicPartition, int] = {}
        # Compression also carries records that are larger than a topic's max.message.bytes.
        self._producer = AIOKafkaProducer(
            **self._options,
            acks="all",
            compression_type="lz4",
            max_batch_size=2**17,
            max_request_size=2**27,
            metadata_max_age_ms=2000,
        )

    async def __aenter__(self) -> Self:
        await self._producer.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.wait([asyncio.create_task(self._producer.stop())], timeout=5)

    async def send(self, topic: str, key: str, values: Sequence[bytes]) -> float:
        """Return the time by which Kafka had them all. It may have some more than once."""

        async def attempt() -> None:
            count = len(await self._producer.partitions_for(topic))
            where = {"key": key.encode(), "partition": zlib.crc32(key.encode()) % count}
            await asyncio.gather(*[await self._producer.send(topic, v, **where) for v in values])

        await persist(attempt, KafkaError)
        self._history.events += len(values)
        return time.time()

    async def publish(self, topic: str, key: str, *messages: dict[str, Any]) -> float:
        issued = {"issued_at": rfc3339(time.time())}
        return await self.send(topic, key, [msgspec.json.encode(m | issued) for m in messages])

    async def news(self, topics: Collection[str]) -> list[Any]:
        """The records that no earlier call has given."""
        records = []
        partitions = await self._partitions(topics)
        async with AIOKafkaConsumer(**self._options, fetch_max_wait_ms=20) as consumer:
            consumer.assign(partitions)
            for partition in partitions:
                consumer.seek(partition, self._read.get(partition, 0))
            for partition, end in (await consumer.end_offsets(partitions)).items():
                while await consumer.position(partition) < end:
                    records += (await consumer.getmany(partition, timeout_ms=200)).get(
                        partition, []
                    )
        for record in records:
            self._read[TopicPartition(record.topic, record.partition)] = record.offset + 1
        return records

    async def add_partition(self, topic: str) -> None:
        async def attempt() -> None:
            count = len(await self._partitions([topic]))
            async with admin_client(self._bootstrap) as admin:
                await admin.create_partitions({topic: NewPartitions(count + 1)})

        await persist(attempt, KafkaError)

    async def rewind(self, service: str) -> None:
        """Send a stopped service back to the start of all of its topics."""

        async def attempt() -> None:
            topics = [topic for topic, services in CONSUMERS.items() if service in services]
            partitions = await self._partitions(topics)
            group = {"group_id": f"aftercommit-{service}", "enable_auto_commit": False}
            async with AIOKafkaConsumer(**self._options, **group) as consumer:
                consumer.assign(partitions)
                await consumer.commit(dict.fromkeys(partitions, 0))

        await persist(attempt, KafkaError)

    async def _partitions(self, topics: Collection[str]) -> list[TopicPartition]:
        async with admin_client(self._bootstrap) as admin:
            return [
                TopicPartition(topic["topic"], partition["partition"])
                for topic in await admin.describe_topics(list(topics))
                for partition in topic["partitions"]
            ]
