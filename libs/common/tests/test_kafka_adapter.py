"""The adapter inside the test's own process, on real Kafka."""

import asyncio
import contextlib
from datetime import timedelta

import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import NodeNotReadyError
from aiokafka.record.default_records import _DefaultRecordBatchBuilderPy
from prometheus_client import REGISTRY

from aftercommit_common.errors import Outage, Refused
from aftercommit_common.kafka import Kafka, Outgoing, forgetting
from aftercommit_common.records import Partition
from aftercommit_common.runtime import Runtime
from aftercommit_common.settings import ServiceSettings
from devstack.topics import admin_client
from devstack.waiting import eventually


class Settings(ServiceSettings):
    service = "test"


@pytest.fixture
def settings(kafka_bootstrap, make_topic):
    letters = make_topic()
    return Settings(
        kafka_bootstrap=kafka_bootstrap, kafka_group=letters, dead_letter_topic=letters, ops_port=0
    )


@pytest.fixture
async def kafka(settings):
    async with contextlib.aclosing(Kafka(settings)) as client:
        yield client


@pytest.fixture
async def consume(settings):
    runtime, running = Runtime(settings), []

    def start(handlers):
        async def wire(runtime):
            Kafka(settings, runtime).consume(handlers)

        running.append(asyncio.create_task(runtime.run(wire)))

    yield start
    runtime.stopping.set()
    assert await asyncio.gather(*running) == [True]


def collector():
    values = []

    async def handle(records):
        values.extend(record.value for record in records)
        return []

    return values, handle


async def test_outage_puts_the_batch_back_shows_lag_and_commits_nothing(
    kafka, consume, settings, make_topic, produce, consumed
):
    topic, attempts, healed = make_topic(), [], asyncio.Event()

    async def handle(records):
        attempts.append([record.value for record in records])
        if not healed.is_set():
            raise Outage("database", "down")
        return []

    await produce(topic, [b"1", b"2"])
    consume({topic: handle})
    await eventually(lambda: len(attempts) >= 3)
    labels = {"topic": topic, "partition": "0"}
    await eventually(lambda: REGISTRY.get_sample_value("aftercommit_kafka_lag", labels) == 2)
    assert sum((await kafka.committed([topic])).values()) == 0
    healed.set()

    async def committed():
        return await kafka.committed([topic]) == {(topic, 0): 2}

    await eventually(committed)
    assert all(attempt == [b"1", b"2"] for attempt in attempts)
    assert await consumed(settings.dead_letter_topic) == []


async def test_every_compression_codec_is_read(consume, kafka_bootstrap, make_topic):
    topic, (values, handle) = make_topic(), collector()
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        async with AIOKafkaProducer(bootstrap_servers=kafka_bootstrap, compression_type=codec) as p:
            await p.send_and_wait(topic, codec.encode() * 500)
    consume({topic: handle})
    await eventually(lambda: len(values) == 4)
    assert values == [codec.encode() * 500 for codec in codecs]


class Latin1(str):
    """Clients in C and Go send a header's name as the bytes that they were given."""

    def encode(self, encoding):
        return super().encode("latin-1")


@pytest.mark.parametrize("codec", [0, 1], ids=["plain", "gzip"])
async def test_header_name_that_is_not_utf8_costs_no_record(
    kafka, consume, kafka_bootstrap, make_topic, produce, codec
):
    topic, (values, handle) = make_topic(), collector()
    sent = [b"%d" % n * 100 for n in range(5)]
    await produce(topic, sent[:1])
    async with AIOKafkaProducer(bootstrap_servers=kafka_bootstrap) as producer:
        batch = producer.create_batch()
        batch._builder = _DefaultRecordBatchBuilderPy(2, codec, 0, -1, -1, 0, 9999)
        for value, name in zip(sent[1:4], ["before", Latin1("café"), "after"], strict=True):
            batch.append(key=None, value=value, timestamp=None, headers=[(name, b"")])
        await (await producer.send_batch(batch, topic, partition=0))
    await produce(topic, sent[4:])
    async with kafka.read(topic) as batches:
        records = [record async for batch in batches for record in batch]
    assert [record.value for record in records] == sent
    assert records[2].headers == (("caf\ufffd", b""),)
    consume({topic: handle})
    await eventually(lambda: sent[-1] in values)
    assert values == sent


async def test_aborted_transaction_is_unseen_and_commits_pass_its_markers(
    kafka, consume, kafka_bootstrap, make_topic
):
    topic, (values, handle) = make_topic(), collector()
    async with AIOKafkaProducer(bootstrap_servers=kafka_bootstrap, transactional_id=topic) as p:
        async with p.transaction():
            await p.send_and_wait(topic, b"kept")
        await p.begin_transaction()
        await p.send_and_wait(topic, b"rolled back")
        await p.abort_transaction()
    consume({topic: handle})

    async def at_the_end():
        return await kafka.committed([topic]) == await kafka.end_offsets([topic]) == {(topic, 0): 4}

    await eventually(at_the_end)
    async with kafka.read(topic) as batches:
        assert [record.value async for batch in batches for record in batch] == values == [b"kept"]


