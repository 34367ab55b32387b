"""A command that touches many rows is carried out in steps, and no step is lost."""

from contextlib import asynccontextmanager
from itertools import count

import pytest

from aftercommit_common.errors import Outage
from aftercommit_common.outbox import Postpone
from aftercommit_scheduler import calls, fcm, intake, roster, sender, statements, verdicts
from services.scheduler.tests.rig import (
    at,
    close,
    join,
    leave,
    register,
    remove,
    schedule,
    withdraw,
)
from services.scheduler.tests.store import record

ROWS, STEP_ROWS = 10, 4
WANTED = "SELECT topic, count(*) FROM subscriptions WHERE wanted GROUP BY topic"


@pytest.mark.parametrize(
    ("command", "dismissed", "wanted"),
    [
        (close("huge"), ROWS, [("small", 1)]),
        (withdraw("busy"), ROWS, [("huge", ROWS)]),
        (join("huge", 0, topic="renamed"), 0, [("renamed", ROWS), ("small", 1)]),
        (leave("huge", "busy"), ROWS, [("huge", ROWS), ("small", 1)]),
        (register("busy", "tablet"), 0, [("huge", ROWS), ("small", 2)]),
    ],
)
async def test_batch_that_is_cut_off_after_each_step_still_gets_done(
    stepped, monkeypatch, command, dismissed, wanted
):
    await stepped.take(
        register("busy"),
        *(register(n) for n in range(ROWS)),
        *(join("huge", n, topic="huge") for n in range(ROWS)),
        *(join(f"small-{n}", "busy", topic="small") for n in range(ROWS)),
        *(
            schedule(n, group_id="huge", about_member_id="busy", send_at=at(60))
            for n in range(ROWS)
        ),
    )
    transactions = count()

    def every_other_fails(database):
        if next(transactions) % 2:
            raise Outage("postgres", "cut off")
        return statements.alone(database)

    monkeypatch.setattr(intake, "alone", every_other_fails)
    batch = [record(command, offset=1000)]
    cut_off = 0
    for _ in range(ROWS):
        try:
            await intake.Intake(stepped.database, "results", STEP_ROWS).commands(batch)
            break
        except Outage:
            cut_off += 1

    assert ROWS // STEP_ROWS <= cut_off < ROWS
    assert await stepped.sql(WANTED) == wanted
    assert await stepped.sql("SELECT count(*) FROM results") == [(dismissed,)]


async def test_step_is_bounded_by_devices_as_well_as_by_memberships(stepped, monkeypatch):
    await stepped.take(*(register("busy", f"device-{n}") for n in range(STEP_ROWS)))
    sizes = []

    @asynccontextmanager
    async def counting(database):
        async with statements.alone(database) as connection:
            yield connection
        sizes.extend(await stepped.sql("SELECT count(*) FROM subscriptions"))

    monkeypatch.setattr(intake, "alone", counting)
    joins = [record(join(n, "busy"), offset=n) for n in range(3)]
    await intake.Intake(stepped.database, "results", STEP_ROWS).commands(joins)
    assert sizes == [(STEP_ROWS,), (2 * STEP_ROWS,), (3 * STEP_ROWS,)]


async def first_step_only(stepped, monkeypatch, *commands):
    transactions = count()

    def all_but_the_first_fail(database):
        if next(transactions):
            raise Outage("postgres", "cut off")
        return statements.alone(database)

    monkeypatch.setattr(intake, "alone", all_but_the_first_fail)
    batch = [record(command, offset=1000 + n) for n, command in enumerate(commands)]
    with pytest.raises(Outage):
        await intake.Intake(stepped.database, "results", STEP_ROWS).commands(batch)


async def test_close_holds_from_its_first_step_also_for_a_sender_that_waits_no_longer(
    stepped, monkeypatch
):
    await stepped.take(
        *(join("huge", n) for n in range(ROWS)),
        *(schedule(n, group_id="huge") for n in range(ROWS)),
        *(join("other", 0), schedule("unrelated", group_id="other")),
    )
    await first_step_only(
        stepped, monkeypatch, close("huge"), join("huge", 0), schedule("new", group_id="huge")
    )
    outcomes = {}

    async def judge(batch):
        outcomes.update({row.message_id: verdicts.before_sending(row, 0) for row in batch.rows})
        batch.settle_rest(Postpone(0))

    await stepped.work(sender.OUTBOX, judge)
    assert outcomes.pop("unrelated") is None
    assert isinstance(outcomes.pop("new"), Postpone)
    reasons = [outcome.columns["reason"] for outcome in outcomes.values()]
    assert reasons == ["group_closed"] * (ROWS - STEP_ROWS)


async def test_messages_that_were_moved_out_of_a_group_are_dismissed_in_steps(stepped):
    later = {"send_at": at(60)}
    await stepped.take(
        *(schedule(n, group_id="before", **later) for n in range(ROWS)),
        *(schedule(n, group_id="after", **later) for n in range(ROWS)),
        schedule("newer", group_id="before", issued_at=at(), **later),
        schedule("newer", group_id="after", issued_at=at(), **later),
    )
    closing = [record(close("before"), offset=1000)]
    await intake.Intake(stepped.database, "results", STEP_ROWS).commands(closing)
    steps = "SELECT count(*) FROM messages WHERE reason = 'group_closed' GROUP BY done_at"
    assert await stepped.sql(steps) == [(ROWS % STEP_ROWS,), (STEP_ROWS,), (STEP_ROWS,)]
    assert await stepped.sql("SELECT message_id FROM messages WHERE status = 'OPEN'") == [
        ("newer",)
    ]


@pytest.mark.parametrize("dead", [False, True])
async def test_device_on_many_topics_is_unsubscribed_in_steps(stepped, monkeypatch, dead):
    await stepped.take(register("busy"), *(join(n, "busy") for n in range(ROWS)))
    if dead:
        monkeypatch.setattr(calls, "STEP_ROWS", STEP_ROWS)
        [(key,)] = await stepped.sql("SELECT device_key FROM devices")
        async with calls.tallied(stepped.database, "send") as tally:
            tally.add(fcm.Result(fcm.Outcome.DEAD_TOKEN), key)
    else:
        removal = [record(remove("busy"), offset=1000)]
        await intake.Intake(stepped.database, "results", STEP_ROWS).commands(removal)
    steps = "SELECT count(*) FROM subscriptions WHERE NOT wanted GROUP BY due_at"
    assert await stepped.sql(steps) == [(ROWS % STEP_ROWS,), (STEP_ROWS,), (STEP_ROWS,)]


async def test_batch_that_is_too_much_for_one_transaction_is_taken_in_parts(stepped, monkeypatch):
    sizes, store = [], roster.record

    async def times_out_if_large(connection, changes):
        sizes.append(len(changes))
        if len(changes) > STEP_ROWS:
            raise Outage("postgres", "canceling statement due to statement timeout")
        return await store(connection, changes)

    monkeypatch.setattr(roster, "record", times_out_if_large)
    monkeypatch.setattr(intake, "CAUTIOUS_RECORDS", STEP_ROWS)
    batch = [*(record(register(n), offset=n) for n in range(ROWS)), record(b"bad", offset=ROWS)]
    for _ in range(2):
        with pytest.raises(Outage):
            await stepped.intake.commands(batch)
        await stepped.intake.member_events([record(None)])
        [letter] = await stepped.intake.commands(batch)
        assert letter.record is batch[-1]
    assert sizes == [ROWS, STEP_ROWS, STEP_ROWS, ROWS % STEP_ROWS] * 2
    assert await stepped.sql("SELECT count(*) FROM devices WHERE live") == [(ROWS,)]
