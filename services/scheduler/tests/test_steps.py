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
    phone,
    register,
    remove,
    schedule,
    seated,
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


def all_but_the_first_fail():
    transactions = count()

    def alone(database):
        if next(transactions):
            raise Outage("postgres", "cut off")
        return statements.alone(database)

    return alone


async def first_step_only(stepped, monkeypatch, *commands):
    batch = [record(command, offset=1000 + n) for n, command in enumerate(commands)]
    with monkeypatch.context() as patch:
        patch.setattr(intake, "alone", all_but_the_first_fail())
        with pytest.raises(Outage):
            await intake.Intake(stepped.database, "results", STEP_ROWS).commands(batch)


async def verdicts_now(stepped):
    """What a sender that waits no longer for intake, or for joins, does with each due message."""
    outcomes = {}

    async def judge(batch):
        outcomes.update({row.message_id: verdicts.before_sending(row, 0) for row in batch.rows})
        batch.settle_rest(Postpone(0))

    await stepped.work(sender.OUTBOX, judge)
    return outcomes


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
    outcomes = await verdicts_now(stepped)
    assert outcomes.pop("unrelated") is None
    assert isinstance(outcomes.pop("new"), Postpone)
    reasons = [outcome.columns["reason"] for outcome in outcomes.values()]
    assert reasons == ["group_closed"] * (ROWS - STEP_ROWS)


@pytest.mark.parametrize(
    ("removal", "reason"),
    [
        (close("g"), "group_closed"),
        (leave("g", "ann"), "member_left"),
        (withdraw("ann"), "member_withdrawn"),
    ],
)
async def test_half_done_removal_dismisses_although_another_replica_takes_in_a_rejoin(
    stepped, monkeypatch, removal, reason
):
    await stepped.take(
        join("g", "ann"), *(schedule(n, group_id="g", about_member_id="ann") for n in range(ROWS))
    )
    await first_step_only(stepped, monkeypatch, removal)
    await stepped.take(join("g", "ann", issued_at=at()))
    outcomes = await verdicts_now(stepped)
    reasons = [outcome and outcome.columns["reason"] for outcome in outcomes.values()]
    assert reasons == [reason] * (ROWS - STEP_ROWS)


async def on_many_topics(stepped):
    """Each of busy's groups has another member, and a message that is due."""
    await stepped.take(
        register("busy"),
        *(join(n, member) for n in range(ROWS) for member in ("busy", "other")),
        *(schedule(n, group_id=n) for n in range(ROWS)),
    )


@pytest.mark.parametrize(
    "loss", [withdraw("busy"), remove("busy"), register("heir", phone("busy"))]
)
async def test_nothing_goes_to_the_topics_of_a_device_whose_loss_is_half_done(
    stepped, monkeypatch, loss
):
    await on_many_topics(stepped)
    await first_step_only(stepped, monkeypatch, loss)
    outcomes = await verdicts_now(stepped)
    assert [type(outcome) for outcome in outcomes.values()] == [Postpone] * ROWS


async def test_withdrawal_with_many_messages_holds_back_only_its_members_groups(
    stepped, monkeypatch
):
    await stepped.take(
        *(*seated("shared", "ann", "bo"), schedule("shared", group_id="shared")),
        *(*seated("other", "bo"), schedule("unrelated", group_id="other")),
        *(schedule(n, member_id="ann", send_at=at(3600)) for n in range(ROWS)),
    )
    await first_step_only(stepped, monkeypatch, withdraw("ann"))
    outcomes = await verdicts_now(stepped)
    assert isinstance(outcomes["shared"], Postpone)
    assert outcomes["unrelated"] is None


async def retire_the_device(stepped, monkeypatch):
    monkeypatch.setattr(calls, "STEP_ROWS", STEP_ROWS)
    [(key,)] = await stepped.sql("SELECT device_key FROM devices")
    async with calls.tallied(stepped.database, "send") as tally:
        tally.add(fcm.Result(fcm.Outcome.DEAD_TOKEN), key)


async def test_half_retired_device_holds_nothing_back_and_any_roster_command_finishes_it(
    stepped, monkeypatch
):
    await on_many_topics(stepped)
    monkeypatch.setattr(calls, "alone", all_but_the_first_fail())
    with pytest.raises(Outage):
        await retire_the_device(stepped, monkeypatch)
    outcomes = await verdicts_now(stepped)
    assert list(outcomes.values()).count(None) == ROWS - STEP_ROWS
    await stepped.take(join("unrelated", "ann"))
    assert await stepped.sql(WANTED) == []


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
        await retire_the_device(stepped, monkeypatch)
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
