"""From a record in Kafka to frames on sockets."""

import asyncio
import socket
from itertools import groupby

import pytest
from redis import Redis

from devstack.waiting import eventually

from .harness import (
    ANN,
    BOB,
    SAMPLE_MARKERS,
    SAMPLES,
    Deployment,
    change,
    metric_reaches,
    new_member,
    new_room,
    sample_records,
    token,
)


async def test_clients_on_both_replicas_get_the_same_frame(pair, watch):
    room = new_room()
    clients = [await watch(pair.a, room), await watch(pair.b, room)]
    await pair.produce(change(room, 104))
    for client in clients:
        frame = await client.receive()
        assert frame == {"type": "READ", "room_no": room, "message_no": 104, "public_uuid": ANN}
    await metric_reaches(pair.b, "aftercommit_commit_to_socket_seconds_count", 1)
    assert pair.b.metric("aftercommit_gateway_sockets") >= 1


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
async def test_sample_ends_in_its_markers(pair, watch, consumed, redis_url, path):
    rooms = range(21, 26)
    with Redis.from_url(redis_url) as redis:
        redis.delete(*(f"{pair.prefix}:{{0.0}}:room:{room}" for room in rooms))
    await eventually(lambda: pair.b.metric("aftercommit_gateway_rooms") == 0)
    dead_before = len(await consumed(pair.dead_letters))
    client = await watch(pair.b, *rooms)
    assert not any(client.markers.values())
    for headers, records in groupby(sample_records(path), lambda record: record[1]):
        await pair.produce(*(value for value, _ in records), headers=headers)
    await pair.settle(client, 25)
    assert client.markers == {room: SAMPLE_MARKERS.get(room, {}) for room in rooms}
    assert len(await consumed(pair.dead_letters)) == dead_before


async def test_an_update_of_many_rows_gives_few_reads_and_its_replay_none(pair, watch):
    room = new_room()
    client = await watch(pair.b, room)
    update = [change(room, message) for message in range(1, 501)]
    await pair.produce(*update)
    await pair.settle(client, room)
    assert client.markers[room] == {ANN: 500}
    assert len(client.reads) <= 12
    client.reads.clear()
    raised = pair.a.metric("aftercommit_markers_raised_total")
    await pair.produce(*update)
    await pair.settle(client, room)
    assert client.reads == []
    await metric_reaches(pair.a, "aftercommit_markers_raised_total", raised + 1)
    assert pair.a.metric("aftercommit_markers_raised_total") == raised + 1


async def test_rooms_with_the_same_batch_stamp_both_get_theirs(pair, watch):
    one, two = new_room(), new_room()
    client = await watch(pair.b, one, two)
    await pair.produce(change(one, 5), change(two, 5))
    await client.until(lambda: len(client.reads) == 2)
    assert client.markers == {one: {ANN: 5}, two: {ANN: 5}}


async def test_64_bit_ids_are_compared_and_sent_exactly(pair, watch):
    room = 2**64 - 1
    client = await watch(pair.b, str(room))
    for message, sent in [(2**53 - 1, int), (2**53, str), (2**53 + 1, str), (2**64 - 1, str)]:
        await pair.produce(change(room, message))
        frame = await client.receive()
        assert (frame["room_no"], frame["message_no"]) == (str(room), sent(message))
    await pair.produce(change(room, 2**64 - 2))
    await pair.settle(client, room)
    assert (await watch(pair.a, room)).markers[room][ANN] == 2**64 - 1


async def test_late_and_returning_clients_converge(pair, watch):
    room = new_room()
    early = await watch(pair.a, room)
    await pair.produce(change(room, 3), change(room, 4, BOB))
    await early.until(lambda: len(early.reads) == 2)
    late = await watch(pair.b, room)
    assert late.markers[room] == {ANN: 3, BOB: 4}
    await late.socket.close()
    await pair.produce(change(room, 9))
    await early.until(lambda: early.markers[room][ANN] == 9)
    for replica in (pair.a, pair.b):
        again = await watch(replica, room)
        await again.until(lambda again=again: again.markers[room] == {ANN: 9, BOB: 4})


async def test_clients_that_join_in_mid_stream_miss_nothing_and_repeat_nothing(pair, watch):
    rooms = [new_room() for _ in range(10)]
    readers = [new_member() for _ in range(5)]

    async def stream():
        for message in range(1, 31):
            await pair.produce(*(change(room, message, r) for room in rooms for r in readers))

    streaming = asyncio.create_task(stream())
    clients = [await watch(pair.b, room) for room in rooms for _ in range(3)]
    await streaming
    for client in clients:
        (markers,) = client.markers
        await client.until(lambda c=client, r=markers: c.markers[r] == dict.fromkeys(readers, 30))


