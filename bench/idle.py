"""Each service is started alone, and timed until `/readyz` answers. Then all four are left
connected to their servers with nothing to do. 10 ms of CPU a second is 1% of a core.
"""

import asyncio
import secrets
import time
from functools import partial

from bench.cpu import CpuMeter, memory_bytes
from bench.harness import Bench, Figures, Table
from devstack.folders import RUN
from devstack.service import Service, run_command
from devstack.system import System
from devstack.wiring import REPLICAS

SETTLE_SECONDS = 2


async def _start(replica: Service) -> Figures:
    replica.terminate()
    started = time.perf_counter()
    replica.start().ready()
    return {
        "seconds to ready": time.perf_counter() - started,
        "CPU-seconds to ready": replica.cpu_seconds(),
    }


async def measure(bench: Bench) -> Table:
    system = System(RUN / "private" / f"idle-{secrets.token_hex(4)}")
    try:
        system.up(services=False)
        system.stack.connect.stop()  # Its heartbeats would be work.
        replicas = {name: system.replica(name) for name in REPLICAS}
        for name, replica in replicas.items():
            if "AFTERCOMMIT_DATABASE_URL" in replica.env:
                run_command(f"aftercommit-{name} migrate", replica.env, check=True)
        table = await bench.alternate({name: partial(_start, r) for name, r in replicas.items()})
        await asyncio.sleep(SETTLE_SECONDS)
        with CpuMeter(**{name: [replica] for name, replica in replicas.items()}) as cpu:
            await asyncio.sleep(bench.size(15, 1))
        for name, replica in replicas.items():
            table[name]["idle CPU, ms a second"] = 1000 * cpu.seconds[name] / cpu.wall_seconds
            table[name]["idle MiB"] = memory_bytes([replica]) / 2**20
        return table
    finally:
        system.erase()
