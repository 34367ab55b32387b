"""What becomes of a message, seen from Kafka and from the devices."""

import json
import time
from datetime import datetime

from devstack.waiting import eventually
from services.scheduler.tests.rig import (
    DONE,
    at,
    cancel,
    close,
    join,
    leave,
    names,
    phone,
    register,
    remove,
    schedule,
    seated,
    withdraw,
)

LATER = 3600


async def test_meeting_goes_on_without_the_member_who_withdrew(live):
    group, ann, bo, cy, eta = names(5)
    await live.taken_in(*seated(group, ann, bo, cy))
    due = at(3)
    reminders = [
        schedule(f"go-{member}", group_id=group, about_member_id=member, send_at=due)
        for member in (ann, bo, cy)
    ]
    await live.send(*reminders, schedule(eta, group_id=group, send_at=due), withdraw(bo))

    assert await live.ending(f"go-{bo}") == ("DISMISSED", "member_withdrawn")
    kept = {f"go-{ann}", f"go-{cy}", eta}
    assert [await live.ending(message) for message in kept] == [DONE] * 3
    assert sorted(live.got(phone(ann))) == sorted(live.got(phone(cy))) == sorted(kept)
    assert live.got(phone(bo)) == []
    sent = [s["at"] for s in live.fcm.sends() if s["message"]["data"]["aftercommit_id"] in kept]
    assert min(sent) >= datetime.fromisoformat(due).timestamp()
    assert live.service.metric("aftercommit_push_lateness_seconds_count") >= 3
    assert live.service.metric("aftercommit_messages_finished_total", status="DISMISSED") >= 1


async def test_leave_dismisses_only_that_groups_messages_about_the_leaver(live):
    group, other, ann, bo, about, elsewhere, plain = names(7)
    await live.send(
        *seated(group, ann, bo),
        join(other, bo),
        schedule(about, group_id=group, about_member_id=bo, send_at=at(LATER)),
        schedule(elsewhere, group_id=other, about_member_id=bo, send_at=at(2)),
        schedule(plain, group_id=group, send_at=at(2)),
        leave(group, bo),
    )
    assert await live.ending(about) == ("DISMISSED", "member_left")
    assert [await live.ending(elsewhere), await live.ending(plain)] == [DONE, DONE]
    assert (live.got(phone(ann)), live.got(phone(bo))) == ([plain], [elsewhere])


async def test_close_dismisses_everything_and_unsubscribes_everyone(live):
    group, ann, bo, message = names(4)
    await live.send(*seated(group, ann, bo), schedule(message, group_id=group, send_at=at(LATER)))
    await eventually(lambda: live.fcm.topics(phone(ann)) and live.fcm.topics(phone(bo)))
    await live.send(close(group))
    assert await live.ending(message) == ("DISMISSED", "group_closed")
    await eventually(lambda: live.fcm.topics(phone(ann)) == live.fcm.topics(phone(bo)) == [])


async def test_message_to_an_empty_or_unknown_group_is_dismissed(live):
    group, unknown, ann, first, second = names(5)
    await live.send(
        *seated(group, ann),
        schedule(first, group_id=group, send_at=at(1)),
        schedule(second, group_id=unknown),
        leave(group, ann),
    )
    assert await live.ending(first) == await live.ending(second) == ("DISMISSED", "group_empty")


async def test_reschedule_moves_the_message_and_an_older_version_does_not(live):
    ann, sooner, later = names(3)
    await live.taken_in(
        register(ann),
        schedule(sooner, member_id=ann, send_at=at(LATER), data={"v": 1}, issued_at=at(-30)),
        schedule(later, member_id=ann, send_at=at(LATER), issued_at=at(-10)),
    )
    await live.send(
        schedule(later, member_id=ann, send_at=at(), issued_at=at(-20)),
        schedule(sooner, member_id=ann, send_at=at(1), data={"v": 2}, issued_at=at(-20)),
    )
    assert await live.ending(sooner) == DONE
    assert [push["data"]["v"] for push in live.fcm.inbox(phone(ann))] == ["2"]
    assert live.row(later)["status"] == "OPEN"


