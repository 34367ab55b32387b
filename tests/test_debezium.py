"""From an UPDATE in a real database, through the shipped connectors, to WebSocket clients."""

import asyncio
import json
import secrets
import time
import uuid
from contextlib import AsyncExitStack
from dataclasses import dataclass

import jwt
import psycopg
import pytest
from psycopg import sql
from websockets.asyncio.client import connect as open_socket

from devstack.ports import free_port
from devstack.provision import script
from devstack.waiting import eventually, wait_until

pytestmark = pytest.mark.timeout(600)

SECRET = secrets.token_hex(32)
READER = uuid.UUID("fbefbeff-ff3e-4c7d-9a10-55aa33cc0000")


@dataclass
class Captured:
    cursor: object
    table: str
    topic: str
    reader: object
    """READER as this database stores it."""

    def send(self, room, messages):
        self.cursor.executemany(
            f"INSERT INTO {self.table} (room_no, message_no, public_uuid) VALUES (%s, %s, %s)",
            [(room, message, self.reader) for message in messages],
        )

    def read(self, room):
        self.cursor.execute(
            f"UPDATE {self.table} SET is_read = true, batch_in = 1767225600000 "
            "WHERE room_no = %s AND public_uuid = %s AND NOT is_read",
            (room, self.reader),
        )


@pytest.fixture(scope="module")
def from_postgres(module_sandbox, stack, connect):
    url, prefix = module_sandbox.database(), module_sandbox.name()
    topic = module_sandbox.topic(6, name=f"{prefix}.chat.message_read_status")
    password = stack.postgres.memory.secret("debezium")
    with psycopg.connect(url, autocommit=True) as app:
        app.execute(script("app-postgres") + script("debezium-postgres"))
        app.execute(sql.SQL("ALTER ROLE debezium PASSWORD {}").format(password))
        module_sandbox.connector(
            "postgres",
            {
                "database.hostname": "127.0.0.1",
                "database.port": stack.postgres.port,
                "database.password": password,
                "database.dbname": app.info.dbname,
                "slot.name": prefix,
                "topic.prefix": prefix,
                "heartbeat.interval.ms": 500,
            },
        )
        yield Captured(app.cursor(), "chat.message_read_status", topic, READER)


@pytest.fixture(scope="module")
def from_mysql(module_sandbox, stack, connect, mysql):
    database, prefix = module_sandbox.mysql_database(), module_sandbox.name()
    table = f"{database}.message_read_status"
    topic = module_sandbox.topic(6, name=f"{prefix}.{table}")
    password = mysql.memory.secret("debezium")
    mysql.execute(f"CREATE USER IF NOT EXISTS debezium IDENTIFIED BY '{password}'")
    mysql.execute(script("app-mysql") + script("debezium-mysql"), database)
    module_sandbox.connector(
        "mysql",
        {
            "database.hostname": mysql.host,
            "database.port": mysql.port,
            "database.password": password,
            "database.server.id": free_port(),
            "database.include.list": database,
            "table.include.list": table,
            "message.key.columns": f"{table}:room_no",
            "topic.prefix": prefix,
            "schema.history.internal.kafka.bootstrap.servers": stack.kafka.bootstrap,
            "schema.history.internal.kafka.topic": f"{prefix}.schema-history",
        },
    )
    with mysql.connect(database) as app:
        yield Captured(app.cursor(), table, topic, READER.bytes)


@pytest.fixture(params=["from_postgres", "from_mysql"])
def captured(request):
    return request.getfixturevalue(request.param)


async def receive(socket):
    return json.loads(await asyncio.wait_for(socket.recv(), 60))


async def test_update_reaches_clients_on_two_replicas(
    captured, sandbox, kafka_bootstrap, redis_url, consumed
):
    settings = {
        "KAFKA_BOOTSTRAP": kafka_bootstrap,
        "KAFKA_GROUP": sandbox.name(),
        "CDC_TOPIC": captured.topic,
        "MEMBER_EVENTS_TOPIC": sandbox.topic(),
        "DEAD_LETTER_TOPIC": sandbox.topic(),
        "REDIS_URL": redis_url,
        "REDIS_PREFIX": sandbox.name(),
        "JWT_SECRET": SECRET,
    }
    ports = [free_port(), free_port()]
    for replica in [
        sandbox.spawn("aftercommit-read-fanout run", {**settings, "PORT": port}) for port in ports
    ]:
        replica.ready()
    now = int(time.time())
    token = jwt.encode({"sub": "ana", "iat": now, "exp": now + 600, "rooms": [7, 8]}, SECRET)

    async with AsyncExitStack() as sockets:
        clients = [
            await sockets.enter_async_context(open_socket(f"ws://127.0.0.1:{port}/ws", proxy=None))
            for port in ports
        ]
        for client in clients:
            await client.send(json.dumps({"type": "AUTH", "token": token}))
            assert await receive(client) == {"type": "READY"}
            for room in (7, 8):
                await client.send(json.dumps({"type": "SUBSCRIBE", "room_no": room}))
                assert await receive(client) == {"type": "SNAPSHOT", "room_no": room, "reads": []}

        # Both updates carry the same batch_in. The second id is too large for a JSON number.
        for room, messages, last in [(7, range(1, 501), 500), (8, [2**53 + 1], str(2**53 + 1))]:
            captured.send(room, messages)
            captured.read(room)
            for client in clients:
                frames = [await receive(client)]
                while frames[-1].get("message_no") != last:
                    frames.append(await receive(client))
                receipt = {"type": "READ", "room_no": room, "public_uuid": str(READER)}
                assert all(frame.items() >= receipt.items() for frame in frames)
    assert await consumed(settings["DEAD_LETTER_TOPIC"]) == []


async def test_only_updates_are_sent_and_a_room_keeps_to_one_partition(captured, consumed):
    captured.send(20, range(50))
    captured.read(20)
    captured.cursor.execute(f"DELETE FROM {captured.table} WHERE room_no = 20")
    captured.send(20, [50])
    captured.read(20)

    async def room_records():
        records = [r for r in await consumed(captured.topic) if r.key == b'{"room_no":20}']
        return records if records and b'"message_no":50' in records[-1].value else None

    records = await eventually(room_records)
    assert [json.loads(record.value)["op"] for record in records] == ["u"] * 51
    assert len({record.partition for record in records}) == 1


def test_idle_table_does_not_hold_back_the_write_ahead_log(from_postgres, database_url):
    with psycopg.connect(database_url, autocommit=True) as other_database:
        other_database.execute("CREATE TABLE busy AS SELECT generate_series(1, 1000)")
        (written,) = other_database.execute("SELECT pg_current_wal_lsn()").fetchone()
    released = (
        "SELECT FROM pg_replication_slots "
        "WHERE database = current_database() AND confirmed_flush_lsn >= %s"
    )
    wait_until(lambda: from_postgres.cursor.execute(released, [written]).rowcount, 120)


def test_set_up_refuses_a_table_whose_updates_publishing_would_break(database_url):
    with psycopg.connect(database_url, autocommit=True) as app:
        app.execute("CREATE SCHEMA chat; CREATE TABLE chat.message_read_status (is_read boolean)")
        with pytest.raises(psycopg.errors.RaiseException, match="needs a primary key"):
            app.execute(script("debezium-postgres"))
        app.execute("UPDATE chat.message_read_status SET is_read = true")

        app.execute("ALTER TABLE chat.message_read_status REPLICA IDENTITY FULL")
        app.execute(script("debezium-postgres"))
        app.execute("UPDATE chat.message_read_status SET is_read = true")
