"""Kafka as an application sees it: topics made and dropped, records written and read."""

import asyncio
import json
from collections.abc import AsyncIterator, Coroutine, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from devstack.waiting import eventually


@dataclass(frozen=True)
class Topic:
    name: str
    partitions: int = 1
    config: Mapping[str, object] = field(default_factory=dict)


def create_topics(bootstrap: str, topics: Sequence[Topic], replicas: int = 1) -> None:
    """Return once the broker knows every topic. One that exists already is left as it is."""

    async def create() -> None:
        wanted = [
            NewTopic(
                t.name,
                t.partitions,
                replicas,
                topic_configs={name: str(value) for name, value in t.config.items()},
            )
            for t in topics
        ]
        async with admin_client(bootstrap) as admin:
            for name, code, message in (await admin.create_topics(wanted)).topic_errors:
                if code not in (0, errors.TopicAlreadyExistsError.errno):
                    raise errors.for_code(code)(f"{name}: {message}")

            async def known() -> bool:
                described = await admin.describe_topics([topic.name for topic in topics])
                return all(topic["error_code"] == 0 for topic in described)

            await eventually(known)

    _block_on(create())


def delete_topics(bootstrap: str, prefix: str) -> None:
    """Delete the topics whose names hold this unique prefix, also those derived from them."""

    async def delete() -> None:
        async with admin_client(bootstrap) as admin:
            if names := [name for name in await admin.list_topics() if prefix in name]:
                await admin.delete_topics(names)

    _block_on(delete())


async def produce(
    bootstrap: str,
    topic: str,
    values: Iterable[object],
    *,
    key: object = None,
    partition: int | None = None,
    headers: Mapping[str, object] | Iterable[tuple[str, object]] = (),
    timestamp_ms: int | None = None,
) -> None:
    """Return once Kafka has the records. Bytes and text go as they are, other values as JSON."""
    pairs = [(name, _encoded(value)) for name, value in dict(headers).items()]
    async with AIOKafkaProducer(
        bootstrap_servers=bootstrap, enable_idempotence=True, max_request_size=2**26
    ) as producer:
        sent = [
            await producer.send(
                topic,
                _encoded(value),
                # The client refuses a record that has neither key nor value.
                key=b"" if key is None and value is None else _encoded(key),
                partition=partition,
                headers=pairs,
                timestamp_ms=timestamp_ms,
            )
            for value in values
        ]
        await asyncio.gather(*sent)


async def consumed(bootstrap: str, topic: str) -> list[ConsumerRecord]:
    """Every record that the topic holds now, by partition and offset."""
    async with AIOKafkaConsumer(
        topic, bootstrap_servers=bootstrap, auto_offset_reset="earliest", fetch_max_wait_ms=20
    ) as consumer:
        partitions: set[TopicPartition] = await eventually(consumer.assignment)
        records: list[ConsumerRecord] = []
        for partition, end in sorted((await consumer.end_offsets(list(partitions))).items()):
            while await consumer.position(partition) < end:
                fetched = await consumer.getmany(partition, timeout_ms=200)
                records += fetched.get(partition, [])
        return records


def _encoded(value: object) -> bytes | None:
    if value is None or isinstance(value, bytes):
        return value
    return (value if isinstance(value, str) else json.dumps(value)).encode()


@asynccontextmanager
async def admin_client(bootstrap: str) -> AsyncIterator[AIOKafkaAdminClient]:
    admin = AIOKafkaAdminClient(bootstrap_servers=bootstrap)
    try:
        await admin.start()
        yield admin
    finally:
        await admin.close()


def _block_on(work: Coroutine[Any, Any, None]) -> None:
    """In another thread, because the caller's may be running an event loop already."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(asyncio.run, work).result()
