"""The receipts that the benchmarks send: as Debezium rows to us, and ready-made to the peers."""

import hashlib
import json
import uuid
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple


class Receipt(NamedTuple):
    room: int
    message: int
    reader: str

    def frame(self) -> bytes:
        """The READ frame's text, which is what a peer is given to pass on."""
        text = f'"room_no":{self.room},"message_no":{self.message},"public_uuid":"{self.reader}"'
        return ('{"type":"READ",' + text + "}").encode()


def member(room: int, seat: int) -> str:
    digest = hashlib.blake2b(b"%d/%d" % (room, seat), digest_size=16).digest()
    return str(uuid.UUID(bytes=digest, version=4))


class Readers:
    """The members of each room take turns to read, and no two receipts share a message number."""

    def __init__(self, room_size: int) -> None:
        self._room_size = room_size
        self._turns: Counter[int] = Counter()
        self._message = 1_000_000

    def read(self, room: int) -> Receipt:
        self._message += 1
        self._turns[room] += 1
        return Receipt(room, self._message, member(room, self._turns[room] % self._room_size))

    def round(self, rooms: Iterable[int], per_room: int) -> list[Receipt]:
        return [self.read(room) for room in rooms for _ in range(per_room)]


def _field(name: str, kind: str, optional: bool = True, /, **more: Any) -> dict[str, Any]:
    return {"type": kind, "optional": optional, **more, "field": name}


def _compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


_TABLE = "app.chat.message_read_status"
_COLUMNS = [
    *(_field(name, "int64", False) for name in ("read_no", "room_no", "message_no")),
    _field("public_uuid", "string", name="io.debezium.data.Uuid", version=1),
    _field("is_read", "boolean", False),
    _field("batch_in", "int64"),
]
_SNAPSHOTS = "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental"
_SOURCE = [
    *(_field(name, "string", False) for name in ("version", "connector", "name")),
    _field("ts_ms", "int64", False),
    _field(
        "snapshot",
        "string",
        name="io.debezium.data.Enum",
        version=1,
        parameters={"allowed": _SNAPSHOTS},
        default="false",
    ),
    _field("db", "string", False),
    _field("sequence", "string"),
    *(_field(name, "int64") for name in ("ts_us", "ts_ns")),
    *(_field(name, "string", False) for name in ("schema", "table")),
    *(_field(name, "int64") for name in ("txId", "lsn", "xmin")),
    _field("origin", "string"),
    _field("origin_lsn", "int64"),
]
_TRANSACTION = [
    _field("id", "string", False),
    *(_field(name, "int64", False) for name in ("total_order", "data_collection_order")),
]
_SCHEMA = _compact(
    {
        "type": "struct",
        "fields": [
            _field("before", "struct", fields=_COLUMNS, name=f"{_TABLE}.Value"),
            _field("after", "struct", fields=_COLUMNS, name=f"{_TABLE}.Value"),
            _field(
                "source",
                "struct",
                False,
                fields=_SOURCE,
                name="io.debezium.connector.postgresql.Source",
                version=1,
            ),
            _field("transaction", "struct", fields=_TRANSACTION, name="event.block", version=1),
            _field("op", "string", False),
            *(_field(name, "int64") for name in ("ts_ms", "ts_us", "ts_ns")),
        ],
        "optional": False,
        "name": f"{_TABLE}.Envelope",
        "version": 2,
    }
)


def batch_in(batch: int) -> int:
    """Applications fill the column with the clock, in milliseconds."""
    return 1_800_000_000_000 + batch


def change_event(receipt: Receipt, batch: int, *, with_schema: bool = False) -> bytes:
    """The record that Debezium's PostgreSQL connector emits when this row is marked read."""
    room, message, reader = receipt
    at, lsn = batch_in(batch), 25_000_000 + 128 * message
    stamps = f'"ts_us":{at}327,"ts_ns":{at}327000'
    payload = (
        f'{{"before":null,"after":{{"read_no":{message},"room_no":{room},"message_no":{message},'
        f'"public_uuid":"{reader}","is_read":true,"batch_in":{at}}},'
        f'"source":{{"version":"3.6.3.Final","connector":"postgresql","name":"app","ts_ms":{at},'
        f'"snapshot":"false","db":"app","sequence":"[\\"{lsn - 128}\\",\\"{lsn}\\"]",{stamps},'
        f'"schema":"chat","table":"message_read_status","txId":{batch},"lsn":{lsn},"xmin":null,'
        f'"origin":null,"origin_lsn":null}},"transaction":null,"op":"u","ts_ms":{at},{stamps}}}'
    )
    return (f'{{"schema":{_SCHEMA},"payload":{payload}}}' if with_schema else payload).encode()
