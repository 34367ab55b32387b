"""A member keeps the MAX_DEVICES devices that were registered last."""

import pytest
from prometheus_client import REGISTRY

from aftercommit_common.outbox import Postpone
from aftercommit_scheduler import sender
from aftercommit_scheduler.roster import MAX_DEVICES
from services.scheduler.tests.rig import join, register, remove, schedule, withdraw
from services.scheduler.tests.store import record, second

OLD = {f"old-{n}" for n in range(MAX_DEVICES)}
DEVICES = "SELECT address FROM devices WHERE live AND member_id = 'ann'"
SUBSCRIBED = "SELECT address FROM subscriptions WHERE wanted"


@pytest.fixture
async def take(stepped):
    """For commands after those that take ann to the limit."""
    await stepped.take(*(register("ann", f"old-{n}") for n in range(MAX_DEVICES)))

    async def take(first_offset, *commands):
        records = [
            record(one, offset=MAX_DEVICES + first_offset + n) for n, one in enumerate(commands)
        ]
        assert await stepped.intake.commands(records) == []

    return take


async def addresses(stepped, query):
    return {address for (address,) in await stepped.sql(query)}


def displaced():
    return REGISTRY.get_sample_value("aftercommit_devices_displaced_total")


async def test_new_device_takes_the_place_of_the_one_registered_longest_ago(stepped, take):
    before = displaced()
    await take(0, join("g", "ann"))
    for _ in range(2):
        await take(10, *(register("ann", token) for token in ("new", "old-0", "newest")))
        kept = (OLD - {"old-1", "old-2"}) | {"new", "newest"}
        assert await addresses(stepped, DEVICES) == kept
        assert await addresses(stepped, SUBSCRIBED) == kept
    assert displaced() == before + 2


async def test_only_a_later_registration_brings_a_displaced_device_back(stepped, take):
    await take(0, register("ann", "new"))
    await take(10, remove("ann", "new"))
    await stepped.take(register("ann", "old-0"))
    assert await addresses(stepped, DEVICES) == OLD - {"old-0"}
    await take(20, register("ann", "old-0"))
    assert await addresses(stepped, DEVICES) == OLD


async def test_registration_that_arrives_late_displaces_no_newer_one(stepped, take):
    await take(0, register("ann", "oldest", issued_at=second(-1)))
    assert await addresses(stepped, DEVICES) == OLD


@pytest.mark.parametrize(
    ("removal", "kept"), [(remove("ann", "old-5"), OLD - {"old-5"}), (withdraw("ann"), set())]
)
async def test_removal_in_the_same_batch_makes_room(stepped, take, removal, kept):
    await take(0, removal, register("ann", "new"))
    assert await addresses(stepped, DEVICES) == kept | {"new"}


async def test_claim_takes_fewer_messages_of_a_member_with_many_devices(stepped, take):
    await take(0, *(schedule(n, member_id="ann") for n in range(30)))

    async def put_off(batch):
        assert {len(row.devices) for row in batch.rows} == {MAX_DEVICES}
        batch.settle_rest(Postpone(3600))

    first = await stepped.work(sender.OUTBOX, put_off)
    assert 0 < first < 30
    assert await stepped.work(sender.OUTBOX, put_off) == 30 - first
