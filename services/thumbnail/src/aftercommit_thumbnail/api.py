"""The calls of the API. The docstrings are published in the OpenAPI document."""

from dataclasses import dataclass

from aftercommit_common.database import Database
from aftercommit_thumbnail import shapes
from aftercommit_thumbnail.callers import Caller, admit
from aftercommit_thumbnail.documents import Documents
from aftercommit_thumbnail.errors import ApiError, Code
from aftercommit_thumbnail.images import Images
from aftercommit_thumbnail.operations import Operation
from aftercommit_thumbnail.promotion import Promotion
from aftercommit_thumbnail.thumbnails import Thumbnails
from aftercommit_thumbnail.uploads import Uploads

_NO_DOCUMENT, _NO_IMAGE = Code.DOCUMENT_NOT_FOUND, Code.IMAGE_NOT_FOUND
_BAD_IMAGE = (Code.INVALID_IMAGE_SIZE, Code.INVALID_IMAGE_CONTENT_TYPE)
_BAD_PURPOSE, _NOT_COMPLETED = Code.INVALID_THUMBNAIL_PURPOSE, Code.IMAGE_UPLOAD_NOT_COMPLETED


@dataclass(frozen=True)
class Api:
    database: Database
    documents: Documents
    images: Images
    uploads: Uploads
    promotion: Promotion
    thumbnails: Thumbnails

    def operations(self) -> list[Operation]:
        """A fixed path comes before a pattern that it would also match."""
        return [
            Operation("POST /api/document", self.create_document, [Code.DOCUMENT_EXISTS]),
            Operation("GET /api/document", self.list_documents, admits=True),
            Operation(
                "POST /api/images/upload-url",
                self.upload_url,
                [_NO_DOCUMENT, *_BAD_IMAGE],
                admits=True,
            ),
            Operation("PUT /api/document/{docId}/save/{saveId}", self.save, [_NO_DOCUMENT]),
            Operation(
                "POST /api/images/{imageId}/complete",
                self.complete,
                [_NO_IMAGE, _NOT_COMPLETED, *_BAD_IMAGE],
            ),
            Operation(
                "PUT /api/document/{docId}/thumbnail",
                self.confirm,
                [
                    _NO_DOCUMENT,
                    _NO_IMAGE,
                    _BAD_PURPOSE,
                    _NOT_COMPLETED,
                    Code.STALE_THUMBNAIL_REQUEST,
                ],
            ),
            Operation("GET /api/images/{imageId}", self.get_image, [_NO_IMAGE]),
            Operation("DELETE /api/images/{imageId}", self.delete_image, [_NO_IMAGE, _BAD_PURPOSE]),
            Operation("DELETE /api/document/{docId}", self.delete_document, [_NO_DOCUMENT]),
        ]

    async def create_document(self, caller: Caller, body: shapes.NewDocument) -> shapes.DocumentId:
        """Create a document

        Its thumbnail starts EMPTY. Giving a `docId` again for the same owner changes nothing.
        """
        return await self.documents.create(caller, body)

    async def list_documents(self, caller: Caller, query: shapes.PageRequest) -> shapes.Page:
        """List your documents

        A thumbnail's URL stays the same between calls, so that browsers can cache the image.
        """
        page = await self.documents.page(caller, query)
        if not page.items:
            await admit(self.database, caller)
        return page

    async def upload_url(self, caller: Caller, body: shapes.UploadRequest) -> shapes.Upload:
        """Get a URL to upload an image to

        The image is a JPEG, PNG, WebP or GIF. A DOC_THUMBNAIL upload is tied to the document's
        current token, and sets its thumbnail PENDING.
        """
        try:
            return await self.uploads.begin(caller, body)
        except ApiError:
            await admit(self.database, caller)
            raise

    async def save(
        self, caller: Caller, doc_id: str, _save_id: str, body: shapes.Save
    ) -> shapes.Saved:
        """Record a save

        Every call raises the document's token, also one that repeats a `saveId`.
        """
        return await self.documents.save(caller, doc_id, body.title)

    async def complete(self, caller: Caller, image_id: str) -> shapes.Image:
        """Check an upload and make it ACTIVE

        An upload of the wrong size or type is removed. Repeating the call is harmless.
        """
        return await self.promotion.complete(caller, image_id)

    async def confirm(
        self, caller: Caller, doc_id: str, body: shapes.Confirmation
    ) -> shapes.Thumbnail:
        """Make an image the thumbnail

        It takes the newest token and an ACTIVE DOC_THUMBNAIL image of this document. One token
        confirms one image. Repeating the call is harmless. The replaced image is deleted.
        """
        return await self.thumbnails.confirm(caller, doc_id, body)

    async def get_image(self, caller: Caller, image_id: str) -> shapes.Image:
        """Get an image's status and a fresh URL"""
        return await self.images.get(caller, image_id)

    async def delete_image(self, caller: Caller, image_id: str) -> shapes.Image:
        """Delete a content image"""
        return await self.images.delete(caller, image_id)

    async def delete_document(self, caller: Caller, doc_id: str) -> shapes.DocumentId:
        """Delete a document and all of its images"""
        return await self.documents.delete(caller, doc_id)
