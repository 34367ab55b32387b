"""The wait for intake: a message is claimed only once the commands ahead of it are taken in."""

import asyncio
import time
from collections.abc import Sequence
from datetime import datetime

import structlog

from aftercommit_common.database import Database
from aftercommit_common.errors import Outage
from aftercommit_common.kafka import Kafka, Partition
from aftercommit_common.outbox import Backlog
from aftercommit_common.runtime import Runtime
from aftercommit_scheduler import metrics

log = structlog.get_logger()


class Horizon:
    """The database time up to which messages may be claimed.

    It moves to a moment once the consumer group has committed every offset that the topics had
    after that moment. Offsets are shared by all replicas, and no producer's clock enters into it.
    """

    def __init__(
        self,
        kafka: Kafka,
        database: Database,
        runtime: Runtime,
        topics: Sequence[str],
        wait_seconds: float,
    ) -> None:
        self._kafka = kafka
        self._database = database
        self._runtime = runtime
        self._topics = topics
        self._wait_seconds = wait_seconds
        self._horizon: datetime | None = None
        self._committed: dict[Partition, int] = {}

    async def gate(self, backlog: Backlog) -> dict[str, datetime] | None:
        """One wait covers every message that was due when it began, however many they are."""
        if self._horizon is None or (backlog.oldest_due_at or backlog.now) > self._horizon:
            with metrics.INTAKE_WAIT.time():
                await self._wait()
            if self._runtime.stopping.is_set():
                return None
            self._horizon = backlog.now
        return {"horizon": self._horizon}

    async def _wait(self) -> None:
        try:
            async with asyncio.timeout(self._wait_seconds):
                await self._until_taken_in()
        except TimeoutError:
            # If it was the database that held intake up, wait afresh when it is back.
            await self._database.probe()
            metrics.INTAKE_WAITS_ABANDONED.inc()
            log.warning("intake_wait_abandoned", seconds=self._wait_seconds)

    async def _until_taken_in(self) -> None:
        started = time.monotonic()
        ends = None
        while not self._runtime.stopping.is_set():
            try:
                ends = ends or await self._kafka.end_offsets(self._topics)
                if not self._has_passed(ends):
                    self._committed = await self._kafka.committed(self._topics)
                if self._has_passed(ends):
                    return
            except Outage:
                await self._runtime.pause(0.25)
            await self._runtime.pause(min(0.01 + (time.monotonic() - started) / 5, 0.25))

    def _has_passed(self, ends: dict[Partition, int]) -> bool:
        return all(self._committed.get(partition, 0) >= end for partition, end in ends.items())
