"""Removes what clients left behind. Every replica runs it; they skip each other's rows."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

import structlog

from aftercommit_common.database import Database
from aftercommit_common.errors import Outage
from aftercommit_common.runtime import Runtime
from aftercommit_thumbnail import keys, metrics
from aftercommit_thumbnail.bucket import Bucket
from aftercommit_thumbnail.deletions import Deletions
from aftercommit_thumbnail.retirement import KEEP_RETIRED, Retirement
from aftercommit_thumbnail.settings import Settings
from aftercommit_thumbnail.withdrawals import Withdrawals

log = structlog.get_logger()

_ROWS_PER_TRANSACTION = 500


class Sweeper:
    def __init__(
        self,
        database: Database,
        bucket: Bucket,
        deletions: Deletions,
        withdrawals: Withdrawals,
        settings: Settings,
    ) -> None:
        self._database = database
        self._bucket = bucket
        self._deletions = deletions
        self._retirement = Retirement(deletions)
        self._withdrawals = withdrawals
        self._settings = settings

    def start(self, runtime: Runtime) -> None:
        """The bucket has its own loop, so that its outage does not hold up the rows. So have
        deleted documents, which can take long.
        """

        async def repeat(sweep: Callable[[], Awaitable[None]]) -> None:
            while not runtime.stopping.is_set():
                try:
                    await sweep()
                except Outage as outage:
                    log.warning("sweep_postponed", cause=str(outage))
                await runtime.pause(self._settings.sweep_seconds)

        runtime.background("sweep rows", repeat(self._sweep_rows))
        runtime.background("sweep staging", repeat(self._sweep_staging))
        runtime.background("sweep erasures", repeat(self._sweep_erasures))

    async def _sweep_erasures(self) -> None:
        more = True
        while more:
            async with self._database.transaction() as connection:
                more = await self._retirement.leftovers(connection)

    async def _sweep_rows(self) -> None:
        for step in (
            self._retire_unused,
            self._delete_again,
            self._purge,
            self._deletions.retry,
            self._withdrawals.erase_again,
        ):
            while await step(_ROWS_PER_TRANSACTION) == _ROWS_PER_TRANSACTION:
                pass
        await self._deletions.measure()

    async def _retire_unused(self, limit: int) -> int:
        """Uploads that were never completed, and thumbnails that were never confirmed."""
        async with self._database.transaction() as connection:
            found = await connection.execute(
                """
                SELECT i.id, i.abandoned_at <= now()
                FROM images AS i JOIN documents AS d ON d.id = i.document
                WHERE i.sweep_at <= now() AND i.status IN ('PENDING', 'ACTIVE') AND (
                    i.abandoned_at <= now()
                    OR i.request_token < d.request_token OR i.request_token = d.confirmed_token)
                ORDER BY i.sweep_at LIMIT %s FOR UPDATE OF d, i SKIP LOCKED
                """,
                [limit],
            )
            rows = await found.fetchall()
            if abandoned := [image_id for image_id, is_abandoned in rows if is_abandoned]:
                await self._retirement.uploads(connection, abandoned, "abandoned")
            if superseded := [image_id for image_id, is_abandoned in rows if not is_abandoned]:
                await self._retirement.uploads(connection, superseded, "superseded")
        return len(rows)

    async def _delete_again(self, limit: int) -> int:
        """Keys to which an interrupted `complete` may have written after their deletion."""
        async with self._database.transaction() as connection:
            due = await connection.execute(
                """
                UPDATE images SET open_promotions = 0, sweep_at = now() + %s WHERE id = ANY (ARRAY(
                    SELECT id FROM images
                    WHERE sweep_at <= now() AND status IN ('DELETING', 'DELETED')
                      AND open_promotions > 0
                    LIMIT %s FOR UPDATE SKIP LOCKED
                )) RETURNING object_key, id
                """,
                [KEEP_RETIRED, limit],
            )
            await self._deletions.request(connection, {key: one async for key, one in due})
        return due.rowcount

    async def _purge(self, limit: int) -> int:
        async with self._database.connection() as connection:
            purged = await connection.execute(
                """
                DELETE FROM images WHERE id = ANY (ARRAY(
                    SELECT id FROM images
                    WHERE sweep_at <= now() AND status = 'DELETED' AND open_promotions = 0
                    ORDER BY sweep_at LIMIT %s FOR UPDATE SKIP LOCKED
                ))
                """,
                [limit],
            )
        return purged.rowcount

    async def _sweep_staging(self) -> None:
        """Delete every staged object whose image is no longer waiting for it.

        An upload URL can be used again, and a PUT can end at any time after the URL's expiry, so
        only a listing finds them all. An object with no row may be another deployment's upload in
        the same bucket, and stays until that deployment would have given up on it too.
        """
        async for page in self._bucket.pages(keys.STAGING):
            staged = {image_id: one for one in page if (image_id := keys.image_id_of(one.key))}
            if not staged:
                continue
            old = datetime.now(UTC) - self._settings.abandoned_after
            async with self._database.transaction() as connection:
                rows = await connection.execute(
                    "SELECT id, status FROM images WHERE id = ANY (%s)", [list(staged)]
                )
                statuses = {image_id: status async for image_id, status in rows}
                strays = [
                    one.key
                    for image_id, one in staged.items()
                    if statuses.get(image_id) != "PENDING"
                    and (image_id in statuses or one.modified_at < old)
                ]
                queued = await self._deletions.request_unless_open(connection, strays)
            metrics.STRAY_UPLOADS.inc(queued)
