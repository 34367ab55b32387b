"""5,000 sockets in rooms of 50, and receipts for rooms picked at random. The peer's peak is the
rate at which it works off a backlog of them. Receipts are then sent every 10 ms at half of that
rate, whether or not the server keeps up, and again at a twentieth. Every delivery is timed, from
the moment its receipt was due to go to Kafka until it was read from the socket. A turn at the
higher rate lasts 15 s. Each side first has an untimed one, as a cold broker lengthens both tails.
"""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from functools import partial

from bench.fanout import rivals
from bench.fanout.crowd import Crowd
from bench.fanout.delivery import Load, Run, seated, take_turns
from bench.fanout.gateways import Gateway, Opener, aftercommit
from bench.fanout.traffic import Readers, Receipt
from bench.harness import OURS, Bench, Comparison, Figures

P99 = "p99 ms"
GO_RUNTIME = ("GOGC=400",)
TICK_SECONDS = 0.01
NEVER_THE_SAME_READER = 10**9


def latencies(crowd: Crowd, sent_at: dict[int, float]) -> Figures:
    """Percentiles over every delivery, given when each message was sent."""
    ordered = sorted(arrived - sent_at[message] for message, arrived in crowd.arrivals())
    return {
        "p50 ms": 1000 * ordered[len(ordered) // 2],
        P99: 1000 * ordered[len(ordered) * 99 // 100],
    }


def _at_random(readers: Readers, load: Load, counts: Iterable[int]) -> list[list[Receipt]]:
    rooms = random.Random(1)
    return [
        [readers.read(room) for room in rooms.choices(load.room_numbers, k=count)]
        for count in counts
    ]


@asynccontextmanager
async def _peak(bench: Bench, opener: Opener, load: Load) -> AsyncIterator[Run]:
    readers = Readers(NEVER_THE_SAME_READER)
    async with seated(bench, opener, load, readers) as (gateway, crowd):

        async def run() -> Figures:
            [backlog] = _at_random(readers, load, [bench.size(6000, 200)])
            send = gateway.prepare(backlog)
            crowd.forget()
            started = time.perf_counter()
            await send()
            await crowd.until(len(backlog) * load.room_size)
            elapsed = time.perf_counter() - started
            crowd.verify(backlog)
            return {"receipts per second": len(backlog) / elapsed}

        yield run


async def _paced(
    gateway: Gateway, crowd: Crowd, ticks: list[list[Receipt]], room_size: int
) -> Figures:
    sends = [gateway.prepare(receipts) for receipts in ticks]
    crowd.forget()
    started = time.perf_counter() + TICK_SECONDS
    for tick, send in enumerate(sends):
        await asyncio.sleep(started + tick * TICK_SECONDS - time.perf_counter())
        await send()
    await crowd.until(sum(map(len, ticks)) * room_size)
    crowd.verify(receipt for receipts in ticks for receipt in receipts)
    due = {
        receipt.message: started + tick * TICK_SECONDS
        for tick, receipts in enumerate(ticks)
        for receipt in receipts
    }
    return latencies(crowd, due)


@asynccontextmanager
async def _below(bench: Bench, opener: Opener, load: Load, peak: float) -> AsyncIterator[Run]:
    readers = Readers(NEVER_THE_SAME_READER)
    ticks_at_half = bench.size(1500, 10)
    async with seated(bench, opener, load, readers) as (gateway, crowd):

        async def at(share: float, ticks: int) -> Figures:
            per_tick = share * peak * TICK_SECONDS
            counts = [int((n + 1) * per_tick) - int(n * per_tick) for n in range(ticks)]
            receipts = _at_random(readers, load, [counts[0] or 1, *counts[1:]])
            offered = {"deliveries per second": share * peak * load.room_size}
            return offered | await _paced(gateway, crowd, receipts, load.room_size)

        async def run() -> Figures:
            light = await at(1 / 20, bench.size(200, 10))
            half = await at(1 / 2, ticks_at_half)
            return half | {f"{name}, at a twentieth": light[name] for name in ("p50 ms", P99)}

        await at(1 / 2, ticks_at_half)
        yield run


async def measure(bench: Bench) -> Comparison:
    load = bench.size(Load(100, 50), Load(4, 50))
    peer = partial(rivals.centrifugo, runtime=GO_RUNTIME)
    peaks = await take_turns(bench, {"peak": _peak(bench, peer, load)})
    [peak] = peaks["peak"].values()
    openers: dict[str, Opener] = {OURS: aftercommit, rivals.CENTRIFUGO: peer}
    table = await take_turns(
        bench, {name: _below(bench, opener, load, peak) for name, opener in openers.items()}
    )
    return Comparison(table[OURS][P99], table[rivals.CENTRIFUGO][P99], table)
