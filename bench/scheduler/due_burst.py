"""Messages to one device each, all with the same `send_at`, scheduled through Kafka ahead of it.
One replica sends them to the stand-in, with the send quota lifted. One run of each size."""

import asyncio
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.cpu import CpuMeter
from bench.harness import Bench, Table
from bench.scheduler.deployment import Deployment, StandIn


async def measure(bench: Bench) -> Table:
    table = {}
    with TemporaryDirectory() as folder, bench.sandbox() as box:
        deployment = Deployment(box, StandIn(box, Path(folder)))
        await deployment.register_members()
        intake_rate = 4000.0
        for pushes in bench.size((10_000, 100_000), (2000, 20_000)):
            due = time.time() + 1 + 1.2 * pushes / intake_rate
            commands = [deployment.message(due) for _ in range(pushes)]
            before, started = deployment.settled("results"), time.monotonic()
            await deployment.take_in(commands)
            intake_rate = pushes / (time.monotonic() - started)
            await asyncio.sleep(due - time.time())
            with CpuMeter(service=[deployment.service], postgres=[bench.stack.postgres]) as cpu:
                await deployment.until_settled("results", before + pushes)
            arrived = deployment.arrivals(pushes).values()
            table[f"{pushes:,} messages"] = {
                "commands taken in a second": intake_rate,
                "s to the first push": min(arrived) - due,
                "s to the last push": max(arrived) - due,
                "service µs a push": cpu.seconds["service"] / pushes * 1e6,
                "PostgreSQL µs a push": cpu.seconds["postgres"] / pushes * 1e6,
            }
    return table
