"""The same backlog of one-row updates as in `cdc_ingest`, shared by replicas in the consumer role.
With more replicas than cores this shows what a record costs, and not how fast they could go.
"""

from functools import partial

from bench.cpu import CpuMeter
from bench.fanout.feed import open_feed
from bench.fanout.gateways import READ_FANOUT, settings
from bench.fanout.ingest import Updates, records, rows_counted
from bench.harness import Bench, Figures, Incomplete, Table

CONSUMERS, REDIS = "consumers' µs per record", "Redis µs per record"


async def _run(bench: Bench, replicas: int) -> Figures:
    updates, rows, warm_up = Updates(), bench.size(84_000, 2400), 1200
    with bench.sandbox() as box:
        env = settings(box)
        services = [box.spawn(f"{READ_FANOUT} --role consumer", env) for _ in range(replicas)]
        for service in services:
            service.ready()
        async with open_feed(bench.stack.kafka.bootstrap, str(env["CDC_TOPIC"])) as feed:
            await feed.prepare(records(updates.make(warm_up)))()
            await rows_counted(services, warm_up)
            send = feed.prepare(records(updates.make(rows)))
            with CpuMeter(consumers=services, redis=[bench.stack.redis]) as cpu:
                await send()
                await rows_counted(services, warm_up + rows)
        shares = [service.metric("aftercommit_cdc_rows_total") for service in services]
    if not all(shares):
        raise Incomplete("a replica got no partition")
    return {
        CONSUMERS: 1e6 * cpu.seconds["consumers"] / rows,
        REDIS: 1e6 * cpu.seconds["redis"] / rows,
        "busiest replica's share, %": 100 * max(shares) / sum(shares),
    }


async def measure(bench: Bench) -> Table:
    return await bench.alternate(
        {f"{n} consumer{'s' * (n > 1)}": partial(_run, bench, n) for n in (1, 2, 4)}
    )
