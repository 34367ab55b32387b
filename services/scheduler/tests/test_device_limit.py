"""A member has at most MAX_DEVICES devices."""

import pytest

from aftercommit_common.outbox import Postpone
from aftercommit_scheduler import sender
from aftercommit_scheduler.roster import MAX_DEVICES
from services.scheduler.tests.rig import join, register, remove, schedule, withdraw
from services.scheduler.tests.store import record

NEW_ONES = "SELECT member_id, address FROM devices WHERE address NOT LIKE 'old-%'"


@pytest.fixture
async def take(stepped):
    """For commands after those that give ann all but one of her devices. Gives the refused."""
    await stepped.take(*(register("ann", f"old-{n}") for n in range(MAX_DEVICES - 1)))

    async def take(first_offset, *commands):
        records = [
            record(one, offset=MAX_DEVICES + first_offset + n) for n, one in enumerate(commands)
        ]
        letters = await stepped.intake.commands(records)
        assert all(f"has {MAX_DEVICES} devices" in letter.cause for letter in letters)
        return sorted(records.index(letter.record) for letter in letters)

    return take


async def test_only_new_devices_past_the_limit_are_refused_and_a_replay_says_so_again(
    stepped, take
):
    batch = [register("ann", token) for token in ("fits", "extra", "old-0", "more")]
    assert await take(0, *batch) == [1, 3]
    assert await take(10, remove("ann", "old-1")) == []
    assert await take(0, *batch) == [1, 3]
    assert await stepped.sql(NEW_ONES) == [("ann", "fits")]

    assert await take(20, register("ann", "extra")) == []
    assert await stepped.sql(NEW_ONES) == [("ann", "extra"), ("ann", "fits")]


@pytest.mark.parametrize("removal", [remove("ann", "old-0"), withdraw("ann")])
async def test_removal_in_the_same_batch_makes_room(stepped, take, removal):
    assert await take(0, removal, register("ann", "a"), register("ann", "b")) == []
    assert await stepped.sql(NEW_ONES) == [("ann", "a"), ("ann", "b")]


async def test_earlier_owner_loses_a_device_whose_registration_is_refused(stepped, take):
    await take(0, register("ann", "last"), register("bo", "passed-on"), join("private", "bo"))
    assert await take(10, register("ann", "passed-on")) == [0]
    assert await stepped.sql(NEW_ONES) == [("ann", "last")]
    assert await stepped.sql("SELECT address, wanted FROM subscriptions") == [("passed-on", False)]


async def test_claim_takes_fewer_messages_of_a_member_with_many_devices(stepped, take):
    await take(0, *(schedule(n, member_id="ann") for n in range(30)))

    async def put_off(batch):
        assert {len(row.devices) for row in batch.rows} == {MAX_DEVICES - 1}
        batch.settle_rest(Postpone(3600))

    first = await stepped.work(sender.OUTBOX, put_off)
    assert 0 < first < 30
    assert await stepped.work(sender.OUTBOX, put_off) == 30 - first
