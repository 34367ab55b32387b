"""A batch of records, checked and spelled as the database takes it. No I/O."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from hashlib import sha256

import msgspec
from msgspec import Struct

from aftercommit_common import payloads, tracing
from aftercommit_common.errors import Refused
from aftercommit_common.member_events import MemberWithdrawn, decode_member_event
from aftercommit_common.outbox.outcomes import storable
from aftercommit_common.payloads import OpaqueId, id_text, parse_time
from aftercommit_common.records import DeadLetter, Record
from aftercommit_scheduler import commands, fcm

DEFAULT_LIFETIME = timedelta(hours=1)

Stamp = tuple[int, int, int]
"""What orders commands: the record's time in microseconds, its partition and its offset."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_REMOVALS = {"group.close", "group.leave", "member.withdraw"}


class RosterChange(Struct, omit_defaults=True, gc=False):
    """A command about devices, groups or members."""

    type: str
    stamp: Stamp
    group_id: str | None = None
    member_id: str | None = None
    topic: str | None = None
    device_key: str | None = None
    kind: str | None = None
    address: str | None = None


class Schedule(Struct, omit_defaults=True, gc=False):
    message_id: str
    stamp: Stamp
    send_at: datetime
    expires_at: datetime
    push: str
    group_id: str | None = None
    member_id: str | None = None
    topic: str | None = None
    about_member_id: str | None = None
    traceparent: str | None = None


class Refusal(Struct):
    """A `message.schedule` that was dead-lettered, and whose id could be read."""

    message_id: str
    reason: str
    traceparent: str | None


@dataclass
class Changes:
    roster: list[RosterChange] = field(default_factory=list)
    schedules: list[Schedule] = field(default_factory=list)
    cancels: list[str] = field(default_factory=list)
    refusals: list[Refusal] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)

    def removals(self) -> list[RosterChange]:
        return [change for change in self.roster if change.type in _REMOVALS]

    def types(self) -> Counter[str]:
        return Counter(change.type for change in self.roster) + Counter(
            {"message.schedule": len(self.schedules), "message.cancel": len(self.cancels)}
        )


class _Heading(Struct):
    type: str
    message_id: OpaqueId


_COMMAND: msgspec.json.Decoder[commands.CommandMessage] = msgspec.json.Decoder(
    commands.CommandMessage
)
_HEADING = msgspec.json.Decoder(_Heading)


def of_commands(records: Sequence[Record]) -> Changes:
    return _read(records, _add_command)


def of_member_events(records: Sequence[Record]) -> Changes:
    return _read(records, _add_member_event)


def _read(records: Sequence[Record], add: Callable[[Changes, Record], None]) -> Changes:
    changes = Changes()
    for record in records:
        if record.value is not None:
            try:
                add(changes, record)
            except Refused as refused:
                changes.dead_letters.append(DeadLetter(record, refused.cause))
    return changes


def _add_member_event(changes: Changes, record: Record) -> None:
    event = decode_member_event(record)
    if isinstance(event, MemberWithdrawn):
        stamp = _stamp(event.at, -1 - record.partition, record.offset)
        changes.roster.append(RosterChange("member.withdraw", stamp, member_id=event.member_id))


def _add_command(changes: Changes, record: Record) -> None:
    try:
        command = payloads.decode(_COMMAND, record.value)
        if isinstance(command, commands.MessageCancel):
            changes.cancels.append(id_text(command.message_id, "message_id"))
            return
        at = payloads.record_time(command.issued_at, record)
        stamp = _stamp(at, record.partition, record.offset)
        if isinstance(command, commands.MessageSchedule):
            with tracing.span("message.schedule", tracing.parent_of(record)):
                changes.schedules.append(_schedule(command, at, stamp))
        else:
            changes.roster.append(_roster_change(command, stamp))
    except Refused as refused:
        with suppress(Refused):
            heading = payloads.decode(_HEADING, record.value)
            if heading.type == "message.schedule":
                reason = storable(f"refused: {refused.cause}")
                message_id = id_text(heading.message_id)
                changes.refusals.append(Refusal(message_id, reason, tracing.parent_of(record)))
        raise


def _schedule(command: commands.MessageSchedule, at: datetime, stamp: Stamp) -> Schedule:
    message_id = id_text(command.message_id, "message_id")
    # Go writes a string that is not set as "".
    group_id, member_id, about_member_id = (
        None if value == "" else value
        for value in (command.group_id, command.member_id, command.about_member_id)
    )
    if (group_id, member_id, command.topic or None).count(None) != 2:
        raise Refused("give exactly one of group_id, member_id and topic")
    send_at = at if command.send_at is None else parse_time(command.send_at, "send_at")
    if command.expires_at is None:
        expires_at = send_at + DEFAULT_LIFETIME
    else:
        expires_at = parse_time(command.expires_at, "expires_at")
        # Without send_at the producer was only late, and the message ends EXPIRED.
        if command.send_at is not None and expires_at <= send_at:
            raise Refused("expires_at must be later than send_at")
    push = fcm.prepare(
        message_id,
        to_topic=member_id is None,
        data=command.data,
        notification=command.notification,
        priority=command.priority or None,
        collapse_key=command.collapse_key,
        android=command.android,
        apns=command.apns,
        webpush=command.webpush,
    )
    return Schedule(
        message_id,
        stamp,
        send_at,
        expires_at,
        push,
        _optional_id(group_id, "group_id"),
        _optional_id(member_id, "member_id"),
        fcm.check_topic(command.topic) if command.topic else None,
        _optional_id(about_member_id, "about_member_id"),
        tracing.traceparent(),
    )


def _roster_change(command: commands.CommandMessage, stamp: Stamp) -> RosterChange:
    change = RosterChange(
        str(command.__struct_config__.tag),
        stamp,
        _optional_id(getattr(command, "group_id", None), "group_id"),
        _optional_id(getattr(command, "member_id", None), "member_id"),
    )
    if isinstance(command, commands.GroupJoin) and command.topic:
        change.topic = fcm.check_topic(command.topic)
    if isinstance(command, commands.DeviceRegister | commands.DeviceRemove):
        if bool(command.token) == bool(command.fid):
            raise Refused("give exactly one of token and fid")
        address = fcm.check_device(command.token or command.fid or "")
        change.device_key = sha256(address.encode()).hexdigest()[:32]
        if isinstance(command, commands.DeviceRegister):
            change.kind, change.address = "token" if command.token else "fid", address
    return change


def _optional_id(value: OpaqueId | None, name: str) -> str | None:
    return None if value is None else id_text(value, name)


def _stamp(at: datetime, partition: int, offset: int) -> Stamp:
    return (at - _EPOCH) // _MICROSECOND, partition, offset
