"""FCM's rules for a message, kept apart from the scheduler's so that each checks the other."""

import re
from typing import Annotated, Any, Literal

import msgspec

TOPIC = re.compile(r"[a-zA-Z0-9\-_.~%]{1,900}")
_MAX_TTL_SECONDS = 2_419_200


class _Strict(msgspec.Struct, forbid_unknown_fields=True):
    pass


class Notification(_Strict):
    title: str = ""
    body: str = ""
    image: str = ""


class Android(msgspec.Struct):
    ttl: Annotated[str, msgspec.Meta(pattern=r"^\d+(\.\d{1,9})?s$")] = "0s"
    priority: Literal["normal", "high", "NORMAL", "HIGH"] = "normal"
    data: dict[str, str] = {}


class Platform(msgspec.Struct):
    headers: dict[str, str] = {}


class Message(_Strict):
    token: str | None = None
    fid: str | None = None
    topic: str | None = None
    data: dict[str, str] = {}
    notification: Notification | None = None
    android: Android | None = None
    apns: Platform | None = None
    webpush: Platform | None = None
    fcm_options: dict[str, Any] | None = None


class SendRequest(_Strict):
    message: msgspec.Raw
    validate_only: bool = False


decode_request = msgspec.json.Decoder(SendRequest).decode
decode_message = msgspec.json.Decoder(Message).decode


def objection(message: Message) -> str | None:
    """Return why FCM would answer INVALID_ARGUMENT, if it would."""
    if [message.token, message.fid, message.topic].count(None) != 2:
        return "Recipient of the message is not set."
    if message.topic is not None and not TOPIC.fullmatch(message.topic):
        return "Invalid topic value provided."
    if message.android and float(message.android.ttl[:-1]) > _MAX_TTL_SECONDS:
        return "Invalid TTL."
    data = (message.android and message.android.data) or message.data
    size = 0
    for key, value in data.items():
        if key in ("from", "message_type") or key.startswith(("google", "gcm")):
            return f"Invalid data payload key: {key}"
        size += len(key.encode()) + len(value.encode())
    if shown := message.notification:
        size += len((shown.title + shown.body + shown.image).encode())
    if size > (2048 if message.topic else 4096):
        return "Message is too big."
    return None
