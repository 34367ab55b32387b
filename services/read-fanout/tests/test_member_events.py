"""Withdrawals and room leaves, on every gateway and under replay."""

import time
from datetime import UTC, datetime

import pytest
from redis import Redis

from devstack.waiting import eventually

from .harness import BOB, change, new_member, new_room, token


def rfc3339(at):
    return datetime.fromtimestamp(at, UTC).isoformat()


async def test_a_withdrawal_closes_sockets_everywhere_and_refuses_earlier_tokens(
    pair, watch, connect_to
):
    member, room, at = new_member(), new_room(), int(time.time()) - 60
    theirs = [await watch(replica, room, member=member, iat=at) for replica in (pair.a, pair.b)]
    other = await watch(pair.b, room)
    await pair.member_event("member.withdrawn", member, issued_at=rfc3339(at + 0.5))
    assert [await client.close_code() for client in theirs] == [4403, 4403]
    await pair.settle(other, room)

    later = pair.start("gateway").ready()
    for replica in (pair.a, later):
        for iat in (at - 1, at, None):
            client = await connect_to(replica)
            await client.send("AUTH", token=token([room], member, iat=iat))
            assert await client.close_code() == 4403
    returned = await watch(later, room, member=member, iat=at + 1)
    extra = new_room()
    assert await returned.subscribe(extra, token=token([extra], member, iat=at)) == "FORBIDDEN"
    later.kill()


@pytest.mark.parametrize("named", [False, True], ids=["member_id", "public_uuid"])
async def test_a_withdrawn_readers_markers_go_and_no_replay_brings_them_back(
    pair, watch, redis_url, named
):
    reader, rooms = new_member(), [new_room(), new_room()]
    client = await watch(pair.b, *rooms)
    reads = [change(room, 5, who, at=time.time() - 9) for room in rooms for who in (reader, BOB)]
    await pair.produce(*reads)
    await client.until(lambda: len(client.reads) == 4)
    if named:
        await pair.member_event("member.withdrawn", 42, public_uuid=reader.upper())
    else:
        await pair.member_event("member.withdrawn", reader)

    async def gone():
        return [await client.subscribe(room) for room in rooms] == [{BOB: 5}] * 2

    await eventually(gone)
    await pair.produce(*reads, change(rooms[0], 6, reader, at=time.time() - 8))
    await pair.settle(client, rooms[1])
    assert len(client.reads) == 4
    assert (await watch(pair.a, rooms[0])).markers == {rooms[0]: {BOB: 5}}
    with Redis.from_url(redis_url) as redis:
        assert not any(redis.hexists(f"{pair.prefix}:{{0.0}}:room:{r}", reader) for r in rooms)


async def test_old_member_events_do_not_harm_a_member_who_came_back(pair, watch):
    member, room, at = new_member(), new_room(), time.time() - 60
    client, witness = await watch(pair.b, room, member=member), new_member()
    await pair.produce(change(room, 3, member), change(room, 1, witness))
    await client.until(lambda: len(client.reads) == 2)
    for _ in range(2):
        await pair.member_event("member.withdrawn", member, issued_at=rfc3339(at))
        await pair.member_event("room.left", member, room_no=room, issued_at=rfc3339(at))
    await pair.member_event("member.withdrawn", witness)

    async def only_the_witness_is_gone():
        return await client.subscribe(room) == {member: 3}

    await eventually(only_the_witness_is_gone)
    assert client.errors == []


async def test_leaving_a_room_ends_that_subscription_on_every_gateway(pair, watch):
    member, left, kept, at = new_member(), new_room(), new_room(), int(time.time()) - 60
    clients = [await watch(r, left, kept, member=member, iat=at) for r in (pair.a, pair.b)]
    await pair.member_event("room.left", member, room_no=left, issued_at=rfc3339(at))
    for client in clients:
        await client.until(lambda client=client: client.errors == [("FORBIDDEN", left)])
    await pair.produce(change(left, 1, BOB))
    for client in clients:
        await pair.settle(client, kept)
        assert all(room == kept for room, _, _ in client.reads)
        assert await client.subscribe(left) == "FORBIDDEN"
        assert await client.subscribe(left, token=token([left], member)) == {BOB: 1}


async def test_a_malformed_member_event_is_dead_lettered(pair, consumed):
    member = new_member()
    await pair.member_event("room.left", member, room_no=-1)

    async def dead_lettered():
        return any(member.encode() in d.value for d in await consumed(pair.dead_letters))

    await eventually(dead_lettered)
