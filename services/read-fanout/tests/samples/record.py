"""Records the samples in this folder anew, from real databases through Debezium.

Run it as `.venv/bin/python services/read-fanout/tests/samples/record.py`.
"""

import asyncio
import json
import uuid
from pathlib import Path
from typing import NamedTuple

import psycopg

from devstack import Sandbox, shared_stack, topics
from devstack.ports import HOST, free_port
from devstack.waiting import eventually

ANN = uuid.UUID("3f2b8c1e-9d4a-4f6b-8e21-7c5d0a9b1e42")
BOB = uuid.UUID("fbefbeff-ff3e-4c7d-9a10-55aa33cc0000")
LAST_STAMP = 424242424242
STOCK = {
    "snapshot.mode": "initial",
    "skipped.operations": "none",
    "tombstones.on.delete": "true",
    "heartbeat.interval.ms": 500,
}
SCHEMA = {"value.converter.schemas.enable": "true"}
FLAT = {
    "transforms": "flat",
    "transforms.flat.type": "io.debezium.transforms.ExtractNewRecordState",
}
NOISE = {"provide.transaction.metadata": "true"}
CLOUD_EVENTS = {
    "value.converter": "io.debezium.converters.CloudEventsConverter",
    "value.converter.serializer.type": "json",
    "value.converter.data.serializer.type": "json",
}


class Form(NamedTuple):
    number: str
    reader: str
    flag: str
    settings: dict[str, object]
    identity: str = "DEFAULT"


FORMS = {
    "postgres-envelope": Form("bigint", "uuid", "boolean", {}),
    "postgres-schema": Form("bigint", "uuid", "boolean", SCHEMA),
    "postgres-before-image": Form("bigint", "uuid", "boolean", {}, identity="FULL"),
    "postgres-hex-bytes": Form("bigint", "bytea", "boolean", {"binary.handling.mode": "hex"}),
    "postgres-variable-numeric": Form("numeric", "char(40)", "smallint", {}),
    "postgres-noisy": Form("bigint", "uuid", "boolean", NOISE),
    "postgres-cloud-events": Form("bigint", "uuid", "boolean", CLOUD_EVENTS),
    "postgres-flat-fields": Form(
        "bigint", "uuid", "boolean", FLAT | {"transforms.flat.add.fields": "op,source.ts_ms"}
    ),
    "postgres-flat-headers": Form(
        "bigint", "uuid", "boolean", FLAT | {"transforms.flat.add.headers": "op,source.ts_ms"}
    ),
    "mysql-bit": Form("BIGINT", "BINARY(16)", "BIT(1)", {}),
    "mysql-schema": Form("BIGINT", "BINARY(16)", "TINYINT(1)", SCHEMA),
    "mysql-text-uuid": Form("BIGINT", "CHAR(36)", "TINYINT(1)", {}),
    "mysql-unsigned-decimal": Form(
        "BIGINT UNSIGNED",
        "BINARY(16)",
        "BIT(1)",
        SCHEMA | {"bigint.unsigned.handling.mode": "precise"},
    ),
}


def history(table: str, form: Form) -> list[tuple[str, list[object]]]:
    """The first two statements run before the connector starts."""
    binary = form.reader in ("bytea", "BINARY(16)")
    ann, bob = (who.bytes if binary else str(who).upper() for who in (ANN, BOB))
    yes, no = (True, False) if form.flag == "boolean" else (1, 0)
    columns = (
        f"read_no bigint PRIMARY KEY, room_no {form.number}, message_no {form.number}, "
        f"public_uuid {form.reader}, is_read {form.flag}, batch_in bigint"
    )
    insert = f"INSERT INTO {table} VALUES (%s, %s, %s, %s, %s, %s)"
    update = f"UPDATE {table} SET is_read = %s, batch_in = %s WHERE room_no = %s"
    unread = [(21, 40, ann), (21, 41, ann), (22, 2**60 + 3, bob), (23, 1, None), (24, 1, bob)]
    return [
        (f"CREATE TABLE {table} ({columns})", []),
        (insert, [0, 25, 900, bob, yes, 1]),
        *((insert, [key, *row, no, None]) for key, row in enumerate(unread, 1)),
        (update, [no, 5, 21]),
        (update, [yes, 6, 23]),
        (update, [yes, None, 24]),
        (f"DELETE FROM {table} WHERE room_no = 24", []),
        (update, [yes, LAST_STAMP, 21]),
        (update, [yes, LAST_STAMP, 22]),
        *([(f"TRUNCATE {table}", [])] if form.settings is NOISE else []),
    ]


