"""Kafka records that commit with a transaction, and are then published at least once."""

from collections.abc import Iterable
from datetime import timedelta

from aftercommit_common import tracing
from aftercommit_common.database import Connection, Database
from aftercommit_common.kafka import Kafka, Outgoing
from aftercommit_common.outbox.batch import Batch
from aftercommit_common.outbox.outcomes import DONE, Row
from aftercommit_common.outbox.settings import OutboxSettings
from aftercommit_common.outbox.table import Outbox
from aftercommit_common.outbox.worker import Worker


class RelayRow(Row):
    topic: str
    key: bytes | None
    value: bytes


class Relay:
    """A table made by `make_relay`. Records may be published in any order.

    SQL can add to it too: `INSERT INTO relay (topic, key, value, due_at, traceparent) ...`.
    """

    def __init__(self, table: str = "relay") -> None:
        self.outbox = Outbox(
            table,
            RelayRow,
            size_bytes="octet_length(t.value)",
            keep_done=timedelta(minutes=5),
            keep_failed=None,
            shown=["topic"],
        )

    async def add(
        self, connection: Connection, records: Iterable[tuple[str, bytes | None, bytes, str | None]]
    ) -> None:
        """Add (topic, key, value, traceparent) records in the connection's transaction."""
        if columns := [list(column) for column in zip(*records, strict=True)]:
            await connection.execute(
                f"""INSERT INTO {self.outbox.table} (topic, key, value, traceparent)
                    SELECT * FROM unnest(%b::text[], %b::bytea[], %b::bytea[], %b::text[])""",
                columns,
            )

    def worker(
        self, database: Database, kafka: Kafka, settings: OutboxSettings
    ) -> Worker[RelayRow]:
        async def publish(batch: Batch[RelayRow]) -> None:
            await kafka.produce(
                [
                    Outgoing(row.topic, row.key, row.value, tracing.headers(row.traceparent))
                    for row in batch.rows
                ]
            )
            batch.settle_rest(DONE)

        return Worker(database, self.outbox, publish, settings)
