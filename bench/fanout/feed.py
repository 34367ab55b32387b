"""Puts records into Kafka. They are encoded beforehand, so that sending costs next to nothing."""

from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

from aiokafka import AIOKafkaProducer

PARTITIONS = 12
BATCH_BYTES = 512 * 1024

Send = Callable[[], Awaitable[None]]


class Outgoing(NamedTuple):
    key: int
    value: bytes
    headers: Sequence[tuple[str, bytes]] = ()


class Feed:
    def __init__(self, producer: AIOKafkaProducer, topic: str) -> None:
        self._producer = producer
        self._topic = topic

    def prepare(self, records: Iterable[Outgoing]) -> Send:
        """Return a function that hands these records to the producer together."""
        batches: dict[int, list[Any]] = defaultdict(lambda: [self._producer.create_batch()])
        for key, value, headers in records:
            queue = batches[key % PARTITIONS]
            fields = {"timestamp": None, "key": b"%d" % key, "value": value}
            while queue[-1].append(**fields, headers=list(headers)) is None:
                queue.append(self._producer.create_batch())
        # The partitions take turns, since the producer holds one batch for each at a time.
        turns = sorted(
            (turn, partition, batch)
            for partition, queue in batches.items()
            for turn, batch in enumerate(queue)
        )

        async def send() -> None:
            for _, partition, batch in turns:
                await self._producer.send_batch(batch, self._topic, partition=partition)

        return send

    async def flush(self) -> None:
        await self._producer.flush()


@asynccontextmanager
async def open_feed(bootstrap: str, topic: str) -> AsyncIterator[Feed]:
    async with AIOKafkaProducer(
        bootstrap_servers=bootstrap, acks="all", max_batch_size=BATCH_BYTES
    ) as producer:
        await producer.partitions_for(topic)
        yield Feed(producer, topic)