def change_postgres(box: Sandbox, prefix: str, form: Form) -> str:
    create, already_read, *changes = history("reads", form)
    topic = box.topic(name=f"{prefix}.public.reads")
    with psycopg.connect(box.database(), autocommit=True) as app:
        app.execute(create[0]).execute(*already_read)
        app.execute(f"ALTER TABLE reads REPLICA IDENTITY {form.identity}")
        source = {
            **{f"database.{part}": getattr(app.info, part) for part in ("port", "user", "dbname")},
            "database.hostname": HOST,
            "database.password": app.info.password,
            "publication.autocreate.mode": "filtered",
            "table.include.list": "public.reads",
            "slot.name": prefix,
            "topic.prefix": prefix,
        }
        box.connector("postgres", STOCK | source | form.settings)
        for statement in changes:
            app.execute(*statement)
    return topic


def change_mysql(box: Sandbox, prefix: str, form: Form) -> str:
    mysql, database = box.stack.mysql, box.mysql_database()
    create, already_read, *changes = history(f"{database}.status", form)
    topic = box.topic(name=f"{prefix}.{database}.status")
    with mysql.connect(database) as app, app.cursor() as cursor:
        cursor.execute(*create)
        cursor.execute(*already_read)
        source = {
            "database.hostname": HOST,
            "database.port": mysql.port,
            "database.user": app.user.decode(),
            "database.password": app.password.decode(),
            "database.server.id": free_port(),
            "database.include.list": database,
            "table.include.list": f"{database}.status",
            "schema.history.internal.kafka.bootstrap.servers": box.stack.kafka.bootstrap,
            "schema.history.internal.kafka.topic": f"{prefix}.schema-history",
            "topic.prefix": prefix,
        }
        box.connector("mysql", STOCK | source | form.settings)
        for statement in changes:
            cursor.execute(*statement)
    return topic


async def record(box: Sandbox, name: str, form: Form) -> None:
    prefix, bootstrap = box.name(), box.stack.kafka.start().bootstrap
    topic = (change_mysql if name.startswith("mysql") else change_postgres)(box, prefix, form)

    async def whole_history() -> list[topics.ConsumerRecord]:
        found = await topics.consumed(bootstrap, topic)
        stamped = sum(b"%d" % LAST_STAMP in (each.value or b"") for each in found)
        truncated = found and b'"op":"t"' in (found[-1].value or b"")
        return found if stamped == 3 and (truncated or form.settings is not NOISE) else []

    records = await eventually(whole_history)
    if form.settings is NOISE:
        for other in (f"__debezium-heartbeat.{prefix}", f"{prefix}.transaction"):
            records += (await topics.consumed(bootstrap, other))[:2]
    with Path(__file__).with_name(f"{name}.jsonl").open("w") as file:
        for each in records:
            headers = {k: v.decode() for k, v in each.headers if not k.startswith("__debezium")}
            line = {"value": each.value and each.value.decode(), "headers": headers}
            print(json.dumps(line), file=file)


if __name__ == "__main__":
    stack = shared_stack()
    try:
        for name, form in FORMS.items():
            with Sandbox(stack) as box:
                asyncio.run(record(box, name, form))
    finally:
        stack.stop(only_started_here=True)
