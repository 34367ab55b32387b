"""New connections: many at once, and more than the process has files for."""

import asyncio
import socket
from contextlib import ExitStack

import psutil
import uvloop

from aftercommit_read_fanout.gateway.acceptor import Acceptor
from devstack.waiting import eventually

from .harness import new_room


async def turns_to_accept(clients):
    transports, turns = [], 0

    class Noted(asyncio.Protocol):
        def connection_made(self, transport):
            transports.append(transport)

    with ExitStack() as ends:
        listening = socket.create_server(("127.0.0.1", 0), backlog=clients)
        ends.callback(Acceptor(listening, Noted).close)
        for _ in range(clients):
            ends.enter_context(socket.create_connection(listening.getsockname()))
        while len(transports) < clients:
            turns += len(transports) < clients / 2  # the kernel may still be busy with the last
            await asyncio.sleep(0)
        for transport in transports:
            ends.callback(transport.abort)
            ours = transport.get_extra_info("socket")
            assert ours.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
    return turns


def test_waiting_clients_do_not_each_need_a_turn_of_the_loop():
    assert uvloop.run(turns_to_accept(100)) < 20


async def test_a_gateway_that_is_out_of_files_serves_on_and_admits_again_later(pair, watch):
    gateway, room = pair.start("gateway").ready(), new_room()
    client, process = await watch(gateway, room), gateway.family()[0]
    usual = process.rlimit(psutil.RLIMIT_NOFILE)
    process.rlimit(psutil.RLIMIT_NOFILE, (3, usual[1]))
    late = asyncio.create_task(watch(gateway, room))
    await eventually(lambda: "cannot_accept" in gateway.logs)
    await pair.settle(client, room)
    process.rlimit(psutil.RLIMIT_NOFILE, usual)
    await pair.settle(await late, room)
    gateway.kill()
