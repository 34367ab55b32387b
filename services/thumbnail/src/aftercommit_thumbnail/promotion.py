"""`complete`: check the staged bytes, and write exactly those bytes to the image's own key.

What a crash leaves after each step, and what clears it away:

1. The bytes are read and checked. Nothing has changed.
2. Their digest is pinned to the row, and an open promotion is counted. From here on, no other
   bytes can reach the image's key, even if the URL is used again and `complete` races itself.
3. They are written. The image is still PENDING: a repeat finishes it, or else it is abandoned and
   its key deleted. If it is retired while a promotion is open, the key is deleted a second time,
   after the write has had time to land.
4. One transaction makes the image ACTIVE, closes the promotion and queues the staging key.
"""

import asyncio
import hashlib
from concurrent.futures import Executor

from aftercommit_common.database import Database
from aftercommit_common.errors import Outage
from aftercommit_thumbnail import formats, images, keys, shapes
from aftercommit_thumbnail.bucket import Bucket, WrongSize
from aftercommit_thumbnail.callers import Caller
from aftercommit_thumbnail.deletions import Deletions
from aftercommit_thumbnail.errors import ApiError, Code, image_removed
from aftercommit_thumbnail.images import ImageRow
from aftercommit_thumbnail.retirement import Retirement
from aftercommit_thumbnail.settings import Settings
from aftercommit_thumbnail.shapes import ImageStatus
from aftercommit_thumbnail.urls import Urls

FILES_IN_MEMORY = 16
# Well inside retirement.PROMOTION_SETTLES.
TIME_LIMIT_SECONDS = 30


class Promotion:
    def __init__(
        self,
        database: Database,
        bucket: Bucket,
        deletions: Deletions,
        urls: Urls,
        checkers: Executor,
        settings: Settings,
    ) -> None:
        self._database = database
        self._bucket = bucket
        self._deletions = deletions
        self._retirement = Retirement(deletions)
        self._urls = urls
        self._checkers = checkers
        self._settings = settings
        self._room = asyncio.Semaphore(FILES_IN_MEMORY)

    async def complete(self, caller: Caller, image_id: str) -> shapes.Image:
        """Safe to repeat, and to race. A retired image stays retired."""
        async with self._database.connection() as connection:
            image = await images.find(connection, caller, image_id)
        status = image.status
        if status == ImageStatus.PENDING:
            try:
                async with asyncio.timeout(TIME_LIMIT_SECONDS), self._room:
                    status = await self._promote(image)
            except TimeoutError:
                raise Outage("s3", f"complete took over {TIME_LIMIT_SECONDS} s") from None
        if status != ImageStatus.ACTIVE:
            raise image_removed()
        return image._replace(status=status).reply(self._urls)

    async def _promote(self, image: ImageRow) -> ImageStatus:
        try:
            data = await self._bucket.read(keys.staging_key(image.id), image.size)
        except WrongSize as wrong:
            message = f"The upload was declared as {image.size} bytes, but it has {wrong.size}."
            return await self._reject(image, ApiError(Code.INVALID_IMAGE_SIZE, message))
        if data is None:
            return await self._unless_pending(image, "Nothing has been uploaded to the URL yet.")
        try:
            loop = asyncio.get_running_loop()
            digest = await loop.run_in_executor(self._checkers, self._check, image, data)
        except ApiError as refusal:
            return await self._reject(image, refusal)
        if not await self._pin(image, digest):
            message = "The upload has changed since it was checked. Ask for a new upload URL."
            return await self._unless_pending(image, message)
        await self._bucket.write(image.object_key, data, image.content_type)
        return await self._activate(image)

    def _check(self, image: ImageRow, data: bytes) -> bytes:
        formats.check(data, formats.format_of(image.content_type), self._settings.max_image_pixels)
        return hashlib.sha256(data).digest()

    async def _pin(self, image: ImageRow, digest: bytes) -> bool:
        async with self._database.connection() as connection:
            pinned = await connection.execute(
                """
                UPDATE images SET sha256 = %(digest)s, open_promotions = open_promotions + 1
                WHERE id = %(id)s AND status = 'PENDING' AND coalesce(sha256 = %(digest)s, true)
                """,
                {"id": image.id, "digest": digest},
            )
        return bool(pinned.rowcount)

    async def _activate(self, image: ImageRow) -> ImageStatus:
        async with self._database.transaction() as connection:
            updated = await connection.execute(
                """
                UPDATE images SET open_promotions = greatest(open_promotions - 1, 0),
                    status = CASE WHEN status = 'PENDING' THEN 'ACTIVE' ELSE status END,
                    sweep_at = CASE WHEN status <> 'PENDING' THEN sweep_at
                                    WHEN purpose = 'DOC_THUMBNAIL' THEN now() + %(grace)s END,
                    abandoned_at = greatest(abandoned_at, now() + %(grace)s)
                WHERE id = %(id)s RETURNING status
                """,
                {"id": image.id, "grace": self._settings.grace},
            )
            row = await updated.fetchone()
            status = ImageStatus(row[0]) if row else ImageStatus.DELETED
            if status == ImageStatus.ACTIVE:
                await self._deletions.request(connection, {keys.staging_key(image.id): None})
            else:
                # It was retired meanwhile, and its deletion may have come before our write.
                await self._deletions.request(connection, {image.object_key: image.id})
        return status

    async def _reject(self, image: ImageRow, refusal: ApiError) -> ImageStatus:
        """Retire the image and raise `refusal`, unless a racing call has settled it first."""
        async with self._database.transaction() as connection:
            if (status := await images.lock(connection, image)) != ImageStatus.PENDING:
                return status
            await self._retirement.uploads(connection, [image.id], "rejected")
        raise refusal

    async def _unless_pending(self, image: ImageRow, message: str) -> ImageStatus:
        """The status that a racing call gave the image. If none did, the upload is incomplete."""
        async with self._database.connection() as connection:
            if (status := await images.lock(connection, image)) != ImageStatus.PENDING:
                return status
        raise ApiError(Code.IMAGE_UPLOAD_NOT_COMPLETED, message)
