"""Asks outbox-worker to delete objects, and keeps asking until it reports them gone."""

from collections.abc import Mapping, Sequence
from typing import Literal
from uuid import UUID

import msgspec
import structlog

from aftercommit_common import payloads, tracing
from aftercommit_common.database import Connection, Database
from aftercommit_common.errors import Refused
from aftercommit_common.kafka import DeadLetter, Record
from aftercommit_common.outbox import Relay
from aftercommit_thumbnail import metrics

log = structlog.get_logger()

RELAY = Relay("delete_requests")
# Results of other producers share the topic. This tells ours from theirs without a query.
_ID_PREFIX = "thumbnail-"


class DeleteRequest(msgspec.Struct):
    """Asks outbox-worker to delete every version of one object."""

    request_id: str
    kind: Literal["s3"]
    bucket: str
    key: str


class DeleteResult(msgspec.Struct):
    """What thumbnail reads of outbox-worker's answer."""

    request_id: str
    status: Literal["DONE", "FAILED"]
    key: str
    error: str | None = None


class _AnyResult(msgspec.Struct):
    request_id: object = None
    key: object = None

    @property
    def may_be_ours(self) -> bool:
        """Producers do not coordinate ids, so the prefix alone is no proof."""
        return str(self.request_id).startswith(_ID_PREFIX) and isinstance(self.key, str)


_any_result = msgspec.json.Decoder(_AnyResult)
_own_result = msgspec.json.Decoder(DeleteResult)


class Deletions:
    def __init__(self, database: Database, bucket: str, topic: str) -> None:
        self._database = database
        self._bucket = bucket
        self._topic = topic

    async def request(self, connection: Connection, objects: Mapping[str, UUID | None]) -> None:
        """Queue objects in this transaction, each with the image that is DELETED when it goes.

        An open request for the same key is superseded: the object may have been written since.
        """
        await self._open(
            connection,
            objects,
            "UPDATE SET request_id = excluded.request_id, retry_at = excluded.retry_at",
        )

    async def request_unless_open(self, connection: Connection, keys: Sequence[str]) -> int:
        """Queue those of the objects that are not queued already, and return their number."""
        return await self._open(connection, dict.fromkeys(keys), "NOTHING")

    async def retry(self, limit: int) -> int:
        """Ask again, under a new id, for deletions that failed or were never answered."""
        async with self._database.transaction() as connection:
            due = await connection.execute(
                """
                SELECT object_key, image_id FROM deletions WHERE retry_at <= now()
                ORDER BY retry_at LIMIT %s FOR UPDATE SKIP LOCKED
                """,
                [limit],
            )
            await self.request(connection, {key: image_id async for key, image_id in due})
            return due.rowcount

    async def take_results(self, records: Sequence[Record]) -> list[DeadLetter]:
        """Kafka handler. A repeated answer, or one to a superseded request, changes nothing."""
        results, dead_letters = [], []
        for record in records:
            try:
                if payloads.decode(_any_result, record.value).may_be_ours:
                    results.append(payloads.decode(_own_result, record.value))
            except Refused as refused:
                dead_letters.append(DeadLetter(record, str(refused)))
        results = [result for result in results if "\0" not in result.request_id + result.key]
        if done := [result for result in results if result.status == "DONE"]:
            await self._close(done)
        if failed := [result for result in results if result.status == "FAILED"]:
            await self._postpone(failed)
        return dead_letters

    async def measure(self) -> None:
        async with self._database.connection() as connection:
            async for waiting, failed, seconds in await connection.execute("""
                SELECT count(*), count(last_error), extract(epoch FROM now() - min(created_at))
                FROM deletions
            """):
                metrics.OPEN_DELETIONS.set(waiting)
                metrics.FAILED_DELETIONS.set(failed)
                metrics.OLDEST_DELETION.set(seconds or 0)

    async def _open(
        self, connection: Connection, objects: Mapping[str, UUID | None], on_conflict: str
    ) -> int:
        if not objects:
            return 0
        opened = await connection.execute(
            f"""
            INSERT INTO deletions (object_key, image_id, request_id, retry_at)
            SELECT key, image_id, %s || gen_random_uuid(), now() + interval '6 hours'
            FROM unnest(%b::text[], %b::uuid[]) AS objects (key, image_id) ORDER BY key
            ON CONFLICT (object_key) DO {on_conflict}
            RETURNING object_key, request_id
            """,
            [_ID_PREFIX, list(objects), list(objects.values())],
        )
        trace = tracing.traceparent()
        requests = [
            DeleteRequest(request_id, "s3", self._bucket, key)
            for key, request_id in await opened.fetchall()
        ]
        await RELAY.add(
            connection,
            [(self._topic, one.key.encode(), msgspec.json.encode(one), trace) for one in requests],
        )
        return len(requests)

    async def _close(self, results: Sequence[DeleteResult]) -> None:
        answered = """
            (object_key, request_id) IN (SELECT * FROM unnest(%b::text[], %b::text[]))
        """
        pairs = [[result.key for result in results], [result.request_id for result in results]]
        async with self._database.transaction() as connection:
            await connection.execute(
                f"""
                UPDATE images SET status = 'DELETED' WHERE status = 'DELETING'
                AND id = ANY (ARRAY(SELECT image_id FROM deletions WHERE {answered}))
                """,
                pairs,
            )
            closed = await connection.execute(f"DELETE FROM deletions WHERE {answered}", pairs)
        metrics.DELETE_RESULTS.labels("DONE").inc(closed.rowcount)

    async def _postpone(self, results: Sequence[DeleteResult]) -> None:
        """The image stays DELETING. The next request follows in a minute, then ever later."""
        errors = [(result.error or "no cause given").replace("\0", "")[:1000] for result in results]
        async with self._database.connection() as connection:
            postponed = await connection.execute(
                """
                UPDATE deletions SET last_error = error, failures = failures + 1,
                    retry_at = now() + interval '1 minute' * 2 ^ least(failures, 8)
                FROM unnest(%b::text[], %b::text[], %b::text[]) AS failed (key, id, error)
                WHERE object_key = key AND request_id = id
                """,
                [[one.key for one in results], [one.request_id for one in results], errors],
            )
        if postponed.rowcount:
            metrics.DELETE_RESULTS.labels("FAILED").inc(postponed.rowcount)
            log.error("deletions_failed", objects=postponed.rowcount, first_cause=errors[0])
