"""The time from `send_at` until the stand-in has the push, for messages that fall due evenly, 300
a second. It must not grow with the number of messages that wait for a later day. Those are copies
of one scheduled message, made in SQL; the measured ones come through Kafka. Each size has its own
database and replica, and they take turns."""

import time
from functools import partial
from pathlib import Path
from statistics import quantiles
from tempfile import TemporaryDirectory

import psycopg

from bench.harness import Bench, Figures, Table
from bench.scheduler.deployment import Deployment, StandIn
from bench.scheduler.workload import MEMBERS

PER_SECOND = 300
LEAD_SECONDS = 1.5
DAY_SECONDS = 86_400

_COPIES = """
    INSERT INTO scheduler.messages
        (message_id, member_id, send_at, due_at, expires_at, push, issued, first_issued)
    SELECT 'future-' || n, n %% %(members)s, send_at + later, due_at + later, expires_at + later,
        push, issued, first_issued
    FROM (SELECT * FROM scheduler.messages LIMIT 1) model, generate_series(2, %(rows)s::int) n,
        make_interval(secs => n) later
"""


async def measure(bench: Bench) -> Table:
    with TemporaryDirectory() as folder, bench.sandbox() as box:
        fcm = StandIn(box, Path(folder))
        sizes = bench.size((100_000, 1_000_000), (10_000, 100_000))
        deployments = {rows: Deployment(box, fcm) for rows in sizes}
        for rows, deployment in deployments.items():
            await deployment.register_members()
            await deployment.take_in([deployment.message(time.time() + DAY_SECONDS)])
            with psycopg.connect(deployment.database_url, autocommit=True) as connection:
                connection.execute(_COPIES, {"rows": rows, "members": MEMBERS})
                # Or the upkeep after this bulk load would run during the measurement.
                connection.execute("VACUUM ANALYZE scheduler.messages")
                connection.execute("CHECKPOINT")
        return await bench.alternate(
            {
                f"{rows:,} future messages": partial(_run, deployment, bench.size(1500, 300))
                for rows, deployment in deployments.items()
            }
        )


async def _run(deployment: Deployment, pushes: int) -> Figures:
    start = time.time() + LEAD_SECONDS
    due = [start + number / PER_SECOND for number in range(pushes)]
    commands = [deployment.message(send_at) for send_at in due]
    before = deployment.settled("results")
    await deployment.send(commands)
    await deployment.until_settled("results", before + pushes, pause_seconds=1)
    arrived = deployment.arrivals(pushes)
    late_ms = [
        (arrived[str(command["message_id"])] - send_at) * 1000
        for command, send_at in zip(commands, due, strict=True)
    ]
    cuts = quantiles(late_ms, n=100)
    return {"ms at p50": cuts[49], "ms at p99": cuts[98]}
