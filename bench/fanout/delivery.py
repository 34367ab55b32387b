"""Receipts go into Kafka in rounds, and a round starts when every socket has the whole of the last
one, so nothing is merged across rounds. Each receipt of a round has its own reader. Aftercommit
gets Debezium rows and keeps the markers; the peers get ready-made receipts and keep nothing.
Centrifugo runs on one thread with a lazy collector, and gets a room's receipts over all
partitions, which costs it least per delivery. Nchan and the bare writes are fed over a socket, with
no Kafka and no authentication. Only Aftercommit and Centrifugo use Redis, and its CPU is counted.
The other gateways get a quarter of the rounds.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial

from bench.cpu import CpuMeter
from bench.fanout import rivals
from bench.fanout.crowd import Crowd
from bench.fanout.gateways import Gateway, Opener, aftercommit
from bench.fanout.traffic import Readers
from bench.harness import OURS, Bench, Comparison, Figures, Table

RATE = "deliveries per CPU-second"
SERVER, REDIS = "server µs each", "Redis µs each"
GO_RUNTIME = ("GOMAXPROCS=1", "GOGC=400")
WARM_UP_ROUNDS = 2

Run = Callable[[], Awaitable[Figures]]
Contender = AbstractAsyncContextManager[Run]
"""Sets a server and its clients up once, for any number of runs."""


@dataclass(frozen=True)
class Load:
    rooms: int
    room_size: int
    per_room: int = 1
    rounds: int = 1

    @property
    def room_numbers(self) -> range:
        return range(1, self.rooms + 1)


async def take_turns(bench: Bench, contenders: Mapping[str, Contender]) -> Table:
    async with AsyncExitStack() as set_up:
        runs = {name: await set_up.enter_async_context(each) for name, each in contenders.items()}
        return await bench.alternate(runs)


async def deliver_round(gateway: Gateway, crowd: Crowd, readers: Readers, load: Load) -> None:
    """One round that is checked and not timed."""
    receipts = readers.round(load.room_numbers, load.per_room)
    crowd.forget()
    await gateway.prepare(receipts)()
    await crowd.until(len(receipts) * load.room_size)
    crowd.verify(receipts)
    crowd.forget()


@asynccontextmanager
async def seated(
    bench: Bench, opener: Opener, load: Load, readers: Readers
) -> AsyncIterator[tuple[Gateway, Crowd]]:
    """A fresh gateway whose clients have all joined and had their first receipts."""
    with bench.sandbox() as box:
        async with opener(box) as gateway:
            with Crowd(gateway.port) as crowd:
                await crowd.join(gateway.greetings(load.room_numbers, load.room_size))
                for _ in range(WARM_UP_ROUNDS):
                    await deliver_round(gateway, crowd, readers, replace(load, per_room=1))
                yield gateway, crowd


@asynccontextmanager
async def in_rounds(bench: Bench, opener: Opener, load: Load) -> AsyncIterator[Run]:
    readers = Readers(load.room_size)
    async with seated(bench, opener, load, readers) as (gateway, crowd):
        yield partial(_run, gateway, crowd, readers, load)


async def _run(gateway: Gateway, crowd: Crowd, readers: Readers, load: Load) -> Figures:
    rounds = [readers.round(load.room_numbers, load.per_room) for _ in range(load.rounds)]
    sends = [gateway.prepare(receipts) for receipts in rounds]
    per_round = len(rounds[0]) * load.room_size
    with CpuMeter(server=gateway.processes, redis=gateway.redis) as cpu:
        for done, send in enumerate(sends, 1):
            await send()
            await crowd.until(done * per_round)
    crowd.verify(receipt for receipts in rounds for receipt in receipts)
    crowd.forget()
    deliveries = per_round * load.rounds
    return {
        RATE: deliveries / cpu.total(),
        SERVER: 1e6 * cpu.seconds["server"] / deliveries,
        REDIS: 1e6 * cpu.seconds["redis"] / deliveries,
        "load generator µs each": 1e6 * cpu.generator_seconds / deliveries,
        "deliveries per second": deliveries / cpu.wall_seconds,
    }


async def _compare(bench: Bench, load: Load, *, with_floor: bool = False) -> Comparison:
    full: dict[str, Opener] = {
        OURS: aftercommit,
        rivals.CENTRIFUGO: partial(rivals.centrifugo, runtime=GO_RUNTIME),
    }
    if with_floor:
        full[rivals.FLOOR] = rivals.bare_writes
    shorter = replace(load, rounds=max(load.rounds // 4, 1))
    table: Table = {}
    # In two groups, since the clients of all at once would pass a usual limit on open files.
    for openers, share in ((full, load), (rivals.also_shown(GO_RUNTIME), shorter)):
        group = {name: in_rounds(bench, opener, share) for name, opener in openers.items()}
        table |= await take_turns(bench, group)
    ours = table[OURS][RATE]
    over_floor = table[rivals.FLOOR][RATE] / ours if with_floor else None
    return Comparison(ours, table[rivals.CENTRIFUGO][RATE], table, over_floor)


async def burst(bench: Bench) -> Comparison:
    return await _compare(bench, bench.size(Load(100, 50, 10, 12), Load(4, 50, 10, 4)))


async def sparse(bench: Bench) -> Comparison:
    load = bench.size(Load(100, 50, 1, 40), Load(4, 50, 1, 4))
    return await _compare(bench, load, with_floor=True)


async def big_room(bench: Bench) -> Comparison:
    return await _compare(bench, bench.size(Load(1, 5000, 10, 12), Load(1, 200, 10, 4)))
