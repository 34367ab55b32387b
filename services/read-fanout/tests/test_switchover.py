"""A planned failover: the old primary stays up as a replica, and keeps its connections."""

from urllib.parse import urlsplit

import pytest

from devstack.servers.redis import Redis
from devstack.waiting import eventually

from .harness import ANN, Deployment, change, new_member, new_room


@pytest.fixture
def successor(tmp_path):
    server = Redis(tmp_path / "successor").start()
    yield server
    server.kill()


@pytest.mark.parametrize("lagging", [False, True])
async def test_a_gateway_follows_a_switchover_even_if_its_announcements_are_lost(
    sandbox, own_stack, successor, watch, monkeypatch, lagging
):
    former = own_stack.redis.start()
    address, replication = sandbox.proxy(former.url), sandbox.proxy(successor.url)
    deployment, room, gone = Deployment(sandbox, address.url), new_room(), new_member()
    consumer, gateway = deployment.start("consumer"), deployment.start("gateway")
    stayer, leaver = await watch(gateway.ready(), room), await watch(gateway, room, member=gone)
    await deployment.settle(stayer, room)
    assert consumer.terminate() == 0
    await deployment.member_event("member.withdrawn", gone)
    await deployment.produce(change(room, 8))

    def replicating():
        return former.command("INFO")["master_link_status"] == "up"

    successor.command("CONFIG SET", "repl-diskless-sync-delay", 0)
    if lagging:
        replication.hang()
    monkeypatch.setattr(address, "_target", urlsplit(successor.url))  # for new connections
    former.command("REPLICAOF", "127.0.0.1", replication.port)
    if not lagging:
        await eventually(replicating)
    deployment.start("consumer")
    await stayer.until(lambda: stayer.markers[room].get(ANN) == 8)
    assert await leaver.close_code() == 4403
    assert ANN not in leaver.markers[room]

    # Not a SNAPSHOT of the rebuild, but live READs, of which the old primary may never hear.
    for message in 9, 10:
        await deployment.produce(change(room, message))
        await stayer.until(lambda message=message: stayer.markers[room].get(ANN) == message)
    await eventually(lambda: not former.command("CLIENT LIST", "TYPE", "pubsub"))
