"""A leaver's topic stays held until the unsubscribe is certain."""

from functools import partial

import pytest

from aftercommit_scheduler import sender, subscriptions
from services.scheduler.tests.rig import leave, phone, schedule, seated
from services.scheduler.tests.store import second

LEAVE = leave("g", "bo", issued_at=second(1))


@pytest.fixture
def turn(stepped, client):
    """Runs every waiting subscription change, and then every waiting message."""

    async def turn():
        for table, outbox, handler in [
            ("subscriptions", subscriptions.OUTBOX, reconcile),
            ("messages", sender.OUTBOX, sender.Sender(client, stepped.database, 0)),
        ]:
            await stepped.sql(f"UPDATE {table} SET due_at = now()")
            await stepped.work(outbox, handler)

    reconcile = partial(subscriptions.reconcile, client, stepped.database)
    return turn


def got(fcm):
    return [len(fcm.inbox(phone(member))) for member in ("ann", "bo")]


@pytest.mark.parametrize(
    "refusal", [{"status": 400}, {"status": 403, "code": "SENDER_ID_MISMATCH"}]
)
async def test_refused_unsubscribe_of_a_subscriber_holds_the_group(stepped, fcm, turn, refusal):
    await stepped.take(*seated("g", "ann", "bo"))
    await turn()
    fcm.fail(**refusal, on="unsubscribe")
    await stepped.take(LEAVE, schedule("m", group_id="g"))
    await turn()
    assert got(fcm) == [0, 0]
    fcm.heal()
    await turn()
    assert got(fcm) == [1, 0]


async def test_device_that_fcm_never_subscribed_does_not_hold_the_group(stepped, fcm, turn):
    fcm.fail(403, code="SENDER_ID_MISMATCH", target=phone("bo"))
    await stepped.take(*seated("g", "ann", "bo"))
    await turn()
    await stepped.take(LEAVE, schedule("m", group_id="g"))
    await turn()
    assert got(fcm) == [1, 0]


async def test_project_that_is_not_found_costs_no_device_and_no_unsubscribe(stepped, fcm, turn):
    await stepped.take(*seated("g", "bo"))
    await turn()
    fcm.fail(404, code="UNSPECIFIED_ERROR")
    await stepped.take(*seated("g", "ann"), LEAVE, schedule("m", group_id="g"))
    await turn()
    fcm.heal()
    await turn()
    assert got(fcm) == [1, 0]


async def test_subscribe_that_lands_after_its_unsubscribe_lets_nothing_through(
    stepped, fcm, client, turn
):
    fcm.drop(on="subscribe", target=phone("bo"), times=1)
    await stepped.take(*seated("g", "ann", "bo"))
    await turn()
    await stepped.take(LEAVE)
    await turn()
    [topic] = fcm.topics(phone("ann"))
    await client.subscribe(phone("bo"), topic)  # The request that had got no answer.
    await stepped.take(schedule("m", group_id="g"))
    await stepped.work(sender.OUTBOX, sender.Sender(client, stepped.database, 0))
    assert got(fcm) == [0, 0]
    await stepped.sql("UPDATE subscriptions SET unanswered_at = now() - interval '1 minute'")
    await turn()
    assert got(fcm) == [1, 0]
