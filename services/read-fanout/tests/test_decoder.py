"""Every form of change event gives the same receipt, or a cause that names the remedy."""

import base64
import copy
import json
import random
import uuid
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aftercommit_read_fanout.cdc.decoder import Columns, Decoder

from .harness import ANN, BOB, SAMPLE_MARKERS, SAMPLES, change, envelope, row, sample_records
from .samples.record import FORMS

BOB_BYTES = uuid.UUID(BOB).bytes
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)


def b64(data):
    return base64.b64encode(data).decode()


def record(value, headers=(), timestamp=5000):
    if not isinstance(value, bytes | None):
        value = json.dumps(value, separators=(",", ":")).encode()
    return SimpleNamespace(value=value, headers=headers, timestamp=timestamp)


def decode(*values, headers=(), columns=None, withdrawn=None):
    records = [record(value, headers) for value in values]
    return Decoder(columns or Columns()).decode(records, withdrawn or {})


def markers(decoded):
    assert decoded.refused == []
    return {
        room: {reader: message for reader, (message, _) in readers.items()}
        for room, readers in decoded.receipts.items()
    }


def cause(decoded):
    assert decoded.receipts == {}
    ((_, text),) = decoded.refused
    return text


def with_schema(payload, **scales):
    columns = [
        {
            "type": "bytes",
            "name": "org.apache.kafka.connect.data.Decimal",
            "parameters": {"scale": str(scale)},
            "field": name,
        }
        for name, scale in scales.items()
    ]
    if "after" in payload:
        columns = [{"type": "struct", "fields": columns, "field": "after"}]
    return {"schema": {"type": "struct", "fields": columns}, "payload": payload}


def cloud_event(data, **attributes):
    return {"specversion": "1.0", "source": "/debezium/mysql/app", "data": data} | attributes


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_sample_gives_its_markers_and_accounts_for_every_record(path):
    records = [record(*each) for each in sample_records(path)]
    decoded = Decoder(Columns()).decode(records, {})
    assert markers(decoded) == SAMPLE_MARKERS
    assert decoded.skipped.total() == len(records) - 3
    counts = {"snapshot": 1, "insert": 5, "unread": 2, "no_reader": 1, "no_batch": 1}
    assert counts.items() <= decoded.skipped.items()


def test_every_recorded_form_has_its_sample():
    assert [path.stem for path in SAMPLES] == sorted(FORMS)


@pytest.mark.parametrize(
    "reader",
    [
        BOB.upper(),
        BOB.replace("-", ""),
        BOB.replace("-", "").upper(),
        f"{{{BOB}}}",
        f"urn:uuid:{BOB}",
        BOB + "    ",
        b64(BOB_BYTES),
        base64.urlsafe_b64encode(BOB_BYTES).decode(),
        base64.urlsafe_b64encode(BOB_BYTES).decode().rstrip("="),
        b64(BOB.encode()),
        b64(BOB.encode() + b"\0\0\0\0"),
        b64(BOB_BYTES.hex().encode()),
        BOB.encode().hex(),
    ],
)
def test_reader_in_any_encoding(reader):
    assert markers(decode(change(7, 1, reader))) == {7: {BOB: 1}}


@pytest.mark.parametrize(
    "number", [103, 103.0, "103", "103.00", "00103", "103  ", {"scale": 1, "value": b64(b"\4\6")}]
)
def test_number_in_any_encoding(number):
    assert markers(decode(change(number, number))) == {103: {ANN: 103}}


@pytest.mark.parametrize(
    ("scale", "unscaled", "number"), [(0, 2**64 - 1, 2**64 - 1), (2, 10300, 103), (-2, 3, 300)]
)
def test_decimal_is_read_with_its_schemas_scale(scale, unscaled, number):
    after = row(message=b64(unscaled.to_bytes(9, "big")))
    wrapped = with_schema(envelope(after), message_no=scale)
    flat = with_schema(after | {"__op": "u"}, message_no=scale)
    for value in (wrapped, flat):
        assert markers(decode(value)) == markers(decode(value, value)) == {7: {ANN: number}}


def test_a_remembered_schema_applies_only_to_records_that_carry_it():
    def event(room):
        return change(room, b64(b"\x64"))

    values = [with_schema(event(room), message_no=scale) for room, scale in enumerate([0, 0, 2, 2])]
    decoded = decode(*values, event(9))
    assert [readers[ANN][0] for readers in decoded.receipts.values()] == [100, 100, 1, 1]
    assert len(decoded.refused) == 1


@pytest.mark.parametrize(
    "flag", [True, 1, 1.0, "1", "01", "true", "TRUE", "t", "Y", "yes", "AQ==", "AQA=", "Y "]
)
def test_true_in_any_encoding(flag):
    assert markers(decode(envelope(row(is_read=flag)))) == {7: {ANN: 103}}


