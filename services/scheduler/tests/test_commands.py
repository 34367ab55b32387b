"""Reading commands: other spellings mean the same, and bad ones are refused with a cause."""

import json
from functools import partial
from random import Random

import pytest

from aftercommit_scheduler import changes, sender, subscriptions
from services.scheduler.tests.rig import (
    cancel,
    close,
    join,
    leave,
    register,
    remove,
    schedule,
    withdraw,
)
from services.scheduler.tests.store import record

NOON = "2030-01-01T12:00:00Z"
PLAIN = schedule("7", group_id="8", send_at=NOON)


@pytest.mark.parametrize(
    "spelling",
    [
        PLAIN | {"message_id": 7, "group_id": 8},
        PLAIN | {"send_at": "2030-01-01t21:00:00.000000000+09:00"},
        PLAIN | {"send_at": "2030-01-01 12:00:00+00:00"},
        PLAIN | {"member_id": None, "topic": None, "expires_at": None, "data": None},
        PLAIN | dict.fromkeys(["member_id", "topic", "about_member_id", "priority"], ""),
        PLAIN | {"collapse_key": "", "notification": {"title": "", "body": "", "image": ""}},
        PLAIN | {name: [] for name in ("data", "notification", "android", "apns", "webpush")},
        PLAIN | {"android": {"ttl": "", "data": [], "notification": {"title": None}}},
        PLAIN | {"apns": {"headers": [], "payload": {"aps": {"alert": None, "badge": None}}}},
        PLAIN | {"apns": {"payload": {"aps": None}}, "webpush": {"notification": {"body": None}}},
        PLAIN | {"a_newer_field": {"x": [1]}},
        b"\xef\xbb\xbf" + json.dumps(PLAIN).encode(),
    ],
)
def test_other_spellings_give_the_same_schedule(spelling):
    [expected] = changes.of_commands([record(PLAIN)]).schedules
    assert changes.of_commands([record(spelling)]).schedules == [expected]


@pytest.mark.parametrize(
    ("command", "cause", "answered"),
    [
        (
            PLAIN | {"send_at": "2030-01-01T12:00:00"},
            "send_at '2030-01-01T12:00:00' has no UTC",
            True,
        ),
        (PLAIN | {"send_at": 1893499200}, "$.send_at", True),
        (PLAIN | {"expires_at": NOON}, "expires_at must be later than send_at", True),
        (PLAIN | {"member_id": "ann"}, "exactly one of group_id, member_id and topic", True),
        (schedule("7"), "exactly one of group_id, member_id and topic", True),
        (schedule("7", member_id=""), "exactly one of group_id, member_id and topic", True),
        (PLAIN | {"data": ["x"]}, "data must be an object", True),
        (PLAIN | {"send_at": "0001-01-01T00:00:00Z"}, "outside the years", True),
        (schedule("7", topic="a b"), "topic 'a b'", True),
        (PLAIN | {"message_id": "a\0"}, "message_id holds a NUL", False),
        ({"type": "message.schedule", "group_id": "8"}, "message_id", False),
        (register("ann") | {"fid": "f"}, "exactly one of token and fid", False),
        (join("", "ann"), "group_id is empty", False),
        ({"type": "message.send", "message_id": "7"}, "message.send", False),
    ],
)
def test_bad_command_is_refused_with_its_cause(command, cause, answered):
    found = changes.of_commands([record(command)])
    [letter] = found.dead_letters
    assert cause in letter.cause
    assert found.schedules == found.roster == found.cancels == []
    assert [refusal.message_id for refusal in found.refusals] == ["7"] * answered


def test_join_with_an_empty_topic_names_none():
    [change] = changes.of_commands([record(join("g", 0, topic=""))]).roster
    assert (change.member_id, change.topic) == ("0", None)


@pytest.mark.parametrize("issued_at", ["2030-01-01T12:00:00", 1893499200000])
def test_cancel_holds_whatever_its_time(issued_at):
    assert changes.of_commands([record(cancel("7", issued_at=issued_at))]).cancels == ["7"]


SEEDS = [
    register("ann"),
    remove("ann"),
    join("g", "ann", topic="t"),
    leave("g", "ann"),
    close("g"),
    withdraw("ann"),
    cancel("m"),
    schedule("m", topic="t"),
    schedule("m", member_id="ann"),
    schedule(
        "m",
        group_id="g",
        about_member_id="ann",
        send_at=NOON,
        expires_at="2031-01-01T00:00:00Z",
        data={"k": 1},
        notification={"title": "t"},
        priority="high",
        collapse_key="c",
        android={"ttl": "5s"},
        apns={"payload": {"aps": {"badge": 1}}},
        webpush={"headers": {}},
    ),
]
ODD = [
    None,
    True,
    0,
    -1,
    2**64,
    1.5,
    1e308,
    "",
    " ",
    "\0",
    "\\u0000",
    "\ud800",
    "é😀",
    "'; --",
    "%s",
    '{"a"}',
    "x" * 512,
    "é" * 256,
    "x" * 3000,
    [],
    [[]],
    {},
    {"\0": "\0"},
    {"k": {"k": [1]}},
    {"title": "\0"},
    "0001-01-01T00:00:00+23:59",
    "9000-12-31T23:59:59-00:00",
    "2030-02-30T00:00:00Z",
    "1970-01-01T00:00:00Z",
    "2016-12-31T23:59:60Z",
    "2030-01-01T00:00:00+23:59",
    "NULL",
]


def mutated(rng, number):
    command = dict(rng.choice(SEEDS))
    if "message_id" in command:
        command["message_id"] = f"m{number % 500}"
    for _ in range(rng.randrange(3)):
        command[rng.choice([*command, "issued_at", "fid"])] = rng.choice(ODD)
    value = bytearray(json.dumps(command).encode())
    if rng.random() < 0.2:
        start = rng.randrange(len(value))
        junk = rng.choice([b"", rng.randbytes(2), b"[" * 100_000, b"9" * 5000, b"\xed\xa0\x80"])
        value[start : start + rng.randrange(4)] = junk
    return bytes(value)


@pytest.mark.parametrize("seed", range(3))
async def test_every_record_is_stored_or_dead_lettered_and_none_stalls_its_batch(
    stepped, client, seed
):
    rng = Random(seed)
    records = [record(mutated(rng, number), offset=number) for number in range(3000)]
    found = changes.of_commands(records)
    taken = len(found.roster) + len(found.schedules) + len(found.cancels)
    assert taken + len(found.dead_letters) == len(records)
    assert min(taken, len(found.dead_letters), len(found.refusals)) > 100

    await stepped.intake.apply(found)
    stored = {message_id for (message_id,) in await stepped.sql("SELECT message_id FROM messages")}
    assert stored == {each.message_id for each in found.schedules}

    await stepped.sql("UPDATE messages SET due_at = now()")
    await stepped.work(
        subscriptions.OUTBOX, partial(subscriptions.reconcile, client, stepped.database)
    )
    assert await stepped.work(sender.OUTBOX, sender.Sender(client, stepped.database, 0))
    for outbox in "messages", "subscriptions":
        assert await stepped.sql(f"SELECT last_error FROM {outbox} WHERE last_error <> ''") == []
