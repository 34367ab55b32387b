"""Crashes, rebalances, broken links, lost data, and Redis Cluster."""

import asyncio
import shutil
import signal
import time
from contextlib import aclosing

import pytest
from redis import Redis, RedisCluster

from aftercommit_common.kafka import Kafka
from aftercommit_read_fanout.cdc.decoder import Decoder
from aftercommit_read_fanout.intake import Intake
from aftercommit_read_fanout.recovery import Recovery
from aftercommit_read_fanout.settings import Settings
from aftercommit_read_fanout.store.client import Client
from aftercommit_read_fanout.store.markers import Markers
from aftercommit_read_fanout.store.state import Phase, State
from devstack.waiting import eventually

from .harness import ANN, BOB, Deployment, change, metric_reaches, new_member, new_room, token


@pytest.fixture
def private_redis(own_stack):
    return own_stack.redis.start()


async def refused(connect_to, replica, text):
    client = await connect_to(replica)
    await client.send("AUTH", token=text)
    return await client.close_code()


async def test_sigkill_in_mid_batch_loses_nothing(sandbox, redis_url, watch):
    deployment, link = Deployment(sandbox, redis_url), sandbox.proxy(redis_url)
    doomed, gateway = deployment.start("consumer", REDIS_URL=link.url), deployment.start("gateway")
    rooms = [new_room() for _ in range(20)]
    doomed.ready()
    client = await watch(gateway.ready(), *rooms)
    await deployment.settle(client, rooms[0])
    link.hang()
    for room in rooms:
        await deployment.produce(*(change(room, n) for n in range(50)), key=room)
    await metric_reaches(doomed, "aftercommit_kafka_pauses_total", 1)
    doomed.kill()
    deployment.start("consumer")
    await client.until(lambda: all(client.markers[room] == {ANN: 49} for room in rooms))


async def test_rebalances_under_load_lose_and_repeat_nothing(sandbox, redis_url, watch):
    deployment, room, sent = Deployment(sandbox, redis_url), new_room(), {}
    first, gateway = deployment.start("consumer"), deployment.start("gateway")
    client = await watch(gateway.ready(), room)

    def churn():
        second = deployment.start("consumer").ready()
        assert first.terminate() == 0
        deployment.start("consumer").ready()
        second.kill()

    churning = asyncio.create_task(asyncio.to_thread(churn))
    while not churning.done():
        batch = {new_member(): n for n in range(1, 21)}
        await deployment.produce(*(change(room, n, r) for r, n in batch.items()), key=len(sent))
        sent |= batch
        await asyncio.sleep(0.05)
    await churning
    await client.until(lambda: len(client.markers[room]) == len(sent))
    assert client.markers[room] == sent


@pytest.mark.parametrize("fault", ["cut", "hang"])
async def test_a_gap_in_the_backplane_is_noticed_and_made_good(pair, proxy, watch, fault):
    link, room, member = proxy(pair.settings["REDIS_URL"]), new_room(), new_member()
    gateway = pair.start("gateway", REDIS_URL=link.url).ready()
    client = await watch(gateway, room)
    # So many rooms that the check of revocations takes more round trips than the reload.
    leaver = await watch(gateway, room, *(new_room() for _ in range(999)), member=member)
    witness = await watch(pair.a, room, member=member)
    getattr(link, fault)()
    await pair.produce(change(room, 8))
    await witness.until(lambda: witness.reads)
    await pair.member_event("member.withdrawn", member)
    assert await witness.close_code() == 4403
    await metric_reaches(gateway, "aftercommit_backplane_gaps_total", 1)
    link.restore()
    await client.until(lambda: client.markers[room] == {ANN: 8})
    assert client.reads == []
    assert await leaver.close_code() == 4403
    assert leaver.markers[room] == {}
    await pair.settle(client, room)
    gateway.kill()


async def test_an_emptied_redis_admits_nobody_until_it_is_rebuilt(
    sandbox, private_redis, watch, connect_to, consumed
):
    deployment, room, gone = Deployment(sandbox, private_redis.url), new_room(), new_member()
    consumer, gateway = (
        deployment.start("consumer", KAFKA_SESSION_SECONDS=60),
        deployment.start("gateway"),
    )
    client = await watch(gateway.ready(), room)
    earlier, leaver = token([room], gone), await watch(gateway, member=gone)
    await deployment.produce(change(room, 5), change(room, 6, gone, at=time.time() - 9))
    await client.until(lambda: len(client.reads) == 2)
    await deployment.member_event("member.withdrawn", gone)
    assert await leaver.close_code() == 4403

    async def erased():
        return await client.subscribe(room) == {ANN: 5}

    await eventually(erased)
    consumer.send_signal(signal.SIGSTOP)
    private_redis.command("FLUSHALL")
    codes = [refused(connect_to, gateway, text) for text in (earlier, token([room]))]
    assert await asyncio.gather(*codes) == [1013, 1013]
    snapshots = len(client.snapshots)
    consumer.send_signal(signal.SIGCONT)

    await client.until(lambda: len(client.snapshots) > snapshots)
    assert client.markers[room] == {ANN: 5}
    assert await refused(connect_to, gateway, earlier) == 4403
    assert (await watch(deployment.start("gateway").ready(), room)).markers[room] == {ANN: 5}
    await deployment.settle(client, room)
    assert len(client.reads) == 2
    assert await consumed(deployment.dead_letters) == []


