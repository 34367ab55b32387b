"""A push at its two moments: checked when it is scheduled, completed when it is sent. No I/O."""

import functools
import hashlib
import re
from datetime import datetime

import msgspec
from firebase_admin import messaging

from aftercommit_common.errors import Refused

from . import fields
from .fields import Json
from .names import Target

ID_KEY = "aftercommit_id"
MAX_DEVICE_BYTES = 4096
MAX_TOPIC_BYTES = 2048
MAX_TTL_SECONDS = 28 * 24 * 3600
# Options and headers are outside FCM's payload limit. This bounds what is stored all the same.
MAX_MESSAGE_BYTES = 64 * 1024

_decode = msgspec.json.Decoder(Json).decode
_encode = msgspec.json.Encoder().encode


def prepare(
    message_id: str,
    *,
    to_topic: bool,
    data: object = None,
    notification: object = None,
    priority: str | None = None,
    collapse_key: str | None = None,
    android: object = None,
    apns: object = None,
    webpush: object = None,
) -> str:
    """Return an FCM v1 message as JSON text, lacking only its target and its time to live.

    `priority` and `collapse_key` are spelled out for each platform, and a platform's own block
    wins over them. Raises `Refused`, with the cause, for what FCM would reject.
    """
    try:
        message: Json = {"data": {} if data is None else fields.data(data, "data")}
        for name, rule, value in (
            ("notification", fields.notification, notification),
            ("android", fields.android, android),
            ("apns", fields.apns, apns),
            ("webpush", fields.webpush, webpush),
        ):
            if value is not None and (checked := rule(value, name)):
                message[name] = checked
        _add_id(message, message_id)
        defaults = _platform_defaults(
            None if priority is None else fields.priority(priority, "priority"),
            None if collapse_key is None else fields.text(collapse_key, "collapse_key") or None,
            _is_silent_on_apple(message),
        )
        message = _merged(defaults, message)
        encoded = _encode(message)
    except UnicodeEncodeError:
        raise Refused("the push holds a lone surrogate, which is not valid Unicode") from None
    _check_size(message, len(encoded), to_topic)
    return encoded.decode()


def finish(prepared: str, target: Target, expires_at: datetime, now: datetime) -> bytes:
    """Return the body of a send request. No platform keeps the push past `expires_at`.

    A shorter lifetime in a platform's own block is kept.
    """
    message = _decode(prepared)
    message[target.kind] = target.value
    ttl = max(0, min(int((expires_at - now).total_seconds()), MAX_TTL_SECONDS))

    android = message.setdefault("android", {})
    if "ttl" not in android or float(android["ttl"][:-1]) > ttl:
        android["ttl"] = f"{ttl}s"
    # APNs takes a time instead of a duration, and 0 for "now or never".
    _cap_header(message, "apns", "apns-expiration", ttl and int(now.timestamp()) + ttl)
    _cap_header(message, "webpush", "TTL", ttl)
    return _encode({"message": message})


def _cap_header(message: Json, platform: str, name: str, most: int) -> None:
    headers = message.setdefault(platform, {}).setdefault("headers", {})
    headers[name] = str(min(int(headers.get(name, most)), most))


def _add_id(message: Json, message_id: str) -> None:
    """A platform's own `data` replaces the common one, so it needs the id too."""
    for holder in (message, message.get("android"), message.get("webpush")):
        if not holder or "data" not in holder:
            continue
        if holder["data"].setdefault(ID_KEY, message_id) != message_id:
            raise Refused(f"data key {ID_KEY!r} is reserved for the message id")


def _is_silent_on_apple(message: Json) -> bool:
    apns = message.get("apns", {})
    aps = apns.get("payload", {}).get("aps", {})
    return not (
        "notification" in message
        or "live_activity_token" in apns
        or any(key in aps for key in ("alert", "badge", "sound"))
        or apns.get("headers", {}).get("apns-push-type", "background") != "background"
    )


@functools.lru_cache(maxsize=256)
def _platform_defaults(priority: str | None, collapse_key: str | None, silent: bool) -> Json:
    """The result is shared between calls, and must not be changed."""
    apple: dict[str, str] = {}
    web: dict[str, str] = {}
    if priority:
        apple["apns-priority"] = "10" if priority == "high" else "5"
        web["Urgency"] = priority
    if collapse_key:
        # APNs takes 64 bytes and Web Push 32 URL-safe characters; a digest collapses alike.
        key = collapse_key.encode()
        digest = hashlib.sha256(key).hexdigest()[:32]
        apple["apns-collapse-id"] = collapse_key if len(key) <= 64 else digest
        web["Topic"] = collapse_key if re.fullmatch(rb"[\w-]{1,32}", key) else digest
    payload = None
    if silent:
        # Apple wakes an app for data only if asked to, and rejects priority 10 for it.
        apple |= {"apns-priority": "5", "apns-push-type": "background"}
        payload = messaging.APNSPayload(messaging.Aps(content_available=True))
    defaults: Json = messaging._MessagingService.encode_message(
        messaging.Message(
            android=messaging.AndroidConfig(priority=priority, collapse_key=collapse_key),
            apns=messaging.APNSConfig(headers=apple, payload=payload),
            webpush=messaging.WebpushConfig(headers=web),
            topic="unset",  # the SDK encodes nothing without a target
        )
    )
    del defaults["topic"]
    return defaults


def _merged(defaults: Json, given: Json) -> Json:
    merged = defaults | given
    for key in defaults.keys() & given.keys():
        if isinstance(defaults[key], dict):
            merged[key] = _merged(defaults[key], given[key])
    return merged


def _check_size(message: Json, encoded_bytes: int, to_topic: bool) -> None:
    """FCM counts the keys and values that one device gets, so the largest platform decides."""
    limit = MAX_TOPIC_BYTES if to_topic else MAX_DEVICE_BYTES
    if encoded_bytes <= limit:
        return
    for platform in ("android", "apns", "webpush"):
        own = message.get(platform, {})
        shown = message.get("notification", {}) | own.get("notification", {})
        size = _bytes_of(own.get("data", message["data"])) + _bytes_of(shown)
        size += _bytes_of(own.get("payload", {}))
        if size > limit:
            raise Refused(
                f"the payload is {size} bytes on {platform}, with {ID_KEY}; FCM takes {limit} for "
                + ("a group or topic" if to_topic else "a device")
            )
    if encoded_bytes > MAX_MESSAGE_BYTES:
        raise Refused(f"the push is {encoded_bytes} bytes in all; the limit is {MAX_MESSAGE_BYTES}")


def _bytes_of(payload: Json) -> int:
    return sum(
        len(key.encode()) + len(value.encode() if isinstance(value, str) else _encode(value))
        for key, value in payload.items()
    )
