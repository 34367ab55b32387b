"""`upload-url`: record a PENDING image, then give out a URL for its staging key."""

from uuid import UUID, uuid4

import msgspec

from aftercommit_common.database import Database
from aftercommit_thumbnail import callers, formats, keys, shapes
from aftercommit_thumbnail.batcher import Batcher
from aftercommit_thumbnail.callers import Caller
from aftercommit_thumbnail.errors import ApiError, Code, document_not_found
from aftercommit_thumbnail.settings import Settings
from aftercommit_thumbnail.urls import Urls


class _NewImage(msgspec.Struct, gc=False):
    id: UUID
    doc_id: str
    owner_id: str
    issued_second: int
    purpose: shapes.Purpose
    object_key: str
    content_type: str
    size: int
    file_name: str | None


# The lock orders an upload before or after a save or a deletion of its document. Locks are taken
# in the order of doc_id, so that batches cannot deadlock.
_RECORD = f"""
    WITH admitted AS (
        SELECT new.*, d.*
        FROM (
            SELECT * FROM json_to_recordset(%(images)s::json) AS new (
                id uuid, doc_id text COLLATE "C", owner_id text COLLATE "C", issued_second bigint,
                purpose text, object_key text, content_type text, size bigint, file_name text)
            ORDER BY doc_id
        ) AS new,
        LATERAL (
            SELECT id AS document, request_token, status, owner_id AS document_owner FROM documents
            WHERE doc_id = new.doc_id FOR NO KEY UPDATE
        ) AS d
        WHERE document_owner = new.owner_id
          AND NOT {callers.withdrawn("new.owner_id", "new.issued_second")}
    ), awaiting AS (
        UPDATE documents SET status = 'PENDING' WHERE id = ANY (ARRAY(
            SELECT document FROM admitted WHERE purpose = 'DOC_THUMBNAIL' AND status <> 'PENDING'))
    )
    INSERT INTO images (id, document, owner_id, purpose, object_key, content_type, size, file_name,
                        request_token, abandoned_at, sweep_at)
    SELECT id, document, owner_id, purpose, object_key, content_type, size, file_name,
           request_token, now() + %(patience)s, now() + %(patience)s
    FROM admitted
    RETURNING object_key
"""


class Uploads:
    def __init__(self, database: Database, urls: Urls, settings: Settings) -> None:
        self._database = database
        self._urls = urls
        self._settings = settings
        self._record = Batcher(self._record_all)

    async def begin(self, caller: Caller, asked: shapes.UploadRequest) -> shapes.Upload:
        """Raises DOCUMENT_NOT_FOUND also for a caller whose token is refused."""
        image_format = formats.format_of(asked.content_type)
        if not 0 < asked.size <= self._settings.max_image_bytes:
            message = f"size must be from 1 to {self._settings.max_image_bytes} bytes."
            raise ApiError(Code.INVALID_IMAGE_SIZE, message)
        image_id, doc_id = uuid4(), str(asked.doc_id)
        key = keys.image_key(
            caller.member_id, doc_id, asked.purpose, image_id, image_format.extension
        )
        image = _NewImage(
            id=image_id,
            doc_id=doc_id,
            owner_id=caller.member_id,
            issued_second=caller.issued_second,
            purpose=asked.purpose,
            object_key=key,
            content_type=image_format.content_type,
            size=asked.size,
            file_name=asked.original_file_name,
        )
        url = self._urls.upload(keys.staging_key(image_id), asked.size)
        if not await self._record(image):
            raise document_not_found()
        return shapes.Upload(image_id, key, url, "PUT", self._settings.upload_url_seconds)

    async def _record_all(self, images: list[_NewImage]) -> list[bool]:
        parameters = {
            "images": msgspec.json.encode(images).decode(),
            "patience": self._settings.abandoned_after,
        }
        async with self._database.connection() as connection:
            cursor = await connection.execute(_RECORD, parameters)
        recorded = {key for (key,) in await cursor.fetchall()}
        return [image.object_key in recorded for image in images]
