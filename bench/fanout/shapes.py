"""One replica with default settings. A storm drops every client and reconnects them, 500 at any
moment, to rooms of 50 that are full of markers; each authenticates and gets its snapshot. Rooms of
two get one receipt each per round. A snapshot is timed from the connection's start.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from bench.cpu import CpuMeter
from bench.fanout.crowd import Crowd, Greeting
from bench.fanout.delivery import Contender, Load, Run, in_rounds, take_turns
from bench.fanout.gateways import Gateway, aftercommit
from bench.fanout.ingest import rows_counted
from bench.fanout.traffic import Readers
from bench.harness import Bench, Figures, Incomplete, Table
from devstack.waiting import eventually

PER_CLIENT = "CPU µs per client"
JOINERS, IN_FLIGHT = 20, 500
ROOMS_WATCHED = "aftercommit_gateway_rooms"


async def _small_and_tenfold(
    bench: Bench, small: int, noun: str, sized: Callable[[int], Contender]
) -> Table:
    return await take_turns(bench, {f"{n:,} {noun}": sized(n) for n in (small, 10 * small)})


@asynccontextmanager
async def _everyone_has_read(bench: Bench, load: Load) -> AsyncIterator[Gateway]:
    with bench.sandbox() as box:
        async with aftercommit(box) as gateway:
            receipts = Readers(load.room_size).round(load.room_numbers, load.room_size)
            await gateway.prepare(receipts)()
            await rows_counted(box.services, len(receipts))
            yield gateway


async def _join_at_once(gateway: Gateway, load: Load, greetings: list[Greeting]) -> CpuMeter:
    with Crowd(gateway.port) as crowd:
        with CpuMeter(server=gateway.processes, redis=gateway.redis) as cpu:
            clients = await crowd.join(greetings, at_once=IN_FLIGHT)
        if any(len(client.snapshot()) != load.room_size for client in clients):
            raise Incomplete("a snapshot lacks readers")
    return cpu


async def reconnect_storm(bench: Bench) -> Table:
    @asynccontextmanager
    async def storms(clients: int) -> AsyncIterator[Run]:
        load = Load(clients // 50, 50)
        async with _everyone_has_read(bench, load) as gateway:
            greetings = gateway.greetings(load.room_numbers, load.room_size)

            async def run() -> Figures:
                with Crowd(gateway.port) as dropped:
                    await dropped.join(greetings)
                cpu = await _join_at_once(gateway, load, greetings)
                return {
                    "seconds until all are back": cpu.wall_seconds,
                    PER_CLIENT: 1e6 * cpu.total() / clients,
                }

            yield run

    return await _small_and_tenfold(bench, bench.size(1000, 50), "clients", storms)


async def rooms_of_two(bench: Bench) -> Table:
    def sized(rooms: int) -> Contender:
        return in_rounds(bench, aftercommit, Load(rooms, 2, 1, bench.size(30_000 // rooms, 2)))

    return await _small_and_tenfold(bench, bench.size(500, 20), "rooms", sized)


async def large_snapshot(bench: Bench) -> Table:
    @asynccontextmanager
    async def snapshots(readers: int) -> AsyncIterator[Run]:
        load = Load(1, readers)
        async with _everyone_has_read(bench, load) as gateway:

            async def milliseconds(clients: int) -> float:
                # The gateway must load the room from Redis again.
                await eventually(lambda: gateway.processes[0].metric(ROOMS_WATCHED) == 0)
                greetings = gateway.greetings(load.room_numbers, clients)
                return 1000 * (await _join_at_once(gateway, load, greetings)).wall_seconds

            async def run() -> Figures:
                return {
                    "ms for one client": await milliseconds(1),
                    f"ms for {JOINERS} at once": await milliseconds(JOINERS),
                }

            yield run

    return await _small_and_tenfold(bench, bench.size(5000, 200), "readers", snapshots)
