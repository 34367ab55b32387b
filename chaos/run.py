"""One run: rounds of load and faults, each followed by a wait for the system to come to rest."""

import asyncio
import math
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from random import Random

import aiohttp

from chaos import checker
from chaos.broker import Broker
from chaos.deployment import Deployment
from chaos.faults import Faults
from chaos.history import History
from chaos.load.application import Application
from chaos.load.deletes import Deletes
from chaos.load.workload import Workload
from chaos.monitor import Monitor
from chaos.observer import Observer
from chaos.plan import Round
from devstack.console import progress

_ROUND_SECONDS = 900
"""The most that a round may take beyond its planned time."""


class _Over(Exception):
    """Ends the tasks that run for good."""


async def run(
    deployment: Deployment,
    history: History,
    rounds: Sequence[Round],
    rng: Random,
    patience_seconds: float,
) -> None:
    """Fill `history`. A round that does not come to rest is the last: a later one could mask it."""
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(32))
    connector = aiohttp.TCPConnector(limit=0)
    async with (
        aiohttp.ClientSession(connector=connector) as http,
        Broker(deployment.env["KAFKA_BOOTSTRAP"], history) as broker,
        Deletes(app := Application(deployment, history, broker, http)) as deletes,
    ):
        try:
            async with asyncio.TaskGroup() as background:
                monitor = Monitor(http, history)
                for replica in deployment.replicas:
                    background.create_task(monitor.follow(replica))
                load = Workload(app, deletes, background, rng)
                observer = Observer(app, load, monitor)
                faults = Faults(app, load, monitor, observer)
                for each in rounds:
                    started = time.monotonic()
                    await _play(each, history, load, faults)
                    played = time.monotonic()
                    at_rest = not history.obstacle and await _rests(
                        history, observer, patience_seconds
                    )
                    progress(
                        f"{each.name}: {played - started:.0f} s, then"
                        f" {time.monotonic() - played:.0f} s {'to' if at_rest else 'and no'} rest."
                        f" So far {len(history.faults)} faults, {history.events:,} events"
                    )
                    if not at_rest:
                        break
                raise _Over
        except* _Over:
            pass


async def _play(each: Round, history: History, load: Workload, faults: Faults) -> None:
    started, enough = time.time(), history.events + each.events
    stop = asyncio.Event()
    history.obstacle = f"the load or the faults of {each.name} could not finish"
    with suppress(TimeoutError):
        async with asyncio.timeout(each.seconds + _ROUND_SECONDS), asyncio.TaskGroup() as group:
            group.create_task(load.run(stop))
            lanes = [group.create_task(faults.run(lane)) for lane in each.lanes]
            await asyncio.gather(asyncio.sleep(each.seconds), *lanes)
            while history.events < enough:
                await asyncio.sleep(0.2)
            stop.set()
            if each.seconds:
                history.soak = started, time.time()
        history.obstacle = None


async def _rests(history: History, observer: Observer, patience_seconds: float) -> bool:
    """Wait for as long as what is still open keeps getting less."""
    fewest, progressed_at = math.inf, time.monotonic()
    while time.monotonic() < progressed_at + patience_seconds:
        await observer.observe()
        if not (still_open := checker.unsettled(history)):
            return True
        if not history.obstacle and len(still_open) < fewest:
            fewest, progressed_at = len(still_open), time.monotonic()
        await asyncio.sleep(2)
    return False