async def test_malformed_records_are_dead_lettered_while_their_neighbours_flow(
    pair, watch, consumed
):
    room = new_room()
    client = await watch(pair.b, room)
    broken, deep = b'{"op":"u","after":', b'{"before":' + b"[" * 200_000
    await pair.produce(change(room, 1), broken, deep, b"\0\0\0\0\1\x02avro", change(room, 2, BOB))
    await client.until(lambda: client.markers[room] == {ANN: 1, BOB: 2})

    async def causes():
        letters = await consumed(pair.dead_letters)
        found = {letter.value: b" ".join(dict(letter.headers).values()) for letter in letters}
        assert b"not JSON" in found.get(broken, b"")
        assert b"nested" in found.get(deep, b"")
        assert b"value.converter" in found.get(b"\0\0\0\0\1\x02avro", b"")
        return True

    await eventually(causes)


async def test_skipped_records_are_counted_by_reason(pair):
    before = pair.a.metric("aftercommit_cdc_skipped_total", reason="heartbeat")
    await pair.produce({"ts_ms": 1}, {"ts_ms": 2})
    await metric_reaches(pair.a, "aftercommit_cdc_skipped_total", before + 2, reason="heartbeat")


async def test_a_rooms_markers_expire_a_week_after_its_last_read(pair, watch, redis_url):
    room = new_room()
    key, client = f"{pair.prefix}:{{0.0}}:room:{room}", await watch(pair.b, room)
    await pair.settle(client, room)
    with Redis.from_url(redis_url) as redis:
        redis.expire(key, 600)
        await pair.settle(client, room)
        assert 7 * 86400 - 300 < redis.ttl(key) <= 7 * 86400


async def test_a_gateway_receives_only_the_rooms_that_are_watched(pair, watch, redis_url):
    kept, left = new_room(), new_room()
    client = await watch(pair.b, kept, left)
    await client.send("UNSUBSCRIBE", room_no=left)
    with Redis.from_url(redis_url) as redis:
        pattern, wanted = f"{pair.prefix}:*:room:*", f"{pair.prefix}:{{0.0}}:room:{kept}"
        await eventually(lambda: redis.pubsub_shardchannels(pattern) == [wanted.encode()])
    await pair.produce(change(left, 1))
    await pair.settle(client, kept)
    assert client.reads == []


async def test_a_room_of_thousands_of_readers_arrives_whole(pair, watch):
    room = new_room()
    markers = {new_member(): message for message in range(1, 9001)}
    client = await watch(pair.b, room)
    await pair.produce(*(change(room, message, reader) for reader, message in markers.items()))
    await client.until(lambda: len(client.markers[room]) == len(markers))
    assert client.markers[room] == markers
    assert (await watch(pair.a, room)).markers[room] == markers


async def test_a_client_that_does_not_read_delays_nobody_and_catches_up_by_snapshot(
    pair, watch, connect_to
):
    room, readers = new_room(), [new_member() for _ in range(500)]
    narrow = socket.socket()
    narrow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    narrow.connect(("127.0.0.1", pair.b.port))
    slow = await connect_to(pair.b, sock=narrow)
    await slow.authenticate(token([room]))
    await slow.subscribe(room)
    slow.socket.transport.pause_reading()
    quick = await watch(pair.b, room)
    rounds = 30
    for message in range(1, rounds + 1):
        await pair.produce(*(change(room, message, reader) for reader in readers))
        await quick.until(lambda m=message: len(quick.reads) == m * len(readers))
    assert pair.b.metric("aftercommit_gateway_slow_clients_total") >= 1

    slow.socket.transport.resume_reading()
    await slow.until(lambda: len(slow.snapshots) == 2)
    assert slow.markers[room] == dict.fromkeys(readers, rounds)
    # All that was ever queued for it, the kernel's share included, at about 100 bytes a READ.
    assert len(slow.reads) < 7500
    await pair.settle(slow, room)


async def test_a_socket_that_was_reset_passes_nothing_on_to_the_next_client(pair, watch):
    """Fan-out writes to file descriptors, and the kernel hands a freed one out again at once."""
    secret, own = new_room(), new_room()
    await watch(pair.b, secret)
    for message in range(1, 11):
        dropped = await watch(pair.b, secret)
        producing = asyncio.create_task(pair.produce(change(secret, message)))
        dropped.socket.transport.abort()
        heir = await watch(pair.b, own)
        await producing
        await pair.settle(heir, own)
        assert (heir.snapshots, heir.reads) == ([own], [])


async def test_expired_markers_leave_the_snapshots_of_a_room_that_is_still_watched(
    sandbox, redis_url, watch
):
    deployment, room = Deployment(sandbox, redis_url, MARKER_TTL_SECONDS=2), new_room()
    client = await watch(deployment.start().ready(), room)
    await deployment.produce(change(room, 5))
    await client.until(lambda: client.reads)

    async def expired():
        return await client.subscribe(room) == {}

    await eventually(expired)
