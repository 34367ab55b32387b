"""One replica with default settings. A storm drops every client and reconnects them all at once,
to rooms of 50 that are full of markers; each authenticates and gets its snapshot. Rooms of two get
one receipt each per round. A snapshot is timed from the connection's start.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from bench.cpu import CpuMeter
from bench.fanout import delivery
from bench.fanout.crowd import Crowd
from bench.fanout.delivery import Load
from bench.fanout.gateways import Gateway, aftercommit
from bench.fanout.ingest import rows_counted
from bench.fanout.traffic import Readers
from bench.harness import Bench, Figures, Incomplete, Table

PER_CLIENT = "CPU µs per client"
JOINERS = 20


async def _small_and_tenfold(
    bench: Bench, small: int, noun: str, run: Callable[[int], Awaitable[Figures]]
) -> Table:
    return await bench.alternate({f"{n:,} {noun}": partial(run, n) for n in (small, 10 * small)})


@asynccontextmanager
async def _everyone_has_read(bench: Bench, load: Load) -> AsyncIterator[Gateway]:
    with bench.sandbox() as box:
        async with aftercommit(box) as gateway:
            receipts = Readers(load.room_size).round(load.room_numbers, load.room_size)
            await gateway.prepare(receipts)()
            await rows_counted(box.services, len(receipts))
            yield gateway


async def _join_at_once(gateway: Gateway, load: Load, seats: int) -> CpuMeter:
    greetings = gateway.greetings(load.room_numbers, seats)
    with Crowd(gateway.port) as crowd:
        with CpuMeter(server=gateway.processes, redis=gateway.redis) as cpu:
            clients = await crowd.join(greetings, at_once=len(greetings))
        if any(len(client.snapshot()) != load.room_size for client in clients):
            raise Incomplete("a snapshot lacks readers")
    return cpu


async def reconnect_storm(bench: Bench) -> Table:
    async def run(clients: int) -> Figures:
        load = Load(clients // 50, 50)
        async with _everyone_has_read(bench, load) as gateway:
            with Crowd(gateway.port) as dropped:
                await dropped.join(gateway.greetings(load.room_numbers, load.room_size))
            cpu = await _join_at_once(gateway, load, load.room_size)
        return {
            "seconds until all are back": cpu.wall_seconds,
            PER_CLIENT: 1e6 * cpu.total() / clients,
        }

    return await _small_and_tenfold(bench, bench.size(1000, 50), "clients", run)


async def rooms_of_two(bench: Bench) -> Table:
    def run(rooms: int) -> Awaitable[Figures]:
        rounds = bench.size(50_000 // rooms, 2)
        return delivery.run(bench, aftercommit, Load(rooms, 2, 1, rounds))

    return await _small_and_tenfold(bench, bench.size(500, 20), "rooms", run)


async def large_snapshot(bench: Bench) -> Table:
    async def run(readers: int) -> Figures:
        load = Load(1, readers)
        async with _everyone_has_read(bench, load) as gateway:
            alone = await _join_at_once(gateway, load, 1)
            together = await _join_at_once(gateway, load, JOINERS)
        return {
            "ms for one client": 1000 * alone.wall_seconds,
            f"ms for {JOINERS} at once": 1000 * together.wall_seconds,
        }

    return await _small_and_tenfold(bench, bench.size(5000, 200), "readers", run)
