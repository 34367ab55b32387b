"""Object keys. Whatever an id holds, it fills exactly one segment of a key."""

import hashlib
from urllib.parse import quote
from uuid import UUID

from aftercommit_thumbnail.shapes import Purpose

ROOT = "users/"
# No member's segment starts with a dot, so this prefix holds uploads and nothing else.
STAGING = f"{ROOT}.staging/"

_FOLDERS = {Purpose.DOC_CONTENT: "images", Purpose.DOC_THUMBNAIL: "thumbnails"}
# Stores that keep objects in files allow 255 bytes to a segment; S3 allows 1,024 to a key.
_MAX_SEGMENT = 200


def image_key(member_id: str, doc_id: str, purpose: Purpose, image_id: UUID, extension: str) -> str:
    """Where the checked image is served from. No upload URL ever points here."""
    folder = f"{ROOT}{_segment(member_id)}/docs/{_segment(doc_id)}/{_FOLDERS[purpose]}"
    return f"{folder}/{image_id}.{extension}"


def staging_key(image_id: UUID) -> str:
    """Where the browser uploads to. Nothing is ever served from here."""
    return f"{STAGING}{image_id}"


def image_id_of(key: str) -> UUID | None:
    """The image that an image key or a staging key names; None for a key of any other shape."""
    match key.split("/"):
        case ["users", ".staging", name]:
            pass
        case ["users", _, "docs", _, "images" | "thumbnails", file_name]:
            name = file_name.partition(".")[0]
        case _:
            return None
    try:
        image_id = UUID(name)
    except ValueError:
        return None
    return image_id if str(image_id) == name else None


def _segment(text: str) -> str:
    segment = quote(text, safe="@")
    if segment.startswith("."):
        segment = f"%2E{segment[1:]}"
    if len(segment) > _MAX_SEGMENT:
        # The escaping above never writes "=", so this cannot be a shorter id's segment.
        return f"sha256={hashlib.sha256(text.encode()).hexdigest()}"
    return segment