@pytest.mark.parametrize(
    "flag", [False, None, 0, 0.0, "0", "00", "false", "F", "n", "AA==", "AAA="]
)
def test_false_in_any_encoding(flag):
    decoded = decode(envelope(row(is_read=flag)))
    assert (markers(decoded), decoded.skipped) == ({}, {"unread": 1})


@pytest.mark.parametrize(
    "stamp", [0, "", "2027-01-02T03:04:05Z", 1.5, {"scale": 0, "value": "AA=="}]
)
def test_any_batch_stamp_but_null_counts(stamp):
    assert markers(decode(envelope(row(batch_in=stamp)))) == {7: {ANN: 103}}


UPDATE = envelope(row(), at=1234)
ROWS = {"before": None, "after": row()}
JSON_HEADER = b'{"schema":{"type":"string"},"payload":"u"}'


@pytest.mark.parametrize(
    ("value", "headers", "at"),
    [
        (with_schema(UPDATE), (), 1234000),
        (json.dumps(with_schema(UPDATE), indent=2).encode(), (), 1234000),
        ({"payload": UPDATE, "schema": None}, (), 1234000),
        ({"schemaId": 4, "payload": UPDATE}, (), 1234000),
        (b"\xef\xbb\xbf" + json.dumps(UPDATE).encode() + b"\n", (), 1234000),
        (b"\0\0\0\0\7" + json.dumps(UPDATE).encode(), (), 1234000),
        ({"op": "u", "after": row()}, (), 5000),
        (UPDATE | {"source": {"ts_ms": 2**70}}, (), 5000),
        (row() | {"__op": "u", "__source_ts_ms": 77}, (), 77),
        (row() | {"op": "u"}, (), 5000),
        (row() | {"op": "u", "source": "web"}, (), 5000),
        (row() | {"__op": "u", "payload": "a column", "ddl": 1, "status": "END"}, (), 5000),
        (row(), [("__op", b"u"), ("__source_ts_ms", b"77")], 77),
        (row(), [("__op", b'"u"')], 5000),
        (with_schema(row()), [("__op", JSON_HEADER)], 5000),
        (cloud_event(ROWS, iodebeziumop="u", iodebeziumtsms="77"), (), 77),
        (cloud_event(with_schema(ROWS), iodebeziumop="u"), (), 5000),
        (envelope({name.upper(): value for name, value in row().items()}, at=1), (), 1000),
    ],
)
def test_update_in_any_shape(value, headers, at):
    decoded = decode(value, value, headers=headers)
    assert (decoded.receipts, decoded.refused) == ({7: {ANN: (103, at)}}, [])


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (None, "tombstone"),
        (b"null", "tombstone"),
        ({"schema": None, "payload": None}, "tombstone"),
        (with_schema({"ts_ms": 1}), "heartbeat"),
        ({"status": "BEGIN", "id": "1", "event_count": None}, "transaction"),
        ({"source": {}, "databaseName": "app", "ddl": "DROP TABLE x"}, "schema_change"),
        ({"op": "m", "source": {}, "message": {"prefix": "x"}}, "message"),
        (envelope(None, "t"), "truncate"),
        (envelope({"other": "table"}, "c"), "insert"),
        (row() | {"__deleted": "true"}, "delete"),
        (cloud_event(ROWS, iodebeziumop="c"), "insert"),
        (envelope(row(message="?", is_read=False)), "unread"),
    ],
)
def test_what_is_not_a_read_is_skipped_with_its_reason(value, reason):
    decoded = decode(value)
    assert (markers(decoded), decoded.skipped) == ({}, {reason: 1})


@pytest.mark.parametrize(
    ("value", "remedy"),
    [
        (b"\0\0\0\0\1\2\x0e", "value.converter=org.apache.kafka.connect.json.JsonConverter"),
        (b"Struct{after=Struct{room_no=7}}", "value.converter="),
        (b"", "value.converter="),
        (row(), "add.fields=op"),
        (cloud_event("AAAAAAEAAgICAg==", iodebeziumop="u"), "data.serializer.type=json"),
        (cloud_event(ROWS), "extension.attributes.enable=true"),
        (change("Bw==", 1), "decimal.handling.mode=string"),
        (change(7, 9007199254740993.0), "decimal.handling.mode=string"),
        (change(7, -2), "bigint.unsigned.handling.mode=precise"),
        (change(7, 2**64), "64 bits"),
        (change(7, 1.5), "whole number"),
        (change(True, 1), "whole number"),
        (change(7, "\N{ARABIC-INDIC DIGIT SEVEN}"), "whole number"),
        (change(None, 1), "room_no is null"),
        (change(7, {"scale": 10**9, "value": "AQ=="}), "whole number"),
        (change(7, 1, "********"), "column.mask"),
        (change(7, 1, ANN + "\n"), "not a UUID"),
        (change(7, 1, b64(BOB_BYTES[:14])), "not a UUID"),
        (envelope(row(is_read=2)), "neither true nor false"),
        (envelope({"read_no": 1, "is_read": True}), "binlog_row_image=FULL"),
        (envelope({k: v for k, v in row().items() if k != "batch_in"}), "BATCH_COLUMN=none"),
        (envelope({"ROOM_NO": 1, "Room_No": 2}), "letter case"),
        (envelope(None), "no `after`"),
        ({"schema": [1], "payload": UPDATE}, "not a Kafka Connect schema"),
        (b'{"after":' + b"[" * 100_000, "nested"),
    ],
)
def test_what_cannot_be_read_for_certain_is_refused_with_the_remedy(value, remedy):
    assert remedy in cause(decode(value))


