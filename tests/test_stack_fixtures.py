"""The fixtures that every other test stands on."""

import asyncio
import sys

import psycopg
import pymongo
import pytest
import redis
from aiokafka.admin import AIOKafkaAdminClient

from devstack import Sandbox, StackError
from devstack.waiting import eventually


async def test_records_come_back_as_they_were_produced(make_topic, produce, consumed):
    topic = make_topic(partitions=3, retention_ms=-1)
    assert await consumed(topic) == []
    await produce(topic, [b"\xff", "é", {"a": 1}, None], key="k", headers={"h": "v"})
    records = await consumed(topic)
    assert [r.value for r in records] == [b"\xff", "é".encode(), b'{"a": 1}', None]
    assert {(r.key, *r.headers) for r in records} == {(b"k", ("h", b"v"))}


async def test_sandbox_leaves_nothing_behind(stack, kafka_bootstrap):
    with Sandbox(stack) as box:
        topic, url, bucket = box.topic(), box.database(), box.bucket()
        bucket.client().put_object(Bucket=bucket.bucket, Key="a", Body=b"a")
        service = box.spawn([sys.executable, "-c", "import signal; signal.pause()"])
        assert service.running

    assert not service.running
    with pytest.raises(psycopg.OperationalError, match="does not exist"):
        psycopg.connect(url)
    assert bucket.bucket not in [b["Name"] for b in bucket.client().list_buckets()["Buckets"]]

    admin = AIOKafkaAdminClient(bootstrap_servers=kafka_bootstrap)
    await admin.start()

    async def topic_is_gone():
        return topic not in await admin.list_topics()

    await eventually(topic_is_gone)
    await admin.close()


def test_service_that_dies_is_reported_with_its_log(spawn):
    script = "import os, sys; sys.exit(os.environ['AFTERCOMMIT_ALLOW'])"
    with pytest.raises(StackError, match=r"(?s)a,b.*exited with 1"):
        spawn([sys.executable, "-c", script], {"ALLOW": ["a", "b"]}).ready()


async def test_proxy_cuts_hangs_and_restores(proxy, redis_url):
    link = proxy(redis_url)

    async def ping(connection):
        reader, writer = connection
        writer.write(b"PING\r\n")
        return await reader.readline()

    connection = await asyncio.open_connection("127.0.0.1", link.port)
    assert await ping(connection) == b"+PONG\r\n"

    link.hang()
    held = asyncio.create_task(ping(connection))
    assert not (await asyncio.wait([held], timeout=0.3))[0]
    link.restore()
    assert await held == b"+PONG\r\n"

    link.cut()
    assert await connection[0].read() == b""
    connection[1].close()
    with pytest.raises(ConnectionRefusedError):
        await asyncio.open_connection("127.0.0.1", link.port)
    link.restore()
    assert redis.Redis.from_url(link.url).ping()


def test_redis_cluster_has_three_primaries(redis_cluster_url):
    with redis.RedisCluster.from_url(redis_cluster_url) as cluster:
        assert len(cluster.get_primaries()) == 3


def test_mongo_and_mysql_answer(mongo_url, mysql, sandbox):
    with pymongo.MongoClient(mongo_url) as client:
        assert client.admin.command("ping")["ok"]
    with mysql.connect(sandbox.mysql_database()) as connection, connection.cursor() as cursor:
        cursor.execute("SELECT @@log_bin, @@binlog_format")
        assert cursor.fetchone() == (1, "ROW")
