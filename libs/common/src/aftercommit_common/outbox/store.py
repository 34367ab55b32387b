"""The outbox's SQL."""

from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from datetime import datetime
from typing import Any, Generic

import msgspec
from psycopg import AsyncCursor
from psycopg.rows import args_row, dict_row

from aftercommit_common.database import Connection, Database
from aftercommit_common.outbox.outcomes import Change, Outcome
from aftercommit_common.outbox.table import Outbox, R, Settled, reopen

SUSPECT_CRASHES = 2
"""From this many crashes on, a row is claimed alone. The `_suspect` index has the same number."""
PURGE_ROWS = 5000
CLAIM_BYTES = 4 * 1024 * 1024

# A queue's statistics are always stale, and with them the planner would sort every due row to
# claim a few. These statements have one good plan, whatever the statistics say.
_INDEX_PLANS = """
    SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
           set_config('enable_sort', 'off', true), set_config('enable_hashjoin', 'off', true),
           set_config('enable_mergejoin', 'off', true)
"""


class Backlog(msgspec.Struct, frozen=True):
    """The open rows at one moment of the database's clock."""

    now: datetime
    oldest_due_at: datetime | None
    """None if no row is due."""
    seconds_to_next: float | None
    """Until the next row that is not due yet; None if there is none within a day."""
    suspects: bool


