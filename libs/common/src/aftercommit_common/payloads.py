"""The rules that all JSON messages share: limits, ids and times."""

import re
from codecs import BOM_UTF8
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from typing import TypeVar

import msgspec

from aftercommit_common.errors import Refused
from aftercommit_common.records import Record

T = TypeVar("T")
OpaqueId = str | int

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 64
MAX_ID_BYTES = 512

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_LEAP_SECOND = re.compile(r"(?<=\d\d:\d\d:)60(\.\d+)?")


def decode(decoder: msgspec.json.Decoder[T], value: bytes | None, max_bytes: int = MAX_BYTES) -> T:
    """Decode one message, or raise `Refused` with what its producer must change."""
    if not value:
        raise Refused("the message is empty")
    if len(value) > max_bytes:
        raise Refused(f"the message has {len(value)} bytes, and the limit is {max_bytes}")
    if value.count(b"{") + value.count(b"[") > MAX_DEPTH and _too_deep(value):
        raise Refused(f"the message is nested more than {MAX_DEPTH} levels deep")
    try:
        return decoder.decode(value.removeprefix(BOM_UTF8))
    except msgspec.ValidationError as error:
        raise Refused(str(error)[:500]) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Refused(f"the message is not JSON in UTF-8: {error}") from None


def _too_deep(value: bytes) -> bool:
    brackets = _STRING.sub(b"", value).translate(None, _NOT_BRACKETS)
    depths = accumulate(1 if bracket in b"[{" else -1 for bracket in brackets)
    return any(depth > MAX_DEPTH for depth in depths)


def id_text(value: OpaqueId, field: str = "id") -> str:
    """Give an id its one spelling: 7 and "7" are the same id."""
    text = str(value)
    if not text:
        raise Refused(f"{field} is empty")
    try:
        size = len(text.encode())
    except UnicodeError:
        raise Refused(f"{field} is not valid Unicode") from None
    if size > MAX_ID_BYTES:
        raise Refused(f"{field} has {size} bytes, and the limit is {MAX_ID_BYTES}")
    if "\0" in text:
        raise Refused(f"{field} holds a NUL character")
    return text


def parse_time(text: str, field: str = "the time") -> datetime:
    """Read an RFC 3339 time as UTC. Without an offset it is ambiguous, and refused."""
    try:
        # Java's ZonedDateTime adds the zone's name in brackets, after the offset.
        spelled = text.partition("[")[0].strip().upper()
        if ":60" in spelled:
            spelled = _LEAP_SECOND.sub("59.999999", spelled)
        time = datetime.fromisoformat(spelled)
        if time.tzinfo is None:
            raise Refused(f"{field} {text[:64]!r} has no UTC offset: add Z or one such as +09:00")
        time = time.astimezone(UTC)
    except (ValueError, OverflowError):
        raise Refused(
            f"{field} {text[:64]!r} is not an RFC 3339 time such as 2030-01-31T09:00:00+09:00"
        ) from None
    # Zero values of other languages land outside, and callers can add to a time without overflow.
    if not 1970 <= time.year <= 9000:
        raise Refused(f"{field} {text[:64]!r} is outside the years 1970 to 9000")
    return time


def record_time(issued_at: str | None, record: Record) -> datetime:
    """A record's time is its `issued_at`, or else its Kafka timestamp."""
    if issued_at is not None:
        return parse_time(issued_at, "issued_at")
    if not 0 <= record.timestamp < 200_000_000_000_000:
        raise Refused("the record has no issued_at, and no Kafka timestamp in milliseconds")
    return _EPOCH + timedelta(milliseconds=record.timestamp)
