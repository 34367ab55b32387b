"""Writes that go past the transport still arrive whole and in order."""

import asyncio
import random
import socket
from types import SimpleNamespace

import pytest
import uvloop

from aftercommit_read_fanout.gateway.outlets import Outlets
from aftercommit_read_fanout.gateway.session import Session
from aftercommit_read_fanout.gateway.websocket import Limits, WebSocket

LIMITS = Limits(frozenset(), 10, 1024, 10, 10, 0, 60)


class Silent(WebSocket):
    def on_drained(self):
        pass

    def on_closed(self):
        pass


async def write_to_slow_and_broken_peers(rng):
    loop, outlets, peers = asyncio.get_running_loop(), Outlets(), {}
    for _ in range(6):
        ours, theirs = socket.socketpair()
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        theirs.setblocking(False)
        _, outlet = await loop.connect_accepted_socket(lambda: Silent(LIMITS, outlets), ours)
        outlet._timer.cancel()  # the handshake's deadline
        outlets.open[outlet.descriptor], peers[outlet.descriptor] = outlet, theirs
    peers.pop(rng.choice(list(peers))).close()
    sent, received = (dict.fromkeys(peers, b"") for _ in range(2))
    was_congested = False
    for _ in range(60):
        frames = {each: rng.randbytes(rng.choice([1, 100, 20_000])) for each in outlets.open}
        sent = {each: data + frames[each] for each, data in sent.items()}
        outlets.write(frames)
        was_congested |= bool(outlets.congested)
        for each in rng.sample(list(peers), 3):
            received[each] += await loop.sock_recv(peers[each], 65536)
        await asyncio.sleep(0)
    for each, peer in peers.items():
        while len(received[each]) < len(sent[each]):
            received[each] += await loop.sock_recv(peer, 65536)
        peer.close()
    assert was_congested
    assert received == sent
    while outlets.open:
        await asyncio.sleep(0)
    assert not outlets.congested


@pytest.mark.parametrize("seed", range(5))
def test_full_and_broken_sockets_cost_no_other_socket_a_byte_or_its_order(seed):
    uvloop.run(write_to_slow_and_broken_peers(random.Random(seed)))


def test_a_client_that_stays_slow_gets_each_rooms_snapshot_in_turn():
    outlets, served = Outlets(), []

    def catch_up(room, descriptor):
        """Every room is owed a snapshot again, and each snapshot fills the socket."""
        if descriptor not in outlets.congested:
            served.append(room)
            outlets.congested.add(descriptor)

    rooms = SimpleNamespace(catch_up=catch_up)
    session = Session(SimpleNamespace(limits=LIMITS, outlets=outlets, rooms=rooms))
    session.descriptor, session.subscriptions = 9, dict.fromkeys([1, 2, 3])
    for _ in range(6):
        outlets.congested.clear()
        session.on_drained()
    assert served == [1, 2, 3, 1, 2, 3]