def test_columns_can_be_renamed_and_the_batch_column_switched_off():
    columns = Columns("chatId", "seq", "User", "seen", None)
    value = envelope({"CHATID": 1, "Seq": 2, "user": ANN, "seen": 1})
    assert markers(decode(value, value, columns=columns)) == {1: {ANN: 2}}


def test_a_withdrawal_hides_only_the_reads_up_to_its_time():
    values = change(7, 103, at=10), change(7, 50, at=11), change(7, 9, BOB, at=10)
    decoded = decode(*values, withdrawn={ANN: 10_000})
    assert (markers(decoded), decoded.skipped) == ({7: {ANN: 50, BOB: 9}}, {"withdrawn": 1})


def assert_independent_of_history(values):
    """One long-lived decoder, with what it remembers, agrees with a new one on each record."""
    veteran = Decoder(Columns())
    for value in values:
        records = [record(value)]
        got, wanted = veteran.decode(records, {}), Decoder(Columns()).decode(records, {})
        assert len(got.receipts) + got.skipped.total() + len(got.refused) == 1
        assert (got.receipts, got.skipped) == (wanted.receipts, wanted.skipped), value
        for room, readers in got.receipts.items():
            ((reader, (message, at)),) = readers.items()
            assert str(uuid.UUID(reader)) == reader
            assert all(type(n) is int and 0 <= n < 2**64 for n in (room, message))
            assert type(at) is int
            assert 0 <= at < 10**13


ODD = [None, True, -1, 1.5, 1e308, 2**70, "", "u", "U", "\0", "AA==", "1e9", [], [[]], {}, {"a": 1}]


def test_fuzz_damaged_bytes_never_escape_the_decoder():
    rng = random.Random(1)
    originals = [value for path in SAMPLES for value, _ in sample_records(path) if value]

    def damaged():
        value = bytearray(rng.choice(originals))
        for _ in range(rng.randrange(3)):
            at = rng.randrange(len(value))
            value[at : at + rng.randrange(4)] = rng.choices(b'{}[]",:\\0-.eu\xff\0', k=1)
        return bytes(value)

    assert_independent_of_history(damaged() for _ in range(5000))


def test_fuzz_wrong_types_anywhere_never_escape_the_decoder():
    rng = random.Random(2)
    originals = [
        UPDATE,
        with_schema(change("Bw==", {"scale": 0, "value": "Bw=="}), room_no=0),
        with_schema(row() | {"__op": "u", "__deleted": "false"}, is_read=0),
        cloud_event(with_schema(ROWS, room_no=0), iodebeziumop="u", iodebeziumtsms="7"),
        {"status": "END", "event_count": 1},
    ]

    def places(node):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            if isinstance(node[key], dict | list):
                yield from places(node[key])

    def mutated():
        value = copy.deepcopy(rng.choice(originals))
        node, key = rng.choice(list(places(value)))
        if rng.random() < 0.2:
            del node[key]
        else:
            node[key] = rng.choice(ODD)
        return value

    assert_independent_of_history(mutated() for _ in range(5000))


@seeded
@given(st.integers(0, 2**64 - 1), st.integers(0, 30), st.uuids(), st.integers(0, 3))
def test_any_id_and_reader_survive_any_encoding(number, scale, reader, form):
    unscaled = number * 10**scale
    decimal = b64(unscaled.to_bytes(unscaled.bit_length() // 8 + 1, "big"))
    encoded = [number, f"{number}.0", decimal, {"scale": scale, "value": decimal}][form]
    text = [
        str(reader),
        reader.hex,
        b64(reader.bytes),
        base64.urlsafe_b64encode(reader.bytes).decode(),
    ]
    value = with_schema(
        change(7, encoded, text[form]), **{"message_no": scale} if form == 2 else {}
    )
    assert markers(decode(value, value)) == {7: {str(reader): number}}