async def test_rejoin_revives_no_dismissed_message_but_allows_new_ones(live):
    group, ann, old, new = names(4)
    await live.taken_in(
        register(ann),
        join(group, ann, issued_at=at(-10)),
        leave(group, ann, issued_at=at(-20)),
    )
    await live.send(
        schedule(old, group_id=group, about_member_id=ann, issued_at=at(-30)),
        schedule(old, group_id=group, about_member_id=ann),
        schedule(new, group_id=group, about_member_id=ann),
    )
    assert await live.ending(old) == ("DISMISSED", "member_left")
    assert await live.ending(new) == DONE
    assert live.got(phone(ann)) == [new]


async def test_message_about_a_member_who_is_gone_when_it_is_due_is_dismissed(live):
    group, ann, left, gone, back, stranger = names(6)
    await live.taken_in(
        *seated(group, ann, left),
        leave(group, left),
        withdraw(gone),
        withdraw(back),
        register(back),
    )
    about = [left, gone, back, stranger]
    await live.send(*(schedule(m, group_id=group, about_member_id=m) for m in about))
    assert [await live.ending(message) for message in about] == [
        ("DISMISSED", "member_left"),
        ("DISMISSED", "member_withdrawn"),
        DONE,
        DONE,
    ]


async def test_new_phone_follows_the_members_groups(live):
    group, ann, new_phone, message = names(4)
    await live.send(*seated(group, ann))
    await eventually(lambda: live.fcm.topics(phone(ann)))
    await live.send(register(ann, new_phone), remove(ann), schedule(message, group_id=group))
    assert await live.ending(message) == DONE
    assert (live.got(phone(ann)), live.got(new_phone)) == ([], [message])


async def test_phone_that_changes_hands_gets_only_its_new_owners_messages(live):
    old_group, new_group, ann, bo, cy, device, to_old, to_new, to_ann = names(9)
    await live.send(register(ann, device), join(old_group, ann), *seated(old_group, cy))
    await eventually(lambda: live.fcm.topics(device))
    await live.send(
        register(bo, device),
        remove(ann, device),
        join(new_group, bo),
        schedule(to_old, group_id=old_group),
        schedule(to_new, group_id=new_group),
        schedule(to_ann, member_id=ann),
    )
    assert [await live.ending(to_old), await live.ending(to_new)] == [DONE, DONE]
    assert await live.ending(to_ann) == ("DISMISSED", "no_devices")
    assert live.got(device) == [to_new]


async def test_cancel_that_overtakes_its_schedule_still_kills_it(live):
    ann, message = names(2)
    await live.taken_in(register(ann), cancel(message, issued_at=at(-60)), partition=1)
    await live.send(schedule(message, member_id=ann))
    assert await live.ending(message) == ("DISMISSED", "cancelled")
    assert live.got(phone(ann)) == []


async def test_finished_id_is_answered_again_and_not_sent_again(live):
    ann, message = names(2)
    await live.send(register(ann), schedule(message, member_id=ann))
    await live.ending(message)
    for count, command in enumerate([schedule(message, member_id=ann), cancel(message)], 2):
        await live.send(command)

        async def answered(count=count):
            return len(await live.results(message)) == count

        await eventually(answered)
    assert await live.ending(message) == DONE
    assert live.got(phone(ann)) == [message]


async def test_expiry_bounds_lateness_and_becomes_the_time_to_live(live):
    ann, stale, short, fresh = names(4)
    await live.send(
        register(ann),
        schedule(stale, member_id=ann, send_at=at(-3601)),
        schedule(short, member_id=ann, send_at=at(-20), expires_at=at(-10)),
        schedule(fresh, member_id=ann, expires_at=at(600)),
    )
    assert await live.ending(stale) == await live.ending(short) == ("EXPIRED", "too_late")
    assert await live.ending(fresh) == DONE
    [push] = live.fcm.inbox(phone(ann))
    assert 500 < int(push["android"]["ttl"].removesuffix("s")) <= 600


