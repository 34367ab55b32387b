"""Takes images and documents out of use, and queues their objects in the same transaction."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Literal
from uuid import UUID

from aftercommit_common.database import Connection
from aftercommit_thumbnail import keys, metrics
from aftercommit_thumbnail.deletions import Deletions

Reason = Literal["replaced", "superseded", "abandoned", "rejected", "deleted", "withdrawn"]

PROMOTION_SETTLES = timedelta(minutes=2)
"""A write that `complete` began has landed by then, or never will."""
KEEP_RETIRED = timedelta(days=7)
"""For this long, GET on a retired image tells its status."""
STEP_IMAGES = 1000
"""The most images of deleted documents that one transaction retires."""

# The order keeps the plan on the index, however large a share of the table a document has.
_LIVE_IMAGES = f"""
    SELECT id FROM images WHERE document = ANY (%(ids)s) AND status IN ('PENDING', 'ACTIVE')
    ORDER BY document LIMIT {STEP_IMAGES}
"""


class Retirement:
    """Before it retires a thumbnail or a document, the caller locks the document."""

    def __init__(self, deletions: Deletions) -> None:
        self._deletions = deletions

    async def uploads(self, connection: Connection, ids: Sequence[UUID], reason: Reason) -> None:
        """Retire images that never came into use, and settle the thumbnails that waited for them.

        An upload says nothing about a document that has been saved again since.
        """
        await connection.execute(
            """
            UPDATE documents AS d SET status =
                CASE WHEN d.confirmed_token = d.request_token THEN 'READY' ELSE 'FAILED' END
            FROM images AS i
            WHERE i.id = ANY (%s) AND i.purpose = 'DOC_THUMBNAIL'
              AND d.id = i.document AND d.request_token = i.request_token
            """,
            [ids],
        )
        await self.images(connection, ids, reason)

    async def documents(self, connection: Connection, ids: Sequence[int], reason: Reason) -> None:
        """Images past the first step are left to `leftovers`, and callers see them as DELETING."""
        live = await connection.execute(
            f"WITH gone AS (DELETE FROM documents WHERE id = ANY (%(ids)s)) {_LIVE_IMAGES}",
            {"ids": ids},
        )
        await self.images(connection, [image_id async for (image_id,) in live], reason)
        if live.rowcount == STEP_IMAGES:
            await connection.execute(
                "INSERT INTO erasures SELECT unnest(%s::bigint[]), %s", [ids, reason]
            )

    async def leftovers(self, connection: Connection) -> bool:
        """Take one more step for a deleted document. False if none is waiting."""
        waiting = await connection.execute(
            "SELECT document, reason FROM erasures ORDER BY document LIMIT 1 FOR UPDATE SKIP LOCKED"
        )
        if (row := await waiting.fetchone()) is None:
            return False
        document, reason = row
        live = await connection.execute(_LIVE_IMAGES, {"ids": [document]})
        await self.images(connection, [image_id async for (image_id,) in live], reason)
        if live.rowcount < STEP_IMAGES:
            await connection.execute("DELETE FROM erasures WHERE document = %s", [document])
        return True

    async def images(self, connection: Connection, ids: Sequence[UUID], reason: Reason) -> None:
        if not ids:
            return
        # The status is checked outside `locked`, so that only the primary key can find the rows.
        retired = await connection.execute(
            """
            WITH locked AS MATERIALIZED (
                SELECT id, status FROM images WHERE id = ANY (%(ids)s) ORDER BY id FOR UPDATE
            )
            UPDATE images SET status = 'DELETING', file_name = NULL,
                sweep_at = now() + CASE WHEN open_promotions > 0 THEN %(settles)s ELSE %(keep)s END
            FROM locked WHERE images.id = locked.id AND locked.status IN ('PENDING', 'ACTIVE')
            RETURNING images.id, object_key, locked.status
            """,
            {"ids": ids, "settles": PROMOTION_SETTLES, "keep": KEEP_RETIRED},
        )
        objects: dict[str, UUID | None] = {}
        for image_id, object_key, status_before in await retired.fetchall():
            objects[object_key] = image_id
            if status_before == "PENDING":
                objects[keys.staging_key(image_id)] = None
        await self._deletions.request(connection, objects)
        metrics.RETIRED.labels(reason).inc(retired.rowcount)
