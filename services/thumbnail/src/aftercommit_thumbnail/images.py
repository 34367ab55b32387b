"""An image's row, and reading and deleting one image."""

from typing import NamedTuple
from uuid import UUID

from aftercommit_common.database import Connection, Database
from aftercommit_thumbnail import shapes
from aftercommit_thumbnail.callers import Caller
from aftercommit_thumbnail.errors import ApiError, Code, image_not_found
from aftercommit_thumbnail.retirement import Retirement
from aftercommit_thumbnail.shapes import ImageStatus, Purpose
from aftercommit_thumbnail.urls import Urls


class ImageRow(NamedTuple):
    id: UUID
    document: int
    purpose: Purpose
    object_key: str
    content_type: str
    size: int
    file_name: str | None
    request_token: int
    status: ImageStatus

    def reply(self, urls: Urls) -> shapes.Image:
        url = urls.read(self.object_key) if self.status == ImageStatus.ACTIVE else None
        return shapes.Image(
            self.id, self.object_key, url, self.content_type, self.size, self.status, self.file_name
        )


# An image counts as retired from the moment its document is deleted.
_FIND = """
    SELECT id, document, purpose, object_key, content_type, size,
        CASE WHEN erased IS NULL THEN file_name END, request_token,
        CASE WHEN erased AND status IN ('PENDING', 'ACTIVE') THEN 'DELETING' ELSE status END
    FROM images LEFT JOIN (SELECT document, true AS erased FROM erasures) AS e USING (document)
    WHERE id = %s AND owner_id = %s
"""


async def find(connection: Connection, caller: Caller, image_id: str) -> ImageRow:
    """The caller's image, or IMAGE_NOT_FOUND."""
    try:
        parsed = UUID(image_id)
    except ValueError:
        raise image_not_found() from None
    found = await connection.execute(_FIND, [parsed, caller.member_id])
    if (row := await found.fetchone()) is None:
        raise image_not_found()
    return ImageRow(*row)


async def lock(connection: Connection, image: ImageRow) -> ImageStatus:
    """Lock the image's document and then the image, and return the status that it has now."""
    await connection.execute("SELECT FROM documents WHERE id = %s FOR UPDATE", [image.document])
    locked = await connection.execute(
        "SELECT status FROM images WHERE id = %s FOR UPDATE", [image.id]
    )
    row = await locked.fetchone()
    return ImageStatus(row[0]) if row else ImageStatus.DELETED


class Images:
    def __init__(self, database: Database, retirement: Retirement, urls: Urls) -> None:
        self._database = database
        self._retirement = retirement
        self._urls = urls

    async def get(self, caller: Caller, image_id: str) -> shapes.Image:
        async with self._database.connection() as connection:
            return (await find(connection, caller, image_id)).reply(self._urls)

    async def delete(self, caller: Caller, image_id: str) -> shapes.Image:
        async with self._database.transaction() as connection:
            image = await find(connection, caller, image_id)
            if image.purpose != Purpose.DOC_CONTENT:
                message = "A thumbnail goes when it is replaced, or with its document."
                raise ApiError(Code.INVALID_THUMBNAIL_PURPOSE, message)
            await self._retirement.images(connection, [image.id], "deleted")
            return (await find(connection, caller, image_id)).reply(self._urls)
