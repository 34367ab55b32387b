"""Restarts, crashes, outages and several replicas."""

import signal
from collections import Counter

from devstack.ports import free_port
from devstack.waiting import eventually
from services.scheduler.tests.rig import (
    DONE,
    at,
    cancel,
    join,
    names,
    phone,
    register,
    schedule,
    seated,
)


def make_overdue(rig):
    rig.sql("UPDATE messages SET send_at = now(), due_at = now()")


async def test_restart_keeps_messages_and_commands_still_in_kafka_beat_overdue_ones(rig):
    service = rig.spawn().ready()
    ann, bo, kept, cancelled, moved, withdrawn = names(6)
    due = at(1800)
    await rig.taken_in(
        register(ann),
        register(bo),
        *(schedule(m, member_id=ann, send_at=due) for m in (kept, cancelled, moved)),
        schedule(withdrawn, member_id=bo, send_at=due),
    )
    service.kill()  # Its partitions stay taken for a session, while the sender starts at once.
    assert rig.fcm.count() == 0
    make_overdue(rig)
    await rig.send(cancel(cancelled), partition=1)
    await rig.send(schedule(moved, member_id=ann, send_at=at(3600)), partition=2)
    await rig.send({"type": "member.withdrawn", "member_id": bo}, topic="MEMBER_EVENTS_TOPIC")
    service.start()

    assert await rig.ending(kept) == DONE
    assert await rig.ending(cancelled) == ("DISMISSED", "cancelled")
    assert await rig.ending(withdrawn) == ("DISMISSED", "member_withdrawn")
    assert (rig.got(phone(ann)), rig.got(phone(bo))) == ([kept], [])
    assert service.terminate() == 0


async def test_messages_wait_for_a_partition_that_another_replica_holds(rig):
    replicas = [rig.spawn(KAFKA_SESSION_SECONDS=10) for _ in range(2)]
    await eventually(
        lambda: all(r.ready().metric("aftercommit_kafka_rebalances_total") for r in replicas)
    )
    await rig.taken_in()
    replicas[0].send_signal(signal.SIGSTOP)
    # Whichever partitions are frozen, some message arrives ahead of its group's join.
    cases = [(first, second, *names(3)) for first in range(3) for second in range(3)]
    for first, _, group, member, _ in cases:
        await rig.send(*seated(group, member), partition=first)
    for _, second, group, _, message in cases:
        await rig.send(schedule(message, group_id=group), partition=second)

    for *_, member, message in cases:
        assert await rig.ending(message) == DONE
        assert rig.got(phone(member)) == [message]


async def test_wait_for_intake_is_bounded_and_the_result_follows_when_kafka_is_back(rig):
    ann, message = names(2)
    service = rig.spawn().ready()
    await rig.taken_in(register(ann), schedule(message, member_id=ann, send_at=at(3600)))
    service.terminate()
    make_overdue(rig)

    cut_off = rig.spawn(KAFKA_BOOTSTRAP=f"127.0.0.1:{free_port()}", INTAKE_WAIT_SECONDS=1)
    await eventually(lambda: rig.row(message)["status"] == "DONE")
    assert cut_off.metric("aftercommit_intake_waits_abandoned_total") >= 1
    cut_off.terminate()
    service.start()
    assert await rig.ending(message) == DONE
    assert rig.got(phone(ann)) == [message]


async def test_three_replicas_subscribe_everyone_and_send_each_message_once(rig):
    replicas = [rig.spawn() for _ in range(3)]
    for replica in replicas:
        replica.ready()
    [group], members = names(1), names(60)
    await rig.send(*(register(member) for member in members), partition=0)
    await rig.send(*(join(group, member) for member in members), partition=1)
    due = at(3)
    messages = [schedule(f"{m}-{n}", member_id=m, send_at=due) for m in members for n in range(30)]
    for partition in range(3):
        await rig.send(*messages, schedule(group, group_id=group), partition=partition)
    replicas[0].terminate()

    async def all_answered():
        return len({result["message_id"] for result in await rig.results()}) == len(messages) + 1

    await eventually(all_answered)
    assert {result["status"] for result in await rig.results()} == {"DONE"}
    sent = Counter(send["message"]["data"]["aftercommit_id"] for send in rig.fcm.sends())
    assert (len(sent), set(sent.values())) == (len(messages) + 1, {1})
    assert all(group in rig.got(phone(member)) for member in members)


async def test_claim_of_a_frozen_replica_reopens_and_the_replica_then_changes_nothing(rig):
    ann, resent, cancelled = names(3)
    frozen = rig.spawn(OUTBOX_LEASE_SECONDS=5).ready()
    rig.fcm.hang(accept=True, on="send", target=phone(ann))
    due = at(1)
    await rig.send(
        register(ann), *(schedule(m, member_id=ann, send_at=due) for m in (resent, cancelled))
    )
    await eventually(lambda: rig.fcm.count() == 2)
    frozen.send_signal(signal.SIGSTOP)
    rig.fcm.heal()
    await rig.send(cancel(cancelled))
    rig.spawn()

    assert await rig.ending(resent) == DONE
    assert await rig.ending(cancelled) == ("FAILED", "outcome_unknown")
    rows = [rig.row(resent), rig.row(cancelled)]
    assert [row["retry_count"] for row in rows] == [0, 0]
    assert sorted(rig.got(phone(ann))) == sorted([resent, resent, cancelled])

    frozen.send_signal(signal.SIGCONT)
    await eventually(
        lambda: frozen.metric("aftercommit_outbox_fenced_total", outbox="messages") == 2
    )
    assert [rig.row(resent), rig.row(cancelled)] == rows


async def test_database_outage_pauses_and_loses_nothing(rig):
    proxy = rig.box.proxy(rig.database_url)
    service = rig.spawn(DATABASE_URL=proxy.url).ready()
    ann, message = names(2)
    proxy.cut()
    await rig.send(register(ann), schedule(message, member_id=ann))
    await eventually(lambda: service.metric("aftercommit_kafka_pauses_total"))
    proxy.restore()
    assert await rig.ending(message) == DONE
    assert await rig.records("DEAD_LETTER_TOPIC") == []


async def test_trace_runs_from_the_command_to_the_result(rig):
    rig.spawn(OTLP_ENDPOINT=rig.fcm.url)  # Any server of ours will do: spans are not read back.
    ann, message = names(2)
    trace = "4bf92f3577b34da6a3ce929d0e0e4736"
    await rig.send(
        register(ann),
        schedule(message, member_id=ann),
        headers={"traceparent": f"00-{trace}-00f067aa0ba902b7-01"},
    )
    await rig.ending(message)
    [record] = await rig.records("RESULTS_TOPIC")
    assert record.key == message.encode()
    assert dict(record.headers)["traceparent"].startswith(f"00-{trace}-".encode())