async def test_added_partition_is_consumed(kafka, consume, kafka_bootstrap, make_topic, produce):
    topic, (values, handle) = make_topic(), collector()
    consume({topic: handle})
    await produce(topic, [b"before"])
    await eventually(lambda: values)
    assert await kafka.end_offsets([topic]) == {(topic, 0): 1}
    admin = AIOKafkaAdminClient(bootstrap_servers=kafka_bootstrap)
    await admin.start()
    await admin.create_partitions({topic: NewPartitions(2)})
    await admin.close()

    async def grown():
        return await kafka.end_offsets([topic]) == {(topic, 0): 1, (topic, 1): 0}

    await eventually(grown)
    await produce(topic, [b"after"], partition=1)
    await eventually(lambda: b"after" in values)
    assert values == [b"before", b"after"]


async def test_produce_keeps_order_and_agrees_with_other_clients_on_partitions(
    kafka, make_topic, produce, consumed
):
    topic, keys = make_topic(partitions=5), [f"key-{n}".encode() for n in range(8)]
    for key in keys:
        await produce(topic, [b"theirs"], key=key)
    values = [b"%06d" % n * 100 for n in range(600)]
    await kafka.produce(Outgoing(topic, key, value) for value in values for key in keys)
    records = await consumed(topic)
    for key in keys:
        assert len({record.partition for record in records if record.key == key}) == 1
        assert [record.value for record in records if record.key == key] == [b"theirs", *values]


async def test_produce_names_a_missing_topic_and_refuses_a_record_too_large(
    kafka, make_topic, consumed
):
    topic = make_topic()
    with pytest.raises(Outage, match=f"topic {topic}.absent is missing"):
        await kafka.produce([Outgoing(f"{topic}.absent", None, b"1")])
    with pytest.raises(Refused, match="larger than"):
        await kafka.produce([Outgoing(topic, None, bytes(2_000_000))])
    await kafka.produce([Outgoing(topic, None, b"1")])
    assert [record.value for record in await consumed(topic)] == [b"1"]


async def test_read_gives_the_records_between_two_offsets(kafka, make_topic, produce):
    topic = make_topic(partitions=2)
    await produce(topic, range(3), partition=0)
    start = await kafka.end_offsets([topic])
    await produce(topic, [3], partition=0)
    await produce(topic, [4], partition=1)
    end = await kafka.end_offsets([topic])
    await produce(topic, [5], partition=1)
    async with kafka.read(topic, start, end) as batches:
        assert sorted([r.value async for batch in batches for r in batch]) == [b"3", b"4"]


@pytest.mark.parametrize(
    ("config", "longest"),
    [
        ({"retention_ms": 60_000, "segment_ms": 30_000}, timedelta(seconds=90)),
        ({"retention_ms": -1}, None),
        ({"retention_ms": 2**63 - 1}, None),
        ({"cleanup_policy": "compact"}, None),
    ],
)
async def test_retention_is_the_longest_that_a_record_can_stay(kafka, make_topic, config, longest):
    assert await kafka.cluster.retention(make_topic(**config)) == longest


async def test_purge_follows_a_retention_that_is_raised_meanwhile(
    kafka, kafka_bootstrap, make_topic, monkeypatch
):
    monkeypatch.setattr(forgetting, "_INTERVAL_SECONDS", 0.05)
    day_ms, ages = 86_400_000, []
    topic = make_topic(retention_ms=day_ms, segment_ms=day_ms)

    async def purge(age):
        ages.append(age.days)

    purging = asyncio.create_task(
        forgetting.keep_purging(kafka.cluster, topic, timedelta(days=30), purge)
    )
    await eventually(lambda: ages)
    longer = {"retention.ms": str(90 * day_ms), "segment.ms": str(day_ms)}
    async with admin_client(kafka_bootstrap) as admin:
        await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, topic, longer)])
    await eventually(lambda: ages[-1] != 30)
    purging.cancel()
    assert (ages[0], ages[-1]) == (30, 92)


async def test_coordinator_that_is_starting_is_not_taken_for_a_group_with_no_offsets(own_stack):
    broker = own_stack.kafka.start()
    settings = Settings(kafka_bootstrap=broker.bootstrap)
    offsets = {Partition("topic", 0): 3}

    async with contextlib.aclosing(Kafka(settings)) as kafka:
        assert await kafka.committed(["topic"]) == {}  # The broker's first question about a group.
        await kafka.cluster.create_topic("topic", 1, 1, {})
        await kafka.cluster.commit(offsets, settings.kafka_group)
        broker.kill()
        starting = asyncio.create_task(asyncio.to_thread(broker.start))
        first_answer = None
        while first_answer is None:
            with contextlib.suppress(Outage):
                first_answer = await kafka.committed(["topic"])
            await asyncio.sleep(0.01)
        await starting
    assert first_answer == offsets


async def test_dropping_the_producer_in_mid_request_is_only_an_outage(kafka, make_topic):
    record = Outgoing(make_topic(), None, b"value")
    await kafka.produce([record])
    in_flight, dropped = asyncio.Event(), asyncio.Event()

    async def request_to_a_dead_broker(*_, **__):
        in_flight.set()
        await dropped.wait()
        raise NodeNotReadyError

    kafka._producer._faust.client.client.send = request_to_a_dead_broker
    producing = asyncio.create_task(kafka.produce([record]))
    await in_flight.wait()
    closing = asyncio.create_task(kafka._producer.close())
    with pytest.raises(Outage):
        await producing
    dropped.set()
    await closing
    await kafka.produce([record])
    assert sum((await kafka.end_offsets([record.topic])).values()) == 2
