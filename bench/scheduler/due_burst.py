"""Messages to one device each, all with the same `send_at`, scheduled through Kafka ahead of it.
One replica sends them to the stand-in."""

import asyncio
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.cpu import CpuMeter
from bench.harness import Bench, Figures, Incomplete, Table
from bench.scheduler.deployment import Deployment, StandIn


async def measure(bench: Bench) -> Table:
    with TemporaryDirectory() as folder, bench.sandbox() as box:
        deployment = Deployment(box, StandIn(box, Path(folder)))
        await deployment.register_members()
        # A trial tells how far ahead a burst must be scheduled for intake to end before it is due.
        trial = bench.size(10_000, 2000)
        seconds_each = await _schedule(deployment, trial, time.time() + 86_400) / trial
        return await bench.alternate(
            {
                f"{pushes:,} messages": partial(
                    _run, bench, deployment, pushes, 2 + 1.5 * pushes * seconds_each
                )
                for pushes in bench.size((10_000, 100_000), (2000, 20_000))
            }
        )


async def _schedule(deployment: Deployment, pushes: int, due: float) -> float:
    """Gives the seconds until all are taken in."""
    started = time.monotonic()
    await deployment.take_in(deployment.message(due) for _ in range(pushes))
    return time.monotonic() - started


async def _run(bench: Bench, deployment: Deployment, pushes: int, lead_seconds: float) -> Figures:
    before, due = deployment.settled("results"), time.time() + lead_seconds
    intake_seconds = await _schedule(deployment, pushes, due)
    if time.time() > due:
        raise Incomplete("the messages fell due before all were taken in: is the machine busy?")
    await asyncio.sleep(due - time.time())
    with CpuMeter(service=[deployment.service], postgres=[bench.stack.postgres]) as cpu:
        await deployment.until_settled("results", before + pushes)
    arrived = deployment.arrivals(pushes).values()
    return {
        "commands produced and taken in a second": pushes / intake_seconds,
        "s to the first push": min(arrived) - due,
        "s to the last push": max(arrived) - due,
        "service µs a push": cpu.seconds["service"] / pushes * 1e6,
        "PostgreSQL µs a push": cpu.seconds["postgres"] / pushes * 1e6,
    }
