"""A revocation that a gateway has not heard of still keeps every later frame from its member.

The gateway runs in this process, so that a test can break its subscription alone, and hold its
look-ups back for as long as it likes. The test writes to Redis as a consumer would.
"""

import asyncio
import time
from contextlib import aclosing

import pytest

from aftercommit_common.runtime import Runtime
from aftercommit_read_fanout.gateway import backplane
from aftercommit_read_fanout.gateway.rooms import Room
from aftercommit_read_fanout.gateway.server import Gateway
from aftercommit_read_fanout.settings import Settings
from aftercommit_read_fanout.store.client import HOME, Client, Server
from aftercommit_read_fanout.store.markers import Markers
from aftercommit_read_fanout.store.state import Phase, Revocation, State
from devstack.ports import free_port
from devstack.waiting import eventually

from .harness import ANN, PATIENCE_SECONDS, SECRET, new_room, token

LEAVER = "leaver"
on_both = pytest.mark.parametrize("rig", ["redis_url", "redis_cluster_url"], indirect=True)
either_event = pytest.mark.parametrize("withdrawn", [True, False], ids=["withdrawn", "left"])


class SlowState(State):
    def __init__(self, client):
        super().__init__(client)
        self.answering, self.asked = asyncio.Event(), asyncio.Event()
        self.answering.set()

    def stall(self):
        self.answering.clear()
        self.asked.clear()

    async def look_up(self, wanted):
        self.asked.set()
        await self.answering.wait()
        return await super().look_up(wanted)


class CountedMarkers(Markers):
    loads = 0

    async def load(self, rooms):
        stored = await super().load(rooms)
        self.loads += 1
        return stored


class Rig:
    def __init__(self, client, gateways_client, port):
        self.client, self.url = client, f"ws://127.0.0.1:{port}/ws"
        self.state, self.markers = State(client), Markers(client, 600)
        self.look_ups = SlowState(gateways_client)
        self.loader = CountedMarkers(gateways_client, 600)
        self.links, self.heard = [], []
        """The proxy of each bucket's subscription, and the publications that the gateway got."""

    async def rebuild(self, epoch, *revocations, up_to=Phase.READY):
        self.epoch = epoch
        await self.state.begin(epoch)
        await self.state.revoke(revocations, announce=False)
        await self.state.advance(epoch, "phase", up_to)

    async def read(self, room, message):
        receipts = {room: {ANN: (message, int(time.time() * 1000))}}
        assert await self.markers.raise_to(receipts, epoch=self.epoch, withdrawals=0, publish=True)

    async def read_while_stalled(self, room, message):
        await asyncio.wait_for(self.look_ups.asked.wait(), PATIENCE_SECONDS)
        await self.read(room, message)
        await eventually(lambda: self.heard)


@pytest.fixture
async def rig(request, sandbox, monkeypatch):
    url, port = request.getfixturevalue(request.param), free_port()
    settings = Settings(
        kafka_bootstrap="127.0.0.1:1",
        redis_url=url,
        jwt_secret=SECRET,
        port=port,
        ops_port=free_port(),
    )
    subscribers, on_message, proxies = Server.subscribers, Room.on_message, {}

    def through_proxies(server):
        by_bucket = subscribers(server)
        for connection in set(by_bucket):
            if connection.port not in proxies:
                proxies[connection.port] = sandbox.proxy(connection.host, connection.port)
            connection.port = proxies[connection.port].port
        by_port = {link.port: link for link in proxies.values()}
        rig.links = [by_port[connection.port] for connection in by_bucket]
        return by_bucket

    def recorded(room, publication):
        on_message(room, publication)
        rig.heard.append(publication)

    monkeypatch.setattr(Server, "subscribers", through_proxies)
    monkeypatch.setattr(Room, "on_message", recorded)
    monkeypatch.setattr(backplane, "TIMEOUT_SECONDS", PATIENCE_SECONDS)  # a hang goes unnoticed
    prefix = sandbox.name()
    async with aclosing(Client(url, prefix)) as ours, aclosing(Client(url, prefix)) as its:
        rig, runtime = Rig(ours, its, port), Runtime(settings)
        await rig.rebuild("first")
        rig.gateway = Gateway(settings, its, rig.loader, rig.look_ups)
        running = asyncio.create_task(runtime.run(rig.gateway.start))
        try:
            await eventually(lambda: rig.links and not runtime.problems())
            yield rig
        finally:
            runtime.stopping.set()
            assert await running


