"""What producers send on `notification.commands`."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from aftercommit_common.payloads import OpaqueId

Time = Annotated[str, Meta(description="RFC 3339, with an offset.")]
Json = (
    dict[str, Any]
    | Annotated[
        list[Any], Meta(description="PHP's empty object.", extra_json_schema={"maxItems": 0})
    ]
)


class _Command(Struct, kw_only=True):
    issued_at: Time | None = None


class _DeviceCommand(_Command):
    member_id: OpaqueId
    token: str | None = None
    fid: str | None = None


class DeviceRegister(_DeviceCommand, tag="device.register"):
    """Gives a device, named by `token` or `fid`, to the member. Any other member loses it."""


class DeviceRemove(_DeviceCommand, tag="device.remove"):
    """Takes the device from the member, and unsubscribes it."""


class GroupJoin(_Command, tag="group.join"):
    """Subscribes the member's devices to the group's FCM topic, which `topic` may name."""

    group_id: OpaqueId
    member_id: OpaqueId
    topic: str | None = None


class GroupLeave(_Command, tag="group.leave"):
    """Unsubscribes the member, and dismisses the group's unsent messages about them."""

    group_id: OpaqueId
    member_id: OpaqueId


class GroupClose(_Command, tag="group.close"):
    """Dismisses the group's unsent messages, and unsubscribes everyone."""

    group_id: OpaqueId


class MemberWithdraw(_Command, tag="member.withdraw"):
    """Leaves every group, dismisses messages to or about the member, and forgets their devices."""

    member_id: OpaqueId


class MessageSchedule(_Command, tag="message.schedule"):
    """Sends a push to one of `group_id`, `member_id` and `topic`. The same id reschedules it."""

    message_id: OpaqueId
    group_id: OpaqueId | None = None
    member_id: OpaqueId | None = None
    topic: str | None = None
    about_member_id: OpaqueId | None = None
    send_at: Time | None = None
    expires_at: Time | None = None
    data: Json | None = None
    notification: Json | None = None
    priority: str | None = None
    collapse_key: str | None = None
    android: Json | None = None
    apns: Json | None = None
    webpush: Json | None = None


class MessageCancel(Struct, tag="message.cancel"):
    """Dismisses the message, whenever it was issued and also if its schedule has not arrived."""

    message_id: OpaqueId


CommandMessage = (
    DeviceRegister
    | DeviceRemove
    | GroupJoin
    | GroupLeave
    | GroupClose
    | MemberWithdraw
    | MessageSchedule
    | MessageCancel
)
