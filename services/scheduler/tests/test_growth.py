"""A command's work does not grow with what else is stored. Counted in rows read, not in time."""

from dataclasses import replace
from functools import partial
from itertools import count

import pytest

from aftercommit_common.database import Database, DatabaseSettings
from aftercommit_common.errors import Outage
from aftercommit_scheduler import intake, sender, statements, subscriptions
from aftercommit_scheduler.settings import SCHEMA
from devstack.waiting import eventually
from services.scheduler.tests.rig import (
    at,
    cancel,
    close,
    join,
    leave,
    register,
    schedule,
    seated,
    withdraw,
)
from services.scheduler.tests.store import Stepped, record

CROWD = 5000
MESSAGES = replace(sender.OUTBOX, on_settle=partial(sender.publish_finished, "results"))

# One huge group, one member of very many groups, and many messages for a later day.
FILL = f"""
    INSERT INTO groups (group_id) SELECT 'g' || n FROM generate_series(1, {CROWD}) n;
    INSERT INTO memberships (group_id, member_id, joined, active, topic)
    SELECT 'g' || n, 'busy', '{{1,0,0}}'::stamp, true, 'g' || n FROM generate_series(1, {CROWD}) n
    UNION ALL
    SELECT 'huge', 'm' || n, '{{1,0,0}}', true, 'huge' FROM generate_series(1, {CROWD}) n;
    INSERT INTO devices (device_key, member_id, address, registered)
    SELECT n, 'm' || n, n, '{{1,0,0}}' FROM generate_series(1, {CROWD}) n;
    INSERT INTO subscriptions (device_key, topic, address, wanted, pending, status)
    SELECT n, 'huge', n, true, false, 'DONE' FROM generate_series(1, {CROWD}) n;
    INSERT INTO messages (message_id, group_id, send_at, due_at, expires_at, push, issued,
        first_issued)
    SELECT 'future' || n, 'g' || n, later, later, later, '', '{{1,0,0}}', '{{1,0,0}}'
    FROM generate_series(1, {CROWD}) n, (SELECT now() + '2 days') t (later)
"""

READ = """
    SELECT relname, seq_tup_read + (
        SELECT sum(idx_tup_read) FROM pg_stat_user_indexes i WHERE i.relid = t.relid)
    FROM pg_stat_user_tables t
"""
OTHER_SESSIONS = """
    SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'work'
"""


async def no_autovacuum(stepped):
    for (table,) in await stepped.sql("SELECT relname FROM pg_stat_user_tables"):
        await stepped.sql(f"ALTER TABLE {table} SET (autovacuum_enabled = false)")


async def read_in_full(stepped):
    """The tables of which a crowd's worth of rows has been read."""

    async def counted():  # A session reports what it has read when it ends.
        return not await stepped.sql(OTHER_SESSIONS)

    await eventually(counted)
    return [(table, rows) for table, rows in await stepped.sql(READ) if rows >= CROWD]


async def everyday_work(stepped, client, turn):
    ann, group, own = f"ann-{turn}", f"meeting-{turn}", f"own-{turn}"
    for command in [
        *seated(group, ann),
        register("busy"),
        join(group, "busy"),
        join("huge", ann, topic="huge"),
        schedule(own, member_id=ann, send_at=at(60)),
        schedule(own, member_id=ann, issued_at=at(-1)),
        schedule(group, group_id="huge", about_member_id=ann),
    ]:
        await stepped.take(command)
    reconcile = partial(subscriptions.reconcile, client, stepped.database)
    await stepped.work(subscriptions.OUTBOX, reconcile)
    assert await stepped.work(MESSAGES, sender.Sender(client, stepped.database, 0)) == 2
    await stepped.take(schedule(f"{own}-2", group_id=group, send_at=at(60)))
    for command in cancel(own), leave(group, "busy"), close(group), withdraw(ann):
        await stepped.take(command | {"issued_at": at()})
    assert await stepped.work(subscriptions.OUTBOX, reconcile)


@pytest.mark.parametrize("analyzed", ["never", "while small", "when full"])
async def test_everyday_commands_read_none_of_the_crowd(database_url, stepped, client, analyzed):
    await no_autovacuum(stepped)
    settings = DatabaseSettings(database_url=f"{database_url}?application_name=work")
    async with Database(settings, SCHEMA.name) as database:
        worker = Stepped(database)
        # Plans are made, and kept, while the tables are small.
        for turn in range(12):
            await everyday_work(worker, client, turn)
            if (analyzed, turn) == ("while small", 0):
                await stepped.sql("ANALYZE")
        await worker.sql(FILL)
        if analyzed == "when full":
            await stepped.sql("ANALYZE")
        await everyday_work(worker, client, "last")

    assert await read_in_full(stepped) == []


# Beside FILL: messages to the huge group and about the busy member, which are marked already or
# newer than any command or neither; and many devices that the busy member once had.
FILL_MORE = f"""
    INSERT INTO groups (group_id) VALUES ('huge');
    INSERT INTO messages (message_id, group_id, about_member_id, send_at, due_at, expires_at, push,
        issued, first_issued, dismissal)
    SELECT kind || n, 'huge', 'busy', later, later, later, '', stamp, stamp, dismissal
    FROM (VALUES ('marked', '{{1,0,0}}'::stamp, 'cancelled'), ('doomed', '{{1,0,0}}', NULL),
            ('newer', '{{9000000000000000,0,0}}', NULL)) kinds (kind, stamp, dismissal),
        generate_series(1, {CROWD}) n, (SELECT now() + '2 days') t (later);
    INSERT INTO devices (device_key, member_id, registered, removed)
    SELECT 'old' || n, 'busy', '{{1,0,0}}', '{{2,0,0}}' FROM generate_series(1, {CROWD}) n
"""


@pytest.mark.parametrize("analyzed", [False, True])
async def test_first_steps_of_a_huge_command_read_only_their_share(
    database_url, stepped, monkeypatch, analyzed
):
    await no_autovacuum(stepped)
    await stepped.sql(f"{FILL}; {FILL_MORE}; {'ANALYZE' if analyzed else ''}")
    settings = DatabaseSettings(
        database_url=f"{database_url}?application_name=work", database_timeout_seconds=60
    )
    transactions = count(1)

    def every_third_fails(database):
        if next(transactions) % 3 == 0:
            raise Outage("postgres", "cut off")
        return statements.alone(database)

    monkeypatch.setattr(intake, "alone", every_third_fails)
    async with Database(settings, SCHEMA.name) as database:
        for command in [
            register("busy"),
            withdraw("busy"),
            leave("huge", "busy"),
            join("huge", "m1", topic="renamed"),
            close("huge"),
        ]:
            with pytest.raises(Outage):
                await intake.Intake(database, "results", step_rows=10).commands([record(command)])
    assert await stepped.sql("SELECT count(*) FROM results") == [(3 * 2 * 10,)]
    assert await read_in_full(stepped) == []
