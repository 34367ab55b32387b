"""Asks each replica about itself once a second, as Kubernetes and Prometheus would."""

import asyncio
import re
import time
from collections.abc import Callable
from contextlib import suppress

import aiohttp

from chaos.deployment import Replica
from chaos.history import History, Sample

_SERIES = re.compile(r"^(\w+)(\{.*\})? (\S+)$", re.MULTILINE)
_ZERO_AT_REST = {
    "aftercommit_kafka_lag",
    "aftercommit_outbox_paused",
    "aftercommit_outbox_oldest_due_seconds",
    "aftercommit_redis_rebuilding",
    "aftercommit_thumbnail_open_deletions",
}
_TIMEOUT = aiohttp.ClientTimeout(total=3)


class Monitor:
    def __init__(self, http: aiohttp.ClientSession, history: History) -> None:
        self._http = http
        self._history = history

    async def follow(self, replica: Replica) -> None:
        while True:
            replica.revive()
            if replica.running:
                await self.sample(replica)
            await asyncio.sleep(1)

    async def sample(self, replica: Replica) -> Sample | None:
        """None if it does not answer."""
        try:
            async with self._http.get(f"{replica.process.ops_url}/readyz", timeout=_TIMEOUT) as r:
                ready = r.ok
            async with self._http.get(f"{replica.process.ops_url}/metrics", timeout=_TIMEOUT) as r:
                page = await r.text()
        except (aiohttp.ClientError, TimeoutError):
            return None
        sample = _sample(replica.name, ready, page)
        self._history.samples.append(sample)
        return sample

    async def until(
        self, replica: Replica, holds: Callable[[Sample | None], bool], seconds: float
    ) -> None:
        """Return when the replica's answer satisfies `holds`, or else after `seconds`."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not holds(await self.sample(replica)):
                    await asyncio.sleep(0.5)

    async def until_ready(self, replica: Replica, seconds: float) -> None:
        await self.until(replica, lambda sample: bool(sample and sample.ready), seconds)


def _sample(replica: str, ready: bool, page: str) -> Sample:
    up, alarms, resident_bytes, pauses = [], [], 0, 0
    for name, labels, value in _SERIES.findall(page):
        if name == "aftercommit_dependency_up":
            if float(value):
                up.append(labels.split('"')[1])
            else:
                alarms.append(f"{name}{labels} 0")
        elif name in _ZERO_AT_REST and float(value):
            alarms.append(f"{name}{labels} {value}")
        elif name == "process_resident_memory_bytes":
            resident_bytes = int(float(value))
        elif name == "aftercommit_kafka_pauses_total":
            pauses += int(float(value))
    return Sample(replica, time.time(), ready, tuple(up), tuple(alarms), resident_bytes, pauses)