async def test_redis_that_restarts_with_older_data_is_brought_up_to_date(
    sandbox, private_redis, watch, connect_to, tmp_path
):
    deployment, room, gone = Deployment(sandbox, private_redis.url), new_room(), new_member()
    replica = deployment.start().ready()
    client, leaver = await watch(replica, room), await watch(replica, member=gone)
    earlier = token([room], gone)
    await deployment.produce(change(room, 5), change(room, 6, gone, at=time.time() - 9))
    await client.until(lambda: len(client.reads) == 2)
    private_redis.stop()
    shutil.copytree(private_redis.data, tmp_path / "backup")
    private_redis.start()
    await deployment.produce(change(room, 9))
    await deployment.member_event("member.withdrawn", gone)
    await client.until(lambda: client.markers[room][ANN] == 9)
    assert await leaver.close_code() == 4403

    assert replica.terminate() == 0  # with its offsets committed, so only a rebuild can help
    private_redis.kill()
    shutil.rmtree(private_redis.data)
    shutil.copytree(tmp_path / "backup", private_redis.data)
    private_redis.start()
    key = f"{deployment.prefix}:{{0.0}}:room:{room}"
    assert int(private_redis.command("HGET", key, ANN)[:20]) == 5
    replica.start().ready()
    assert await refused(connect_to, replica, earlier) == 4403
    client = await watch(replica, room)
    await client.until(lambda: client.markers[room] == {ANN: 9})


async def test_a_first_start_finishes_however_slowly_kafka_answers(sandbox, redis_url, monkeypatch):
    deployment = Deployment(sandbox, redis_url)
    settings = Settings(**{name.lower(): value for name, value in deployment.settings.items()})
    async with (
        aclosing(Client(redis_url, deployment.prefix)) as client,
        aclosing(Kafka(settings)) as kafka,
    ):
        markers, state, committed = Markers(client, 60), State(client), kafka.committed

        async def slowly(topics):
            await asyncio.sleep(2.5)  # past the first renewal of the lease
            return await committed(topics)

        async def rebuilt():
            return (await state.status()).phase is Phase.READY

        monkeypatch.setattr(kafka, "committed", slowly)
        intake = Intake(Decoder(settings.columns()), markers, state)
        recovery = asyncio.create_task(Recovery(settings, kafka, intake, markers, state).run())
        try:
            await eventually(rebuilt)
        finally:
            recovery.cancel()
            await asyncio.gather(recovery, return_exceptions=True)


async def test_a_consumer_learns_of_a_withdrawal_that_another_replica_handled(
    sandbox, redis_url, watch
):
    deployment, room, gone = Deployment(sandbox, redis_url), new_room(), new_member()
    elsewhere = {"CDC_TOPIC": sandbox.topic(), "KAFKA_GROUP": sandbox.name()}
    reads_only = deployment.start(MEMBER_EVENTS_TOPIC=sandbox.topic()).ready()
    deployment.start("consumer", **elsewhere).ready()
    client, leaver = await watch(reads_only, room), await watch(reads_only, member=gone)
    await deployment.settle(client, room)
    await deployment.member_event("member.withdrawn", gone)
    assert await leaver.close_code() == 4403
    await deployment.produce(change(room, 6, gone, at=time.time() - 30))
    await deployment.settle(client, room)
    assert client.reads == []


async def test_redis_cluster_carries_receipts_through_an_emptied_node_a_moved_slot_and_a_restart(
    sandbox, own_stack, watch, connect_to
):
    url = own_stack.redis_cluster.start().url
    seed = sandbox.proxy(url)
    deployment, gone = Deployment(sandbox, seed.url), new_member()
    rooms = [new_room() for _ in range(100)]
    replica, gateway = deployment.start(), deployment.start("gateway")
    replica.ready()
    client, leaver = await watch(gateway.ready(), *rooms), await watch(replica, member=gone)
    earlier, at = token(rooms, gone), time.time() - 9
    await deployment.produce(*(change(r, 5, who, at) for r in rooms for who in (ANN, gone)))
    await client.until(lambda: len(client.reads) == 200)
    await deployment.member_event("member.withdrawn", gone)
    assert await leaver.close_code() == 4403

    with RedisCluster.from_url(url) as cluster:
        nodes = {node.name: Redis(node.host, node.port) for node in cluster.get_primaries()}
        assert len(nodes) == 3
        assert all(node.pubsub_shardchannels() for node in nodes.values())
        key = next(cluster.scan_iter(f"*:room:{rooms[0]}"))
        slot, source = cluster.keyslot(key), nodes[cluster.get_node_from_key(key).name]
    target = next(node for node in nodes.values() if node is not source)

    target.flushall()
    await client.until(lambda: all(client.markers[room] == {ANN: 5} for room in rooms))
    assert await refused(connect_to, gateway, earlier) == 4403

    seed.cut()  # the gateway must reconnect without the node that its URL names
    move_slot(slot, source, target, nodes.values())
    await deployment.produce(*(change(room, 7, BOB) for room in rooms))
    await client.until(lambda: all(client.markers[room] == {ANN: 5, BOB: 7} for room in rooms))
    assert gateway.metric("aftercommit_backplane_gaps_total") >= 1

    own_stack.redis_cluster.nodes[1].restart()
    await deployment.produce(*(change(room, 8, BOB) for room in rooms))
    await client.until(lambda: all(client.markers[room] == {ANN: 5, BOB: 8} for room in rooms))
    await deployment.settle(client, rooms[0])


def move_slot(slot, source, target, nodes):
    source_id, target_id = (node.execute_command("CLUSTER", "MYID") for node in (source, target))
    target.execute_command("CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
    source.execute_command("CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
    address = target.connection_pool.connection_kwargs
    keys = source.execute_command("CLUSTER", "GETKEYSINSLOT", slot, 1000)
    source.migrate(address["host"], address["port"], keys, 0, 10_000)
    for node in (target, *(node for node in nodes if node is not target)):
        node.execute_command("CLUSTER", "SETSLOT", slot, "NODE", target_id)