async def test_integer_ids_installation_ids_and_plain_topics(live):
    fid, topic, news = names(3)
    number = time.time_ns()
    await live.send(
        {"type": "device.register", "member_id": number, "fid": fid, "added_later": 1},
        join(number, str(number), topic=f"/topics/{topic}"),
        schedule(number, member_id=str(number), data={"n": 1, "ok": True}),
        schedule(news, topic=topic),
    )
    assert [await live.ending(str(number)), await live.ending(news)] == [DONE, DONE]
    assert sorted(live.got(fid)) == [str(number), news]
    [direct] = [push for push in live.fcm.inbox(fid) if "fid" in push]
    assert direct["data"] == {"n": "1", "ok": "true", "aftercommit_id": str(number)}


async def test_withdrawal_event_stops_pushes_and_its_replay_spares_who_came_back(live):
    group, ann, before, after = names(4)
    await live.taken_in(*seated(group, ann), schedule(before, member_id=ann, send_at=at(LATER)))
    await eventually(lambda: live.fcm.topics(phone(ann)))
    event = {"type": "member.withdrawn", "member_id": ann, "issued_at": at()}
    room = {"type": "room.left", "member_id": ann, "room_no": 7}
    await live.send(room, event, topic="MEMBER_EVENTS_TOPIC")
    assert await live.ending(before) == ("DISMISSED", "member_withdrawn")
    holders = "SELECT address FROM devices UNION SELECT address FROM subscriptions"
    await eventually(lambda: {"address": phone(ann)} not in live.sql(holders))
    assert live.fcm.topics(phone(ann)) == []

    await live.taken_in(*seated(group, ann))
    await live.send(event, topic="MEMBER_EVENTS_TOPIC")
    await live.send(schedule(after, group_id=group, about_member_id=ann))
    assert await live.ending(after) == DONE
    assert live.got(phone(ann)) == [after]


async def test_bad_message_is_refused_when_scheduled_and_its_neighbours_go_through(live):
    ann, naive, large, good = names(4)
    await live.taken_in(register(ann), schedule(good, member_id=ann, send_at=at(LATER)))
    bad = [
        schedule(naive, member_id=ann, send_at="2030-01-01T09:00:00"),
        schedule(large, member_id=ann, send_at=at(LATER), data={"text": "x" * 5000}),
        schedule(good, member_id=ann, data={"from": "me"}),
        b"\xff not json",
    ]
    await live.send(*bad, schedule(good, member_id=ann))

    for message, cause in (naive, "no UTC offset"), (large, "4096"):
        status, reason = await live.ending(message)
        assert status == "FAILED"
        assert cause in reason
    assert await live.ending(good) == DONE
    letters = await live.records("DEAD_LETTER_TOPIC")
    assert [letter.value for letter in letters] == [
        *(json.dumps(b).encode() for b in bad[:3]),
        bad[3],
    ]


async def test_operator_shows_lists_cancels_and_replays(live):
    ann, waiting, failing = names(3)
    live.fcm.fail(400, code="INVALID_ARGUMENT", message="Bad push.", on="send", target=phone(ann))
    await live.send(
        register(ann),
        schedule(waiting, member_id=ann, send_at=at(LATER), data={"k": "v"}),
        schedule(failing, member_id=ann),
    )
    assert (await live.ending(failing))[0] == "FAILED"
    live.fcm.heal()

    def printed(*words):
        return [json.loads(line) for line in live.cli(*words).stdout.splitlines()]

    [shown] = printed("messages", "show", waiting)
    assert (shown["status"], shown["push"]["data"]["k"]) == ("PENDING", "v")
    listed = printed("messages", "list", "--member", ann, "--status", "pending")
    assert [row["message_id"] for row in listed] == [waiting]
    assert printed("messages", "cancel", waiting)[0]["status"] == "DISMISSED"
    assert await live.ending(waiting) == ("DISMISSED", "cancelled")

    [row] = [row for row in printed("failed", "list") if row.get("message_id") == failing]
    live.cli("failed", "replay", row["id"])
    await eventually(lambda: live.got(phone(ann)) == [failing])


async def test_check_names_the_dependency_that_is_wrong(live):
    assert live.cli("check").stdout.count("ok ") == 3
    checked = live.cli("check", check=False, DATABASE_URL=live.box.database())
    assert checked.returncode == 1
    assert "aftercommit-scheduler migrate" in checked.stdout
