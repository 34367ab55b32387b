"""One message's trouble stays its own, and ends when it expires."""

from dataclasses import replace
from datetime import timedelta

import pytest

from aftercommit_common.outbox import Pause
from aftercommit_scheduler import sender
from aftercommit_scheduler.fcm import Client, FcmSettings
from services.scheduler.tests.rig import at, phone, register, schedule


async def test_device_that_is_unavailable_pauses_nobody_and_spends_no_retry(stepped, fcm, client):
    send, outcomes = sender.Sender(client, stepped.database, 0), []

    async def watch(_, settled):
        outcomes.extend(type(one.outcome) for one in settled)

    fcm.fail(503, target=phone("ann"), retry_after=600)
    await stepped.take(register("ann"), schedule("m", member_id="ann"))
    await stepped.work(replace(sender.OUTBOX, on_settle=watch), send)
    assert Pause not in outcomes
    assert await stepped.sql("""
        SELECT status, retry_count, last_error LIKE '%503%', due_at > now() + '5 minutes'
        FROM messages""") == [("OPEN", 0, True, True)]


@pytest.mark.parametrize("status", [429, 503])
async def test_wait_that_fcm_asks_for_ends_at_expiry(stepped, fcm, client, status):
    fcm.fail(status, message="Device is busy.", target=phone("ann"), retry_after=3600)
    await stepped.take(register("ann"), schedule("m", member_id="ann", expires_at=at(600)))
    await stepped.work(sender.OUTBOX, sender.Sender(client, stepped.database, 0))
    assert await stepped.sql("SELECT due_at < expires_at + '1 minute' FROM messages") == [(True,)]


async def test_push_that_expires_in_the_queue_for_a_connection_is_not_sent(stepped, fcm):
    settings = FcmSettings(fcm_credentials=fcm.credentials, fcm_endpoint=fcm.url, fcm_connections=1)
    await stepped.take(register("ann"), *(schedule(n, member_id="ann") for n in range(2)))
    async with Client(settings) as client:
        send = sender.Sender(client, stepped.database, 0)

        async def about_to_expire(batch):
            for message in batch.rows:
                message.expires_at = message.now + timedelta(seconds=1)
            await send(batch)

        fcm.hang(accept=True, seconds=1.1, on="send")
        await stepped.work(sender.OUTBOX, about_to_expire)
    assert fcm.count() <= 1
