"""What is remembered, and for how long."""

from datetime import timedelta

from aftercommit_scheduler.memory import purge
from devstack.waiting import eventually
from services.scheduler.tests.rig import (
    at,
    cancel,
    close,
    join,
    leave,
    register,
    remove,
    schedule,
    withdraw,
)

DAY_MS = 86_400_000


async def test_purge_forgets_only_what_is_old_and_over(stepped):
    await stepped.take(
        *(register("ann", "kept"), register("ann", "old"), remove("ann", "old")),
        *(join("open", "ann"), join("open", "bo"), leave("open", "bo")),
        *(join("over", "ann"), close("over"), withdraw("cy")),
        schedule("pending", member_id="ann", send_at=at(3600)),
        *(schedule("finished", member_id="ann"), cancel("finished")),
    )
    everything = """
        SELECT 'message ' || message_id FROM messages
        UNION ALL SELECT 'cancel ' || message_id FROM cancels
        UNION ALL SELECT 'device ' || coalesce(address, '') FROM devices
        UNION ALL SELECT member_id || ' in ' || group_id FROM memberships
        UNION ALL SELECT 'group ' || group_id FROM groups
        UNION ALL SELECT 'withdrawal ' || member_id FROM withdrawals"""
    before = await stepped.sql(everything)
    await purge(stepped.database, timedelta(hours=1))
    assert await stepped.sql(everything) == before

    await purge(stepped.database, timedelta(0))
    assert [name for (name,) in await stepped.sql(everything)] == [
        "ann in open",
        "bo in open",
        "device kept",
        "group open",
        "message pending",
        "withdrawal cy",
    ]


async def test_purge_goes_on_past_steps_in_which_every_row_is_still_needed(stepped):
    for number in range(5):
        await stepped.take(join(f"open-{number}", "ann"), leave(f"open-{number}", "bo"))
    await stepped.take(*(leave(f"over-{number}", "bo") for number in range(5)))
    await purge(stepped.database, timedelta(0), step_rows=2)
    kept = [(f"open-{number}",) for number in range(5)]
    assert await stepped.sql("SELECT group_id FROM groups") == kept
    assert await stepped.sql("SELECT group_id FROM memberships WHERE NOT active") == kept


async def test_id_that_is_scheduled_again_is_remembered_from_then_on(stepped):
    messages = [schedule(name, member_id="ann") for name in ("once", "twice")]
    await stepped.take(*messages, withdraw("ann"))
    await stepped.sql("UPDATE messages SET done_at = now() - interval '2 hours'")
    await stepped.take(messages[1])
    await purge(stepped.database, timedelta(hours=1))
    assert await stepped.sql("SELECT message_id FROM messages") == [("twice",)]


async def test_service_remembers_past_the_topics_retention_whatever_its_setting(rig):
    topic = rig.box.topic(retention_ms=90 * DAY_MS, segment_ms=DAY_MS)
    rig.sql("""INSERT INTO cancels VALUES
        ('replayable', now() - interval '91 days'), ('past', now() - interval '93 days')""")
    rig.spawn(COMMANDS_TOPIC=topic, REMEMBER_DAYS=30)
    kept = [{"message_id": "replayable"}]
    await eventually(lambda: rig.sql("SELECT message_id FROM cancels") == kept)
