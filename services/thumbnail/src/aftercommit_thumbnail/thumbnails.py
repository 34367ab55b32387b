"""Confirming: which image is a document's thumbnail."""

from contextlib import suppress
from typing import NamedTuple
from uuid import UUID

from aftercommit_common.database import Connection, Database
from aftercommit_thumbnail import images, shapes
from aftercommit_thumbnail.callers import Caller
from aftercommit_thumbnail.errors import (
    ApiError,
    Code,
    document_not_found,
    image_not_found,
    image_removed,
)
from aftercommit_thumbnail.images import ImageRow
from aftercommit_thumbnail.retirement import Retirement
from aftercommit_thumbnail.shapes import ImageStatus, Purpose, ThumbnailStatus
from aftercommit_thumbnail.urls import Urls


class _Document(NamedTuple):
    id: int
    request_token: int
    confirmed_token: int
    image_id: UUID | None
    signature: str


def _check_image(document: _Document, image: ImageRow) -> None:
    """Raise unless the document's newest token may confirm this image."""
    if image.document != document.id:
        raise image_not_found()
    if image.purpose != Purpose.DOC_THUMBNAIL:
        message = "This image was uploaded as DOC_CONTENT, so it cannot be the thumbnail."
        raise ApiError(Code.INVALID_THUMBNAIL_PURPOSE, message)
    if image.status == ImageStatus.PENDING:
        raise ApiError(Code.IMAGE_UPLOAD_NOT_COMPLETED, "Call complete on this image first.")
    if document.confirmed_token == document.request_token and image.id != document.image_id:
        message = "This requestToken has confirmed another image. Save to get a new one."
        raise ApiError(Code.STALE_THUMBNAIL_REQUEST, message)
    if image.status != ImageStatus.ACTIVE:
        raise image_removed()


def _is_beaten(document: _Document, image: ImageRow) -> bool:
    """An image that has lost to a confirmed, newer one need not wait for the sweeper."""
    return (
        image.document == document.id
        and image.purpose == Purpose.DOC_THUMBNAIL
        and image.status == ImageStatus.ACTIVE
        and image.id != document.image_id
        and image.request_token < document.confirmed_token
    )


class Thumbnails:
    def __init__(self, database: Database, retirement: Retirement, urls: Urls) -> None:
        self._database = database
        self._retirement = retirement
        self._urls = urls

    async def confirm(
        self, caller: Caller, doc_id: str, asked: shapes.Confirmation
    ) -> shapes.Thumbnail:
        # Whatever retires a thumbnail image takes the document's lock, so the image read under
        # that lock stays as it is.
        async with self._database.transaction() as connection:
            locked = await connection.execute(
                f"""SELECT {", ".join(_Document._fields)} FROM documents
                    WHERE doc_id = %s AND owner_id = %s FOR UPDATE""",
                [doc_id, caller.member_id],
            )
            if (row := await locked.fetchone()) is None:
                raise document_not_found()
            document = _Document(*row)
            if asked.request_token == document.request_token:
                image = await images.find(connection, caller, str(asked.image_id))
                _check_image(document, image)
                return await self._make_current(connection, document, image, asked.signature)
            with suppress(ApiError):
                image = await images.find(connection, caller, str(asked.image_id))
                if _is_beaten(document, image):
                    await self._retirement.images(connection, [image.id], "superseded")
        message = "requestToken is not that of the document's newest save."
        raise ApiError(Code.STALE_THUMBNAIL_REQUEST, message)

    async def _make_current(
        self, connection: Connection, document: _Document, image: ImageRow, signature: str
    ) -> shapes.Thumbnail:
        if document.confirmed_token == document.request_token:
            signature = document.signature
        await connection.execute(
            """
            WITH in_use AS (UPDATE images SET sweep_at = NULL WHERE id = %(image)s)
            UPDATE documents SET status = 'READY', confirmed_token = request_token,
                image_id = %(image)s, image_key = %(key)s, signature = %(signature)s
            WHERE id = %(id)s
            """,
            {"id": document.id, "image": image.id, "key": image.object_key, "signature": signature},
        )
        if document.image_id is not None and document.image_id != image.id:
            await self._retirement.images(connection, [document.image_id], "replaced")
        url = self._urls.read(image.object_key)
        return shapes.Thumbnail(image.id, url, ThumbnailStatus.READY, signature)
