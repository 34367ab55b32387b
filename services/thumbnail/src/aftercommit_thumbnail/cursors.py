"""The list's cursor: the position of the last document on a page."""

import base64
import struct
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from aftercommit_thumbnail.errors import ApiError, Code

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_LAYOUT = struct.Struct(">xxqq")


class Position(NamedTuple):
    updated_at: datetime
    id: int


START = Position(datetime.max.replace(tzinfo=UTC), 0)


def encode(position: Position) -> str:
    packed = _LAYOUT.pack((position.updated_at - _EPOCH) // _MICROSECOND, position.id)
    return base64.urlsafe_b64encode(packed).decode()


def decode(cursor: str) -> Position:
    """An empty cursor is the start of the list."""
    if not cursor:
        return START
    try:
        microseconds, row_id = _LAYOUT.unpack(base64.urlsafe_b64decode(cursor))
        return Position(_EPOCH + microseconds * _MICROSECOND, row_id)
    except (ValueError, OverflowError, struct.error):
        raise ApiError(Code.INVALID_REQUEST, "cursor is not the nextCursor of a page.") from None
