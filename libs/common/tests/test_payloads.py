import json
from datetime import UTC, datetime
from types import SimpleNamespace

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aftercommit_common.errors import Refused
from aftercommit_common.member_events import MemberWithdrawn, RoomLeft, decode_member_event
from aftercommit_common.payloads import MAX_BYTES, MAX_DEPTH, decode, id_text, parse_time

ANY = msgspec.json.Decoder()
NOON = datetime(2030, 1, 31, 12, tzinfo=UTC)
READER = "3f2b8c1e-9d4a-4f6b-8e21-7c5d0a9b1e42"
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)


def record(message):
    value = message if isinstance(message, bytes) else json.dumps(message).encode()
    return SimpleNamespace(value=value, timestamp=int(NOON.timestamp() * 1000))


@pytest.mark.parametrize(
    "text",
    [
        "2030-01-31T12:00:00Z",
        "2030-01-31t12:00:00z",
        "2030-01-31 12:00:00+00",
        "2030-01-31T21:00:00.000000000+09:00",
        "2030-01-31T21:00+0900",
        " 2030-01-31T07:00:00-05:00 ",
        "2030-01-31T21:00:00+09:00[Asia/Seoul]",
    ],
)
def test_each_spelling_of_a_time_is_the_same_instant(text):
    assert parse_time(text) == NOON


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("2030-01-31T12:00:00", "no UTC offset"),
        ("2030-01-31", "no UTC offset"),
        ("01/02/2030 12:00", "not an RFC 3339 time"),
        ("0001-01-01T00:00:00Z", "outside the years"),
        ("9999-12-31T23:59:59-09:00", "not an RFC 3339 time"),
    ],
)
def test_ambiguous_time_is_refused_with_its_field_and_cause(text, cause):
    with pytest.raises(Refused, match=f"send_at .*{cause}"):
        parse_time(text, "send_at")


def test_leap_second_is_the_end_of_its_minute():
    assert parse_time("2016-12-31T23:59:60.5Z") == datetime(2016, 12, 31, 23, 59, 59, 999999, UTC)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (None, "empty"),
        (b" " * (MAX_BYTES + 1), "the limit is"),
        (b"[" * 100_000, "nested"),
        ('{"a":1}'.encode("utf-16"), "not JSON in UTF-8"),
        (b'"\xe9"', "not JSON in UTF-8"),
        (b'"' + b'\\"[' * 300_000, "not JSON"),
    ],
    ids=range(6),
)
def test_message_past_a_limit_is_refused(value, cause):
    with pytest.raises(Refused, match=cause):
        decode(ANY, value)


@seeded
@given(st.integers(0, 2 * MAX_DEPTH), st.text(alphabet='[]{}"\\a', max_size=300))
def test_only_real_nesting_counts_towards_the_depth_limit(depth, text):
    value = text
    for level in range(depth):
        value = [text, value] if level % 2 else {text: value}
    encoded = b"\xef\xbb\xbf" + json.dumps(value).encode()
    if depth <= MAX_DEPTH:
        assert decode(ANY, encoded) == value
    else:
        with pytest.raises(Refused, match="nested"):
            decode(ANY, encoded)


@pytest.mark.parametrize("value", ["", "a\0b", "\ud800", "é" * 257], ids=range(4))
def test_id_that_a_store_would_reject_is_refused(value):
    with pytest.raises(Refused, match="member_id"):
        id_text(value, "member_id")


@pytest.mark.parametrize(
    ("message", "event"),
    [
        ({"member_id": 7, "new_field": 1}, MemberWithdrawn("7", NOON, None)),
        ({"member_id": READER.upper()}, MemberWithdrawn(READER.upper(), NOON, READER)),
        ({"member_id": "7", "public_uuid": READER}, MemberWithdrawn("7", NOON, READER)),
        (
            {"type": "room.left", "member_id": 7, "room_no": "9007199254740993"},
            RoomLeft("7", NOON, 9007199254740993),
        ),
        (
            {"type": "room.left", "member_id": 7, "room_no": 8, "public_uuid": "not needed"},
            RoomLeft("7", NOON, 8),
        ),
        (
            {"member_id": "7", "issued_at": "2030-01-01T09:00:00+09:00"},
            MemberWithdrawn("7", datetime(2030, 1, 1, tzinfo=UTC), None),
        ),
    ],
)
def test_member_event_is_read(message, event):
    assert decode_member_event(record({"type": "member.withdrawn"} | message)) == event


@seeded
@given(
    st.fixed_dictionaries(
        {"type": st.sampled_from(["member.withdrawn", "room.left", "other"])},
        optional=dict.fromkeys(
            ["member_id", "room_no", "public_uuid", "issued_at"],
            st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.just(READER),
        ),
    )
    | st.binary()
)
def test_any_member_event_is_understood_or_refused(message):
    try:
        outcome = decode_member_event(record(message)).member_id
    except Refused:
        return
    assert outcome == str(message["member_id"])
