"""The protocol's frames: what clients may say, and what they are told. No I/O."""

from collections.abc import Mapping
from enum import IntEnum, StrEnum
from typing import Any, NamedTuple

import msgspec
from websockets.frames import Frame, Opcode

from aftercommit_common import payloads
from aftercommit_common.errors import Refused

from ..ids import id_for_json, parse_id


class Close(IntEnum):
    """4400-4499: the same request would fail again. After any other code, reconnect."""

    NO_PONG = 1011
    RESTARTING = 1012
    TRY_LATER = 1013
    TOKEN_EXPIRED = 4001
    AUTH_TIMEOUT = 4002
    TOO_FAST = 4003
    BAD_REQUEST = 4400
    INVALID_TOKEN = 4401
    WITHDRAWN = 4403


class Error(StrEnum):
    BAD_REQUEST = "BAD_REQUEST"
    FORBIDDEN = "FORBIDDEN"
    TOKEN_EXPIRED = "TOKEN_EXPIRED"
    TOO_MANY_ROOMS = "TOO_MANY_ROOMS"


class Auth(NamedTuple):
    token: str


class Subscribe(NamedTuple):
    room: int
    token: str | None


class Unsubscribe(NamedTuple):
    room: int


class Ping(NamedTuple):
    pass


class _Request(msgspec.Struct):
    type: str
    room_no: Any = None
    token: str | None = None


_REQUEST = msgspec.json.Decoder(_Request)


def parse(text: bytes) -> Auth | Subscribe | Unsubscribe | Ping:
    """Raises Refused with a message for the client's developer."""
    request = payloads.decode(_REQUEST, text)
    kind = request.type.upper()
    if kind == "AUTH":
        if request.token is None:
            raise Refused("AUTH needs a token")
        return Auth(request.token)
    if kind == "PING":
        return Ping()
    if kind not in ("SUBSCRIBE", "UNSUBSCRIBE"):
        raise Refused("type must be AUTH, SUBSCRIBE, UNSUBSCRIBE or PING")
    if (room := parse_id(request.room_no)) is None:
        raise Refused("room_no must be an integer from 0 to 2^64-1, as a number or a string")
    return Subscribe(room, request.token) if kind == "SUBSCRIBE" else Unsubscribe(room)


def _on_the_wire(message: dict[str, Any]) -> bytes:
    """Server frames are neither masked nor compressed, so the same bytes suit every socket."""
    return Frame(Opcode.TEXT, msgspec.json.encode(message)).serialize(mask=False)


READY = _on_the_wire({"type": "READY"})
PONG = _on_the_wire({"type": "PONG"})


def read(room: int, reader: str, message: int) -> bytes:
    return _on_the_wire(
        {
            "type": "READ",
            "room_no": id_for_json(room),
            "message_no": id_for_json(message),
            "public_uuid": reader,
        }
    )


def snapshot(room: int, markers: Mapping[str, int]) -> bytes:
    reads = [
        {"public_uuid": reader, "message_no": id_for_json(message)}
        for reader, message in markers.items()
    ]
    return _on_the_wire({"type": "SNAPSHOT", "room_no": id_for_json(room), "reads": reads})


def error(code: Error, message: str, room: int | None = None) -> bytes:
    about = {} if room is None else {"room_no": id_for_json(room)}
    return _on_the_wire({"type": "ERROR", "code": code, **about, "message": message})
