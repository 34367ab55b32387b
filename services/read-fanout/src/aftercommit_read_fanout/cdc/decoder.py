"""A batch of change events to the highest message read, per room and reader."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from aftercommit_common.errors import Refused
from aftercommit_common.records import Record

from ..ids import MAX_ID, parse_id
from . import forms, values

Receipts = dict[int, dict[str, tuple[int, int]]]
"""Room to reader to (message, commit time in epoch milliseconds)."""

_MAX_MS = 10**13 - 1
_SCHEMA_START, _PAYLOAD_START = b'{"schema":', b',"payload":'
_NO_SCALES: dict[str, int] = {}
_SKIP_REASONS = {
    "c": "insert",
    "r": "snapshot",
    "d": "delete",
    "t": "truncate",
    "m": "message",
    "tombstone": "tombstone",
    "heartbeat": "heartbeat",
    "transaction": "transaction",
    "schema_change": "schema_change",
}


class Columns(NamedTuple):
    room: str = "room_no"
    message: str = "message_no"
    reader: str = "public_uuid"
    read: str = "is_read"
    batch: str | None = "batch_in"


@dataclass(slots=True)
class Decoded:
    receipts: Receipts = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)
    refused: list[tuple[Record, str]] = field(default_factory=list)


class _Source(msgspec.Struct, gc=False):
    ts_ms: Any = None


class _Wrapper(msgspec.Struct):
    schema: msgspec.Raw


class Decoder:
    """Reads the usual envelope with one typed parse, and any other form through `forms`.

    It remembers two things from the last record that took the long way: how the table spells its
    columns, and the bytes of its schema, so that the next record's schema is compared instead of
    parsed. Neither changes what a record means.
    """

    def __init__(self, columns: Columns) -> None:
        self._wanted = columns
        self._schema_head = _SCHEMA_START + b"null" + _PAYLOAD_START
        self._scales = _NO_SCALES
        self._compile(columns)

    def decode(self, records: Sequence[Record], withdrawn: Mapping[str, int]) -> Decoded:
        """Every record ends up in the receipts, skipped or refused; none raises.

        `withdrawn` maps a reader to the time up to which their reads no longer count.
        """
        decoded = Decoded()
        receipts, skipped = decoded.receipts, decoded.skipped
        is_canonical_uuid = values.is_canonical_uuid
        for record in records:
            value = record.value
            if value is None:
                skipped["tombstone"] += 1
                continue
            try:
                try:
                    if value.startswith(self._schema_head) and value[-1] == 0x7D:  # "}"
                        change = self._parse(value[len(self._schema_head) : -1])
                        scales = self._scales
                    else:
                        change, scales = self._parse(value), _NO_SCALES
                except (msgspec.MsgspecError, ValueError, RecursionError):
                    change = None
                if change is None or change.op not in {"u", "c", "r"}:
                    change, scales = self._reshape(value, record.headers)
                if change.op != "u":
                    skipped[_SKIP_REASONS.get(change.op, "other_operation")] += 1
                    continue

                row, names = change.after, self._spelling
                flag, reader, room, message = row.read, row.reader, row.room, row.message
                if flag != 1 or scales:
                    flag = values.to_flag(names.read, flag, scales.get(names.read))
                if not flag:
                    skipped["unread"] += 1
                    continue
                if row.batch is None:
                    skipped["no_batch"] += 1
                    continue
                if reader is None:
                    skipped["no_reader"] += 1
                    continue
                if type(reader) is not str or not is_canonical_uuid(reader):
                    reader = values.to_uuid(names.reader, reader)
                if type(room) is not int or not 0 <= room <= MAX_ID:
                    room = values.to_id(names.room, room, scales.get(names.room))
                if type(message) is not int or not 0 <= message <= MAX_ID:
                    message = values.to_id(names.message, message, scales.get(names.message))
            except Refused as refusal:
                decoded.refused.append((record, str(refusal)))
                continue

            at = change.source.ts_ms
            if type(at) is not int or not 0 < at <= _MAX_MS:
                at = _commit_time(at, record)
            if reader in withdrawn and at <= withdrawn[reader]:
                skipped["withdrawn"] += 1
            elif (readers := receipts.get(room)) is None:
                receipts[room] = {reader: (message, at)}
            elif reader not in readers or (message, at) > readers[reader]:
                readers[reader] = (message, at)
        return decoded

    def _compile(self, spelling: Columns) -> None:
        names = {key: name for key, name in spelling._asdict().items() if name is not None}
        # With no batch column, `batch` is a class attribute that is never null.
        row = msgspec.defstruct(
            "Row", list(names), rename=names, namespace={} if spelling.batch else {"batch": 0}
        )
        self._change: Any = msgspec.defstruct(
            "Change", [("op", str), ("after", row), ("source", _Source)], gc=False
        )
        self._row, self._spelling = row, spelling
        self._parse: Callable[[bytes], Any] = msgspec.json.Decoder(self._change).decode

    def _reshape(self, value: bytes, headers: forms.Headers) -> tuple[Any, dict[str, int]]:
        found = forms.find_change(value, headers)
        if found.row is not None:
            self._remember_schema(value, found.scales)
        if found.op != "u":
            return self._change(found.op, None, None), _NO_SCALES
        if not isinstance(found.row, dict):
            raise Refused("the update has no `after` row")
        spelling = Columns(*(name and _spelling(name, found.row) for name in self._wanted))  # type: ignore[arg-type]
        if spelling != self._spelling:
            self._compile(spelling)
        row = self._row(*(found.row[name] for name in spelling if name))
        return self._change("u", row, _Source(found.committed_ms)), found.scales

    def _remember_schema(self, value: bytes, scales: dict[str, int]) -> None:
        if value.startswith(_SCHEMA_START) and not value.startswith(self._schema_head):
            schema = msgspec.json.decode(value, type=_Wrapper).schema
            self._schema_head = _SCHEMA_START + bytes(schema) + _PAYLOAD_START
            self._scales = scales


def _spelling(name: str, row: dict[str, Any]) -> str:
    if name in row:
        return name
    matches = [column for column in row if column.lower() == name.lower()]
    if len(matches) > 1:
        raise Refused(f"several columns are {name} in another letter case: configure the exact one")
    if not matches:
        raise Refused(
            f"the row has no column {name}: check the AFTERCOMMIT_*_COLUMN settings (a table "
            "with no batch column needs AFTERCOMMIT_BATCH_COLUMN=none), the connector's "
            "table.include.list and column.include.list, and that MySQL has binlog_row_image=FULL"
        )
    return matches[0]


def _commit_time(stated: object, record: Record) -> int:
    at = parse_id(stated)
    return at if at and at <= _MAX_MS else min(max(record.timestamp, 0), _MAX_MS)
