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


class Retirement:
    """Before it retires a thumbnail or a document, the caller locks the document."""

    def __init__(self, deletions: Deletions) -> None:
        self._deletions = deletions

    async def images(self, connection: Connection, ids: Sequence[UUID], reason: Reason) -> None:
        await self._retire(connection, "id = ANY (%(ids)s)", ids, reason)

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
        await connection.execute("DELETE FROM documents WHERE id = ANY (%s)", [ids])
        await self._retire(connection, "document = ANY (%(ids)s)", ids, reason)

    async def _retire(
        self, connection: Connection, which: str, ids: Sequence[object], reason: Reason
    ) -> None:
        if not ids:
            return
        retired = await connection.execute(
            f"""
            WITH live AS (
                SELECT id, status FROM images
                WHERE {which} AND status IN ('PENDING', 'ACTIVE') ORDER BY id FOR UPDATE
            )
            UPDATE images SET status = 'DELETING', file_name = NULL,
                sweep_at = now() + CASE WHEN open_promotions > 0 THEN %(settles)s ELSE %(keep)s END
            FROM live WHERE images.id = live.id
            RETURNING images.id, object_key, live.status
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
