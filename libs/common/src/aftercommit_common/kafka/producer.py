"""Sending batches of records, acknowledged by every in-sync replica."""

import asyncio
import random
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from aiokafka.errors import MessageSizeTooLargeError, RecordListTooLargeError
from aiokafka.partitioner import murmur2

from aftercommit_common.errors import Outage, Refused
from aftercommit_common.kafka import faust_driver
from aftercommit_common.kafka.cluster import Cluster
from aftercommit_common.kafka.connection import REQUEST_SECONDS, dial, outages
from aftercommit_common.records import Outgoing, Partition
from aftercommit_common.settings import ServiceSettings


class Producer:
    """Connects at its first use, so a service starts while Kafka is down."""

    def __init__(self, settings: ServiceSettings, cluster: Cluster) -> None:
        self._settings = settings
        self._cluster = cluster
        self._faust: faust_driver.Producer | None = None
        self._connecting = asyncio.Lock()

    async def produce(self, records: Iterable[Outgoing]) -> None:
        """Return once all are stored. After `Outage` or `Refused`, any of them may have been.

        A key goes to the partition that Java clients choose. `Refused` means a record too large.
        """
        by_topic: dict[str, list[Outgoing]] = defaultdict(list)
        for record in records:
            by_topic[record.topic].append(record)
        if not by_topic:
            return
        try:
            async with outages(REQUEST_SECONDS + 5):
                client = await self._client()
                spread: dict[Partition, list[Outgoing]] = {}
                for topic, group in by_topic.items():
                    spread |= await self._spread(client, topic, group)
                outcomes = await asyncio.gather(
                    *(_send(client, partition, group) for partition, group in spread.items()),
                    return_exceptions=True,
                )
                for outcome in outcomes:
                    if isinstance(outcome, MessageSizeTooLargeError | RecordListTooLargeError):
                        raise Refused("the record is larger than its topic's max.message.bytes")
                    if outcome is not None:
                        raise outcome
        except Outage:
            # Dropping the client drops what it still holds, which the caller will send again.
            await self.close()
            raise

    async def close(self) -> None:
        faust, self._faust = self._faust, None
        if faust is not None:
            await faust.abandon()

    async def _client(self) -> Any:
        async with self._connecting:
            if self._faust is None:
                await dial(self._settings)
                faust = faust_driver.Producer(self._settings)
                try:
                    await faust.start()
                except BaseException:
                    await faust.abandon()
                    raise
                self._faust = faust
            return self._faust.client

    async def _spread(
        self, client: Any, topic: str, records: list[Outgoing]
    ) -> dict[Partition, list[Outgoing]]:
        known = client.client.cluster.partitions_for_topic(topic)
        if not known:
            await self._cluster.partitions([topic])
            known = await client.partitions_for(topic)
        count = len(known)
        anywhere = random.randrange(count)
        groups: dict[int, list[Outgoing]] = defaultdict(list)
        for record in records:
            key = record.key
            groups[anywhere if key is None else (murmur2(key) & 0x7FFFFFFF) % count].append(record)
        return {Partition(topic, number): group for number, group in groups.items()}


async def _send(client: Any, partition: Partition, records: list[Outgoing]) -> None:
    async def flush() -> None:
        await (await client.send_batch(batch, partition.topic, partition=partition.partition))

    batch = client.create_batch()
    for _, key, value, headers, timestamp in records:
        fields = {"key": key, "value": value, "headers": list(headers), "timestamp": timestamp}
        if batch.append(**fields) is None:
            await flush()
            batch = client.create_batch()
            batch.append(**fields)
    await flush()
