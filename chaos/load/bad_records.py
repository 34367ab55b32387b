"""Records that can never succeed, on any topic."""

from collections.abc import Sequence

from chaos.broker import CONSUMERS
from chaos.load.application import Application

KEY_PREFIX = "bad-"


def oversized(size: int) -> bytes:
    return b'{"op":"u","type":"unknown","padding":"' + b"x" * size + b'"}'


KINDS = {
    "malformed": [
        b'{"op":"u","type":"message.schedule","after":{"room_no":',
        b"\xff\xfe\x00\x01 not text",
        b'{"op":"u","type":"\xed\xa0\x80","after":7,"request_id":"thumbnail-\xff"}',
        b"[]",
    ],
    "oversized": [oversized(3 * 2**20)],
    "nested": [b"[" * 200_000, b'{"op":"u","after":' + b'{"a":' * 20_000 + b"1" + b"}" * 20_001],
}


async def send(app: Application, topic: str, values: Sequence[bytes]) -> None:
    for value in values:
        key = f"{KEY_PREFIX}{len(app.history.bad_records)}"
        app.history.bad_records[key] = CONSUMERS[topic]
        await app.broker.send(topic, key, [value])
