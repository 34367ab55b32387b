"""The SQL: each request is stored once, and each record that asked for it gets an answer."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

import msgspec

from aftercommit_common.database import Connection, Database
from aftercommit_common.migrations import Schema
from aftercommit_common.outbox import Outbox, Relay, Row, Settled, purge_all
from aftercommit_outbox_worker import metrics
from aftercommit_outbox_worker.requests import Accepted

SCHEMA = Schema("outbox_worker", "aftercommit_outbox_worker")
RELAY = Relay()
KINDS = ("s3", "mongo")


class DeleteRow(Row):
    request: str


def table(kind: str) -> Outbox[DeleteRow]:
    """As much of the outbox as listing and replaying need."""
    return Outbox(
        f"{kind}_deletes",
        DeleteRow,
        size_bytes="octet_length(t.request)",
        shown=["request::json"],
        replay_set="askers = 1",
        keep_done=None,  # `purge` takes them, by the retention of the requests topic.
        keep_failed=None,
    )


async def purge(database: Database, memory: timedelta) -> None:
    """Forget the requests that were last answered longer ago than `memory`."""
    for kind in KINDS:
        await purge_all(database, replace(table(kind), keep_done=memory, keep_failed=memory))


class Requests:
    """The requests of one kind."""

    def __init__(self, kind: str, results_topic: str) -> None:
        self._kind = kind
        self._results_topic = results_topic
        self.outbox = replace(table(kind), on_settle=self._on_settle)

    async def add(
        self, connection: Connection, requests: Sequence[tuple[Accepted, str | None]]
    ) -> None:
        """Store (request, traceparent) pairs, and answer the repeats of finished requests."""
        askers = Counter(request.fingerprint for request, _ in requests)
        first = {request.fingerprint: (request, parent) for request, parent in reversed(requests)}
        # Sorted, so that replicas that hold the same requests lock them in the same order.
        rows = [
            {
                "fingerprint": fingerprint.hex(),
                "request": request.request,
                "request_id": request.request_id,
                "askers": askers[fingerprint],
                "not_before": request.not_before,
                "traceparent": parent,
            }
            for fingerprint, (request, parent) in sorted(first.items())
        ]
        cursor = await connection.execute(
            f"""
            WITH stored AS (
                INSERT INTO {self.outbox.table} AS t
                    (fingerprint, request, request_id, askers, due_at, traceparent)
                SELECT decode(fingerprint, 'hex'), request, request_id, askers,
                    greatest(not_before, now()), traceparent
                FROM json_to_recordset(%s::json) r (fingerprint text, request text,
                    request_id text, askers int, not_before timestamptz, traceparent text)
                ON CONFLICT (fingerprint) DO UPDATE SET
                    askers = excluded.askers + CASE WHEN t.done_at IS NULL THEN t.askers ELSE 0 END,
                    -- A repeat can be replayed too, so the request is remembered from now on.
                    done_at = CASE WHEN t.done_at IS NOT NULL THEN now() END,
                    traceparent = coalesce(excluded.traceparent, t.traceparent)
                RETURNING id, done_at)
            SELECT id FROM stored WHERE done_at IS NOT NULL
            """,
            [msgspec.json.encode(rows).decode()],
        )
        await self._answer(connection, [row_id for (row_id,) in await cursor.fetchall()])

    async def _on_settle(
        self, connection: Connection, settled: Sequence[Settled[DeleteRow]]
    ) -> None:
        finished = [one for one in settled if one.status != "OPEN"]
        await self._answer(connection, [one.row.id for one in finished])
        for status, count in Counter(one.status for one in finished).items():
            metrics.FINISHED.labels(self._kind, status).inc(count)

    async def _answer(self, connection: Connection, ids: list[int]) -> None:
        """Queue a DeleteResult, which is the stored request with its status and error."""
        if ids:
            await connection.execute(
                f"""
                INSERT INTO {RELAY.outbox.table} (topic, key, value, traceparent)
                SELECT %s, convert_to(request_id, 'UTF8'), convert_to(
                    left(request, -1) || ',"status":"' || status || '","error":'
                        || coalesce(to_json(last_error)::text, 'null') || '}}', 'UTF8'), traceparent
                FROM {self.outbox.table}, generate_series(1, askers)
                WHERE id = ANY (%b::bigint[])
                """,
                [self._results_topic, ids],
                prepare=False,  # A plan cached while the table was small would scan all of it.
            )