class Store(Generic[R]):
    """Each method is one short transaction, and raises Outage if the database is out."""

    def __init__(self, database: Database, outbox: Outbox[R]) -> None:
        self._database = database
        self._outbox = outbox
        self._table = outbox.table
        self._fields = ", ".join(
            outbox.expressions.get(name, f't."{name}"') for name in outbox.row.__struct_fields__
        )

    async def backlog(self) -> Backlog:
        first_open = f"SELECT due_at FROM {self._table} WHERE status = 'OPEN' AND"
        [row] = await self._fetch(f"""
            SELECT now(),
                (SELECT greatest(due_at, 'epoch') FROM ({first_open} due_at <= now()
                    ORDER BY due_at LIMIT 1) oldest),
                extract(epoch FROM ({first_open} due_at > now() AND due_at < now() + '1 day'
                    ORDER BY due_at LIMIT 1) - now())::float8,
                ({first_open} due_at <= now() AND crash_count >= {SUSPECT_CRASHES}
                    ORDER BY due_at LIMIT 1) IS NOT NULL
        """)
        return Backlog(*row)

    async def claim(
        self,
        limit: int,
        lease_seconds: float,
        parameters: Mapping[str, Any] | None = None,
        *,
        suspects: bool = False,
    ) -> list[R]:
        """Lease the rows that have been due longest. They come back in no particular order."""
        size = self._outbox.size_bytes
        due = f"""
            SELECT id{f", {size} AS size" if size else ""} FROM {self._table} t
            WHERE status = 'OPEN' AND due_at <= now()
                AND crash_count {">=" if suspects else "<"} {SUSPECT_CRASHES}
                AND ({self._outbox.claim_where})
            ORDER BY due_at LIMIT {limit:d} FOR NO KEY UPDATE OF t SKIP LOCKED
        """
        if size:
            due = f"""
                SELECT id FROM (
                    SELECT id, sum(size) OVER (ROWS UNBOUNDED PRECEDING) - size AS bytes_before
                    FROM ({due}) due) sized
                WHERE bytes_before < {CLAIM_BYTES}
            """
        statement = f"""
            UPDATE {self._table} t
            SET status = 'PROCESSING', version = version + 1,
                lease_until = now() + make_interval(secs => %(lease_seconds)s)
            WHERE t.id = ANY (ARRAY({due}))
            RETURNING {self._fields}
        """
        async with self._database.connection() as connection:
            cursor = connection.cursor(binary=True, row_factory=args_row(self._outbox.row))
            values = {**(parameters or {}), "lease_seconds": lease_seconds}
            await _execute_by_index(connection, cursor, statement, values)
            return await cursor.fetchall()

    async def settle(self, answers: Sequence[tuple[R, Outcome, Change]]) -> list[Settled[R]]:
        """Write each change whose row still has the version it was claimed with."""
        by_id = {row.id: (row, outcome, change.error) for row, outcome, change in answers}
        by_columns: dict[tuple[str, ...], list[Change]] = defaultdict(list)
        for _, _, change in answers:
            by_columns[tuple(change.columns or ())].append(change)
        settled = []
        async with self._database.transaction() as connection:
            cursor = connection.cursor(binary=True)
            await cursor.execute(_INDEX_PLANS)
            for columns, changes in by_columns.items():
                await cursor.execute(
                    self._settle_statement(columns), [msgspec.json.encode(changes).decode()]
                )
                for row_id, status in await cursor.fetchall():
                    row, outcome, error = by_id[row_id]
                    settled.append(Settled(row, outcome, status, error))
            if settled and self._outbox.on_settle:
                await cursor.execute(_INDEX_PLANS.replace("'off'", "NULL"))
                await self._outbox.on_settle(connection, settled)
        return settled

    def _settle_statement(self, columns: Sequence[str]) -> str:
        applies = "(c.final OR t.reopened_version IS DISTINCT FROM t.version)"
        finished = f"{applies} AND c.status <> 'OPEN'"
        own = "".join(
            f', "{name}" = CASE WHEN {applies} THEN own."{name}" ELSE t."{name}" END'
            for name in columns
        )
        return f"""
            UPDATE {self._table} t
            SET version = t.version + 1, lease_until = NULL,
                status = CASE WHEN {applies} THEN c.status ELSE 'OPEN' END,
                done_at = CASE WHEN {finished} THEN now() END,
                due_at = CASE WHEN {applies} AND c.delay_seconds IS NOT NULL
                    THEN now() + make_interval(secs => c.delay_seconds) ELSE t.due_at END,
                retry_count = t.retry_count + CASE WHEN {applies} AND c.retries > 0
                    THEN c.retries ELSE 0 END,
                crash_count = CASE WHEN {finished} THEN 0
                    ELSE t.crash_count + coalesce(c.crashes, 0) END,
                outcome_unknown = t.outcome_unknown OR c.unknown IS TRUE,
                last_error = CASE WHEN c.status <> 'DONE' THEN coalesce(c.error, t.last_error) END
                {own}
            FROM json_to_recordset(%s::json) c (
                id bigint, version bigint, status text, delay_seconds float8, error text,
                retries int, crashes int, unknown bool, final bool, columns json)
                {f", json_populate_record(NULL::{self._table}, c.columns) own" if columns else ""}
            -- With a plain `=`, statistics from an empty table make this scan all of it.
            WHERE t.id = ANY (ARRAY[c.id]) AND t.version = c.version
            RETURNING t.id, t.status
        """

    async def reopen_expired(self) -> int:
        """Take rows back from workers whose lease ran out. This spends no retry."""
        return len(
            await self._fetch(f"""
                UPDATE {self._table}
                SET status = 'OPEN', version = version + 1, lease_until = NULL,
                    crash_count = crash_count + 1, outcome_unknown = true,
                    last_error = 'the lease expired'
                WHERE id = ANY (ARRAY(
                    SELECT id FROM {self._table}
                    WHERE status = 'PROCESSING' AND lease_until <= now()
                    FOR NO KEY UPDATE SKIP LOCKED))
                RETURNING id
            """)
        )

    async def purge(self) -> int:
        """Delete up to PURGE_ROWS each of the DONE and FAILED rows that are past keeping."""
        purged = 0
        for status, keep in ("DONE", self._outbox.keep_done), ("FAILED", self._outbox.keep_failed):
            if keep is not None:
                statement = f"""
                    DELETE FROM {self._table} WHERE id = ANY (ARRAY(
                        SELECT id FROM {self._table} t
                        WHERE status = '{status}' AND done_at < now() - %s
                            AND ({self._outbox.purge_where})
                        ORDER BY done_at LIMIT {PURGE_ROWS} FOR UPDATE OF t SKIP LOCKED))
                    RETURNING id
                """
                purged += len(await self._fetch(statement, [keep]))
        return purged

    async def count(self, status: str, at_most: int) -> int:
        """Count FAILED rows, or OPEN rows that are due, stopping at `at_most`."""
        due = "AND due_at <= now()" if status == "OPEN" else ""
        [(count,)] = await self._fetch(f"""
            SELECT count(*) FROM (
                SELECT FROM {self._table} WHERE status = '{status}' {due} LIMIT {at_most:d}) rows
        """)
        return int(count)

    async def failed(self, limit: int) -> list[dict[str, Any]]:
        """The FAILED rows, newest first."""
        columns = ["id", *self._outbox.shown, "done_at", "retry_count", "last_error"]
        async with self._database.connection() as connection:
            cursor = await connection.cursor(row_factory=dict_row).execute(
                f"""SELECT {", ".join(columns)} FROM {self._table} t
                    WHERE status = 'FAILED' ORDER BY done_at DESC LIMIT %s""",
                [limit],
            )
            return await cursor.fetchall()

    async def replay(self, ids: Sequence[int] | None) -> AsyncIterator[int]:
        """Reopen FAILED rows with fresh retries, and yield their ids. None means all of them."""
        assignments = ", ".join(filter(None, [reopen(), self._outbox.replay_set]))
        # Rows that fail again while this runs are newer than `started`, so it ends.
        started = (await self.backlog()).now
        statement = f"""
            UPDATE {self._table} t SET {assignments} WHERE id = ANY (ARRAY(
                SELECT id FROM {self._table} t
                WHERE status = 'FAILED' AND done_at <= %(started)s
                    AND (%(ids)s::bigint[] IS NULL OR id = ANY (%(ids)s::bigint[]))
                    AND ({self._outbox.replay_where})
                LIMIT {PURGE_ROWS} FOR NO KEY UPDATE OF t))
            RETURNING id
        """
        values = {"started": started, "ids": None if ids is None else list(ids)}
        while rows := await self._fetch(statement, values):
            for (row_id,) in rows:
                yield row_id

    async def _fetch(self, statement: str, values: Any = None) -> list[tuple[Any, ...]]:
        async with self._database.connection() as connection:
            cursor = connection.cursor(binary=True)
            await _execute_by_index(connection, cursor, statement, values)
            return await cursor.fetchall()


async def _execute_by_index(
    connection: Connection, cursor: AsyncCursor[Any], statement: str, values: Any
) -> None:
    # A pipeline is one round trip and one implicit transaction, which the settings last for.
    async with connection.pipeline():
        await connection.execute(_INDEX_PLANS)
        await cursor.execute(statement, values)
