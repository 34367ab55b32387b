"""Subscriptions and sends while FCM is slow, failing or gone."""

import re
import time

from devstack.waiting import eventually
from services.scheduler.tests.rig import (
    DONE,
    at,
    cancel,
    join,
    leave,
    names,
    phone,
    register,
    schedule,
    seated,
)


def held(live, waits_for):
    return live.service.metric("aftercommit_messages_held_total", waits_for=waits_for)


async def test_default_topic_says_nothing_of_its_group_and_a_named_one_replaces_it(live):
    group, ann, bo, named = names(4)
    await live.send(*seated(group, ann))
    [topic] = await eventually(lambda: live.fcm.topics(phone(ann)))
    assert re.fullmatch("g-[0-9a-f]{32}", topic)
    await live.send(join(group, bo, topic=named))
    await eventually(lambda: live.fcm.topics(phone(ann)) == [named])


async def test_leaving_one_of_two_groups_that_share_a_topic_keeps_the_subscription(live):
    first, second, ann, topic, message = names(5)
    await live.taken_in(
        register(ann), join(first, ann, topic=topic), join(second, ann, topic=topic)
    )
    await live.send(leave(first, ann), schedule(message, group_id=second))
    assert await live.ending(message) == DONE
    assert live.got(phone(ann)) == [message]


async def test_leave_during_a_slow_subscribe_ends_unsubscribed(live):
    group, ann = names(2)
    live.fcm.hang(accept=True, on="subscribe", target=phone(ann))
    await live.send(*seated(group, ann))
    await eventually(lambda: live.fcm.topics(phone(ann)))
    await live.taken_in(leave(group, ann))
    mine = "SELECT status, wanted FROM subscriptions WHERE address = %s"
    assert live.sql(mine, phone(ann)) == [{"status": "PROCESSING", "wanted": False}]
    live.fcm.heal()
    await eventually(lambda: not live.sql(mine, phone(ann)))
    assert live.fcm.topics(phone(ann)) == []


async def test_subscription_change_that_got_no_answer_is_repeated_later(live):
    group, ann = names(2)
    live.fcm.drop(on="subscribe", target=phone(ann), times=1)
    await live.send(*seated(group, ann))
    waiting = """SELECT 1 FROM subscriptions
        WHERE address = %s AND NOT pending AND status = 'OPEN' AND due_at > now()"""
    await eventually(lambda: live.sql(waiting, phone(ann)))
    assert live.fcm.topics(phone(ann))


async def test_refused_join_holds_no_message_up_and_the_next_registration_tries_it_again(live):
    group, ann, bo, message = names(4)
    live.fcm.fail(400, message="No.", on="subscribe", target=phone(bo))
    await live.send(*seated(group, ann, bo))
    failed = "SELECT 1 FROM subscriptions WHERE address = %s AND status = 'FAILED'"
    confirmed = "SELECT 1 FROM subscriptions WHERE address = %s AND NOT pending"
    await eventually(lambda: live.sql(failed, phone(bo)) and live.sql(confirmed, phone(ann)))
    await live.send(schedule(message, group_id=group))
    assert await live.ending(message) == DONE
    assert live.row(message)["waiting_since"] is None
    live.fcm.heal()
    await live.send(register(bo))
    await eventually(lambda: live.fcm.topics(phone(bo)))


async def test_message_waits_for_a_pending_join(live):
    group, ann, message = names(3)
    before = held(live, "joins")
    live.fcm.throttle(on="subscribe", target=phone(ann))
    await live.send(*seated(group, ann), schedule(message, group_id=group))
    await eventually(lambda: held(live, "joins") > before)
    live.fcm.heal()
    assert await live.ending(message) == DONE
    assert live.got(phone(ann)) == [message]


async def test_wait_for_a_join_ends_but_the_wait_for_a_leave_lasts_until_expiry(live):
    joining, leaving, ann, bo, cy, sent, expired, kept = names(8)
    await live.send(*seated(joining, ann), *seated(leaving, ann, bo))
    await eventually(lambda: len(live.fcm.topics(phone(ann))) == 2 and live.fcm.topics(phone(bo)))
    live.fcm.throttle(retry_after=2, on="subscribe", target=phone(cy))
    live.fcm.throttle(on="unsubscribe", target=phone(bo))
    started = time.monotonic()
    await live.send(
        *seated(joining, cy),
        leave(leaving, bo),
        schedule(sent, group_id=joining),
        schedule(expired, group_id=leaving, expires_at=at(10)),
        schedule(kept, group_id=leaving),
    )
    assert await live.ending(sent) == DONE
    assert time.monotonic() - started >= live.env["JOIN_WAIT_SECONDS"]
    assert await live.ending(expired) == ("EXPIRED", "leave_pending")
    live.fcm.heal()
    assert await live.ending(kept) == DONE
    assert (live.got(phone(ann)), live.got(phone(bo))) == ([sent, kept], [])


