"""A command that touches many rows is carried out in steps, and no step is lost."""

from contextlib import asynccontextmanager
from itertools import count

import pytest

from aftercommit_common.errors import Outage
from aftercommit_scheduler import intake, statements
from services.scheduler.tests.rig import at, close, join, register, schedule, withdraw
from services.scheduler.tests.store import record

ROWS, STEP_ROWS = 10, 4
WANTED = "SELECT topic, count(*) FROM subscriptions WHERE wanted GROUP BY topic"


@pytest.mark.parametrize(
    ("command", "dismissed", "wanted"),
    [
        (close("huge"), ROWS, [("small", 1)]),
        (withdraw("busy"), ROWS, [("huge", ROWS)]),
        (join("huge", 0, topic="renamed"), 0, [("renamed", ROWS), ("small", 1)]),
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