def revocation(room, withdrawn):
    return Revocation(LEAVER, int(time.time() * 1000), None if withdrawn else room)


async def is_put_out_having_seen_nothing(leaver, room, withdrawn):
    if withdrawn:
        assert await leaver.close_code() == 4403
    else:
        await leaver.until(lambda: leaver.errors == [("FORBIDDEN", room)])
    assert leaver.markers == {room: {}}


@on_both
@either_event
async def test_no_read_reaches_a_member_who_was_revoked_during_a_gap(rig, watch, withdrawn):
    room = new_room()
    stayer, leaver = await watch(rig, room), await watch(rig, room, member=LEAVER)
    for link in set(rig.links):
        link.cut()
    await rig.state.revoke([revocation(room, withdrawn)], announce=True)
    rig.look_ups.stall()
    for link in set(rig.links):
        link.restore()
    await rig.read_while_stalled(room, 8)
    rig.look_ups.answering.set()
    await is_put_out_having_seen_nothing(leaver, room, withdrawn)
    await stayer.until(lambda: stayer.markers[room] == {ANN: 8})
    await rig.read(room, 9)
    await stayer.until(lambda: stayer.markers[room] == {ANN: 9})


@on_both
@either_event
async def test_no_read_reaches_a_member_whose_revocation_a_rebuild_found(rig, watch, withdrawn):
    room = new_room()
    stayer, leaver = await watch(rig, room), await watch(rig, room, member=LEAVER)
    rig.look_ups.stall()
    await rig.rebuild("second", revocation(room, withdrawn), up_to=Phase.MARKERS)
    await rig.read_while_stalled(room, 8)
    rig.look_ups.answering.set()
    await is_put_out_having_seen_nothing(leaver, room, withdrawn)
    await stayer.until(lambda: stayer.markers[room] == {ANN: 8})  # with the rebuild unfinished


@pytest.mark.parametrize("rig", ["redis_url"], indirect=True)
async def test_a_stream_of_requests_does_not_put_off_the_check_that_rooms_wait_for(
    rig, watch, monkeypatch
):
    room, look_up, storm = new_room(), rig.look_ups.look_up, []
    client, admission = await watch(rig, room), rig.gateway._shared.admission

    async def with_another_request_behind(wanted):
        storm.append(asyncio.create_task(admission.vet("newcomer", [])))
        return await look_up(wanted)

    await rig.rebuild("second", up_to=Phase.MARKERS)
    with monkeypatch.context() as patch:
        patch.setattr(rig.look_ups, "look_up", with_another_request_behind)
        await admission.vet("newcomer", [])
        await rig.state.advance("second", "phase", Phase.READY)
        await rig.read(room, 8)
        await client.until(lambda: client.markers[room] == {ANN: 8})
    await asyncio.gather(*storm)


@on_both
async def test_a_newcomers_snapshot_skips_a_member_whose_revocation_is_held_up(
    rig, watch, connect_to
):
    room = new_room()
    leaver, newcomer = await watch(rig, room, member=LEAVER), await connect_to(rig)
    await newcomer.authenticate(token([room]))
    for link in set(rig.links):
        link.hang()
    await rig.state.revoke([revocation(room, withdrawn=True)], announce=True)
    await rig.read(room, 8)
    rig.loader.loads = rig.loader.ttl_seconds = 0  # so the newcomer finds the room's copy old
    await newcomer.send("SUBSCRIBE", room_no=room)
    await eventually(lambda: rig.loader.loads)
    for link in set(rig.links):
        link.restore()
    await is_put_out_having_seen_nothing(leaver, room, withdrawn=True)
    await newcomer.until(lambda: newcomer.markers.get(room) == {ANN: 8})


@pytest.mark.parametrize("rig", ["redis_cluster_url"], indirect=True)
@either_event
async def test_a_read_from_one_node_does_not_overtake_a_revocation_on_another(
    rig, watch, withdrawn
):
    async with rig.client.server() as server:
        rooms = iter(new_room, None)
        room = next(r for r in rooms if rig.links[server.layout.bucket(r)] is not rig.links[HOME])
    stayer, leaver = await watch(rig, room), await watch(rig, room, member=LEAVER)
    rig.links[HOME].hang()
    await rig.state.revoke([revocation(room, withdrawn)], announce=True)
    await rig.read(room, 8)
    await eventually(lambda: rig.heard)
    rig.links[HOME].restore()
    await is_put_out_having_seen_nothing(leaver, room, withdrawn)
    await stayer.until(lambda: stayer.markers[room] == {ANN: 8})
