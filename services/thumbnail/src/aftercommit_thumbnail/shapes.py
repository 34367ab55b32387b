"""The bodies of requests and replies. The handlers and the OpenAPI document share these types."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal
from uuid import UUID

from msgspec import Meta, Struct

from aftercommit_common.payloads import MAX_ID_BYTES
from aftercommit_thumbnail.errors import Code

MAX_PAGE_ITEMS = 200

# PostgreSQL cannot store NUL in text.
_NO_NUL = r"^[^\x00]*$"
_Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_BYTES, pattern=_NO_NUL)]
_Text = Annotated[str, Meta(max_length=1024, pattern=_NO_NUL)]


class Purpose(StrEnum):
    DOC_CONTENT = "DOC_CONTENT"
    DOC_THUMBNAIL = "DOC_THUMBNAIL"

    @classmethod
    def _missing_(cls, value: object) -> "Purpose | None":
        return cls.__members__.get(str(value).upper())


class ImageStatus(StrEnum):
    """An image passes through these in order, and never back."""

    PENDING = "PENDING"
    ACTIVE = "ACTIVE"
    DELETING = "DELETING"
    DELETED = "DELETED"


class ThumbnailStatus(StrEnum):
    """Whatever the status, the last confirmed image is served."""

    EMPTY = "EMPTY"
    PENDING = "PENDING"
    READY = "READY"
    FAILED = "FAILED"


class _Shape(Struct, rename="camel", gc=False):
    pass


class NewDocument(_Shape):
    """Only a token with scope `backend` may give `docId`, or another member as `ownerId`."""

    title: _Text
    owner_id: _Id | int | None = None
    doc_id: _Id | int | None = None


class DocumentId(_Shape):
    """An id that was given as an integer comes back as one, up to 2^53-1."""

    doc_id: str | int


class Save(_Shape):
    title: _Text | None = None


class ThumbnailRequest(_Shape):
    """`signature` is that of the current image: if yours is the same, there is nothing to do."""

    request_token: int
    signature: str | None
    status: ThumbnailStatus


class Saved(_Shape):
    updated_at: datetime
    thumbnail: ThumbnailRequest


class UploadRequest(_Shape):
    doc_id: _Id | int
    content_type: Annotated[str, Meta(examples=["image/webp"])]
    size: Annotated[int, Meta(description="The exact length of the file in bytes.")]
    purpose: Purpose
    original_file_name: _Text | None = None


class Upload(_Shape):
    """Send the file to `uploadUrl`, then call `complete`. It will be served from `objectKey`."""

    image_id: UUID
    object_key: str
    upload_url: str
    method: Literal["PUT"]
    expires_in_seconds: int


class Image(_Shape):
    """`imageUrl` is null unless the image is ACTIVE."""

    image_id: UUID
    object_key: str
    image_url: str | None
    content_type: str
    size: int
    status: ImageStatus
    original_file_name: str | None


class Confirmation(_Shape):
    image_id: _Id | int
    request_token: Annotated[int, Meta(description="From the newest save.")]
    signature: Annotated[_Text, Meta(description="Any digest of what the thumbnail shows.")]


class Thumbnail(_Shape):
    image_id: UUID
    thumbnail_url: str
    status: ThumbnailStatus
    signature: str


class PageRequest(_Shape):
    limit: Annotated[int, Meta(ge=1, description=f"More than {MAX_PAGE_ITEMS} counts as that.")] = (
        50
    )
    cursor: Annotated[str, Meta(description="`nextCursor` of the previous page.")] = ""


class ListedDocument(_Shape):
    doc_id: str | int
    title: str
    updated_at: datetime
    thumbnail_url: str | None
    thumbnail_status: ThumbnailStatus


class Page(_Shape):
    """The most recently saved document comes first. `nextCursor` is null on the last page."""

    items: list[ListedDocument]
    next_cursor: str | None


class Error(_Shape):
    status: int
    error: Code
    message: str