async def test_dead_token_is_retired_and_the_members_other_device_is_served(live):
    group, ann, dead, first, second = names(5)
    await live.send(*seated(group, ann), register(ann, dead))
    await eventually(lambda: live.fcm.topics(dead))
    live.fcm.unregister(dead)
    await live.send(schedule(first, member_id=ann))
    assert await live.ending(first) == DONE
    holders = "SELECT address FROM devices UNION SELECT address FROM subscriptions"
    await eventually(lambda: {"address": dead} not in live.sql(holders))
    sends = live.fcm.requests()["send"]
    await live.send(schedule(second, member_id=ann))
    assert await live.ending(second) == DONE
    assert live.fcm.requests()["send"] == sends + 1
    assert live.got(phone(ann)) == [first, second]


async def test_retry_skips_the_devices_that_were_reached(live):
    ann, tablet, message = names(3)
    live.fcm.throttle(retry_after=0, on="send", target=tablet, times=3)
    await live.send(register(ann), register(ann, tablet), schedule(message, member_id=ann))
    assert await live.ending(message) == DONE
    assert live.got(phone(ann)) == live.got(tablet) == [message]
    assert live.row(message)["retry_count"] == 3


async def test_message_fails_once_its_retries_are_spent(live):
    ann, message = names(2)
    live.fcm.throttle(retry_after=0, on="send", target=phone(ann))
    await live.send(register(ann), schedule(message, member_id=ann))
    status, reason = await live.ending(message)
    assert (status, live.row(message)["retry_count"]) == ("FAILED", 10)
    assert "429" in reason


async def test_cancel_between_retries_stops_the_message(live):
    ann, bo, tablet, unsent, half_sent = names(5)
    for device in phone(ann), tablet:
        live.fcm.throttle(retry_after=600, on="send", target=device)
    await live.send(
        *(register(ann), register(bo), register(bo, tablet)),
        schedule(unsent, member_id=ann),
        schedule(half_sent, member_id=bo),
    )
    await eventually(lambda: all(live.row(m).get("retry_count") for m in (unsent, half_sent)))
    live.fcm.heal()
    await live.send(cancel(unsent), cancel(half_sent))
    assert await live.ending(unsent) == ("DISMISSED", "cancelled")
    assert await live.ending(half_sent) == ("DONE", "some_devices_missed")
    assert live.got(phone(ann)) == live.got(tablet) == []


async def test_cancel_or_reschedule_in_mid_send_is_too_late(live):
    ann, cancelled, moved = names(3)
    live.fcm.hang(accept=True, on="send", target=phone(ann))
    await live.send(
        register(ann), schedule(cancelled, member_id=ann), schedule(moved, member_id=ann)
    )
    await eventually(lambda: len(live.got(phone(ann))) == 2)
    await live.taken_in(cancel(cancelled), schedule(moved, member_id=ann, send_at=at(3600)))
    live.fcm.heal()
    assert await live.ending(cancelled) == await live.ending(moved) == DONE


async def test_cancel_after_an_attempt_of_unknown_outcome_is_not_called_dismissed(live):
    ann, message = names(2)
    live.fcm.drop(accept=True, on="send", target=phone(ann))
    await live.send(register(ann), schedule(message, member_id=ann))
    await eventually(lambda: live.row(message).get("outcome_unknown"))
    await live.send(cancel(message))
    assert await live.ending(message) == ("FAILED", "outcome_unknown")


async def test_outage_longer_than_the_retry_schedule_fails_no_unexpired_message(live):
    group, ann, direct, to_group, short = names(5)
    live.fcm.fail(503)
    await live.send(
        *seated(group, ann),
        schedule(direct, member_id=ann),
        schedule(to_group, group_id=group),
        # All ten retries would take a second.
        schedule(short, member_id=ann, expires_at=at(4)),
    )
    assert await live.ending(short) == ("EXPIRED", "too_late")
    live.fcm.heal()
    assert await live.ending(direct) == await live.ending(to_group) == DONE
    assert live.row(direct)["retry_count"] == live.row(to_group)["retry_count"] == 0
    assert direct in live.got(phone(ann))
