"""The `member.events` topic, which three services read."""

import re
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

import msgspec
from pydantic import Field

from aftercommit_common import payloads
from aftercommit_common.errors import Refused
from aftercommit_common.payloads import OpaqueId
from aftercommit_common.records import Record
from aftercommit_common.settings import EnvSettings, TopicName


class MemberEventSettings(EnvSettings):
    member_events_topic: TopicName = Field(
        "member.events", description="Topic of withdrawals and room leaves. Keep it indefinitely."
    )


class MemberWithdrawnMessage(msgspec.Struct, tag="member.withdrawn"):
    """A member has left the application. Everything of theirs from before this time goes."""

    member_id: OpaqueId
    public_uuid: str | None = None
    issued_at: str | None = None


class RoomLeftMessage(msgspec.Struct, tag="room.left"):
    """A member has left a room. Their earlier tokens no longer open it."""

    member_id: OpaqueId
    room_no: int | str
    issued_at: str | None = None


MemberEventMessage = MemberWithdrawnMessage | RoomLeftMessage
_DECODER: msgspec.json.Decoder[MemberEventMessage] = msgspec.json.Decoder(MemberEventMessage)
_DECIMAL = re.compile(r"-?[0-9]{1,20}")


@dataclass(frozen=True, slots=True)
class MemberWithdrawn:
    member_id: str
    at: datetime
    reader: str | None
    """Whose markers go, lower case with hyphens: `public_uuid`, else a `member_id` that is one."""


@dataclass(frozen=True, slots=True)
class RoomLeft:
    member_id: str
    at: datetime
    room_no: int


def decode_member_event(record: Record) -> MemberWithdrawn | RoomLeft | None:
    """Give the event, None for a tombstone, or raise `Refused`."""
    if record.value is None:
        return None
    message = payloads.decode(_DECODER, record.value)
    member_id = payloads.id_text(message.member_id, "member_id")
    at = payloads.record_time(message.issued_at, record)
    if isinstance(message, MemberWithdrawnMessage):
        reader = _uuid(message.public_uuid or member_id)
        if message.public_uuid and reader is None:
            raise Refused("public_uuid is not a UUID")
        return MemberWithdrawn(member_id, at, reader)
    if not _DECIMAL.fullmatch(str(message.room_no)):
        raise Refused("room_no is not an integer of at most 20 digits")
    return RoomLeft(member_id, at, int(message.room_no))


def _uuid(text: str) -> str | None:
    try:
        return str(UUID(text))
    except ValueError:
        return None
