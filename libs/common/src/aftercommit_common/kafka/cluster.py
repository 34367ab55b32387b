"""Questions about topics and groups, and reading a topic outside any group."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Mapping
from datetime import timedelta
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment
from aiokafka.errors import (
    GroupCoordinatorNotAvailableError,
    GroupLoadInProgressError,
    NotCoordinatorForGroupError,
    TopicAlreadyExistsError,
    UnknownTopicOrPartitionError,
    for_code,
)
from aiokafka.protocol.commit import OffsetFetchRequest
from aiokafka.protocol.metadata import MetadataRequest

from aftercommit_common.errors import Outage
from aftercommit_common.kafka.connection import (
    REQUEST_SECONDS,
    client_options,
    dial,
    discard,
    outages,
)
from aftercommit_common.records import Partition, Record
from aftercommit_common.settings import ServiceSettings

Offsets = dict[Partition, int]
_CENTURY_MS = 100 * 365 * 86_400_000
_COORDINATOR_STARTING = (
    GroupCoordinatorNotAvailableError,
    GroupLoadInProgressError,
    NotCoordinatorForGroupError,
)


class Cluster:
    """Connects at its first use. Every method raises `Outage` if Kafka cannot answer."""

    def __init__(self, settings: ServiceSettings) -> None:
        self._settings = settings
        self._clients: tuple[Any, Any] | None = None
        self._connecting = asyncio.Lock()

    async def partitions(self, topics: Iterable[str]) -> list[Partition]:
        """Missing topics are named in the `Outage`, and never created by asking."""
        async with self._connected() as (admin, _):
            request = MetadataRequest(list(topics), allow_auto_topic_creation=False)
            found = (await admin._send_request(request)).to_object()["topics"]
        problems = [
            f"topic {topic['topic']} is missing: "
            f"create it with `aftercommit-{self._settings.service} topics create`"
            if topic["error_code"] == UnknownTopicOrPartitionError.errno
            else f"topic {topic['topic']}: {for_code(topic['error_code']).__name__}"
            for topic in found
            if topic["error_code"]
        ]
        if problems:
            raise Outage("kafka", "; ".join(sorted(problems)))
        return sorted(
            Partition(topic["topic"], partition["partition"])
            for topic in found
            for partition in topic["partitions"]
        )

    async def start_offsets(self, topics: Iterable[str]) -> Offsets:
        partitions = _native(await self.partitions(topics))
        async with self._connected() as (_, reader):
            return _ours(await reader.beginning_offsets(partitions))

    async def end_offsets(self, topics: Iterable[str]) -> Offsets:
        """The offsets that a consumer has reached once it has every committed record."""
        partitions = _native(await self.partitions(topics))
        async with self._connected() as (_, reader):
            return _ours(await reader.end_offsets(partitions))

    async def committed(self, topics: Iterable[str], group: str) -> Offsets:
        """Where a group resumes. A partition that it has never committed is absent."""
        wanted = set(topics)
        async with self._connected() as (admin, _):
            found = await _group_offsets(admin, group)
        return {p: offset for p, offset in found.items() if p.topic in wanted and offset >= 0}

    async def commit(self, offsets: Offsets, group: str) -> None:
        """Set the offsets of a group that has no running member."""
        native = {TopicPartition(*partition): offset for partition, offset in offsets.items()}
        async with self._reader(group) as reader, outages():
            reader.assign(list(native))
            await reader.commit(native)

    async def owners(self, group: str) -> dict[Partition, str]:
        async with self._connected() as (admin, _):
            (reply,) = await admin.describe_consumer_groups([group])
        return {
            Partition(*partition): member["client_id"]
            for member in reply.to_object()["groups"][0]["members"]
            if member["member_assignment"]
            for partition in ConsumerProtocolMemberAssignment.decode(
                member["member_assignment"]
            ).partitions()
        }

    async def retention(self, topic: str) -> timedelta | None:
        """The longest that a record can stay, or None for ever. Kafka drops whole segments."""
        resource = ConfigResource(ConfigResourceType.TOPIC, topic)
        async with self._connected() as (admin, _):
            (reply,) = await admin.describe_configs([resource])
        ((code, message, _, _, entries),) = reply.resources
        if code:
            raise Outage("kafka", f"topic {topic}: {message or for_code(code).__name__}")
        config = {entry[0]: entry[1] for entry in entries}
        kept_ms = int(config["retention.ms"])
        longest_ms = kept_ms + int(config.get("segment.ms") or 0)
        if kept_ms < 0 or "delete" not in config["cleanup.policy"] or longest_ms > _CENTURY_MS:
            return None
        return timedelta(milliseconds=longest_ms)

    async def create_topic(
        self, topic: str, partitions: int, replicas: int, config: Mapping[str, str]
    ) -> bool:
        """False means that it exists, and is left as it is."""
        wanted = NewTopic(topic, partitions, 1, topic_configs=dict(config))
        # The constructor refuses -1, which asks for the broker's default.
        wanted.replication_factor = replicas
        async with self._connected() as (admin, _):
            ((_, code, message),) = (await admin.create_topics([wanted])).topic_errors
        if code not in (0, TopicAlreadyExistsError.errno):
            raise Outage("kafka", f"cannot create topic {topic}: {message}")
        return bool(code == 0)

    async def read(
        self, topic: str, start: Offsets | None = None, end: Offsets | None = None
    ) -> AsyncGenerator[list[Record], None]:
        """Give batches from `start` (the oldest record) up to `end` (the end, as it is now)."""
        end = end or await self.end_offsets([topic])
        first = await self.start_offsets([topic])
        first = {p: max(offset, (start or {}).get(p, 0)) for p, offset in first.items()}
        left = {TopicPartition(*p): stop for p, stop in end.items() if first[p] < stop}
        if not left:
            return
        async with self._reader() as reader:
            reader.assign(list(left))
            for partition in left:
                reader.seek(partition, first[Partition(*partition)])
            while left:
                async with outages(2 * REQUEST_SECONDS):
                    batch = await _next_batch(reader, left)
                if batch:
                    yield batch

    async def close(self) -> None:
        clients, self._clients = self._clients, None
        if clients is not None:
            await discard(clients[0].close())
            await discard(clients[1].stop())

    @contextlib.asynccontextmanager
    async def _connected(self) -> AsyncIterator[tuple[Any, Any]]:
        clients = None
        try:
            async with outages():
                async with self._connecting:
                    clients = self._clients = self._clients or await self._connect()
                yield clients
        except (Outage, asyncio.CancelledError):
            # A connection that hangs would hold up every later question.
            if clients is not None and clients is self._clients:
                await self.close()
            raise

    async def _connect(self) -> tuple[Any, Any]:
        await dial(self._settings)
        admin, reader = AIOKafkaAdminClient(**client_options(self._settings)), self._new_reader()
        try:
            await admin.start()
            await reader.start()
        except BaseException:
            await discard(admin.close())
            await discard(reader.stop())
            raise
        return admin, reader

    def _new_reader(self, group: str | None = None) -> Any:
        return AIOKafkaConsumer(
            **client_options(self._settings),
            group_id=group,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
        )

    @contextlib.asynccontextmanager
    async def _reader(self, group: str | None = None) -> AsyncIterator[Any]:
        reader = self._new_reader(group)
        try:
            async with outages():
                await reader.start()
            yield reader
        finally:
            await discard(reader.stop())


async def _group_offsets(admin: Any, group: str) -> Offsets:
    """Wait for a coordinator that is starting, whose error aiokafka takes for "no offsets"."""
    while True:
        try:
            coordinator = await admin.find_coordinator(group)
            reply = await admin._send_request(OffsetFetchRequest(group, None), coordinator)
            rows = [(topic, *row) for topic, partitions in reply.topics for row in partitions]
            if code := reply.error_code or next((row[-1] for row in rows if row[-1]), 0):
                raise for_code(code)(f"cannot read the offsets of group {group}")
        except _COORDINATOR_STARTING:
            await asyncio.sleep(0.1)
        else:
            return {Partition(topic, number): offset for topic, number, offset, _, _ in rows}


async def _next_batch(reader: Any, left: dict[Any, int]) -> list[Record]:
    """Fetch until there are records or a partition ends, and take ended ones out of `left`."""
    while True:
        fetched = await reader.getmany(*left, timeout_ms=200, max_records=5000)
        batch = [r for p, records in fetched.items() for r in records if r.offset < left[p]]
        # The last offsets can be transaction markers, which only the position shows.
        ended = [p for p, stop in left.items() if await reader.position(p) >= stop]
        for partition in ended:
            reader.pause(partition)
            del left[partition]
        if batch or ended:
            return batch


def _native(partitions: Iterable[Partition]) -> list[Any]:
    return [TopicPartition(*partition) for partition in partitions]


def _ours(offsets: Mapping[Any, int]) -> Offsets:
    return {Partition(*partition): offset for partition, offset in offsets.items()}
