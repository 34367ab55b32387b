"""Notices that Redis has lost data and rebuilds it from the topics; erases withdrawn readers.

Every consumer watches, and a lease picks the one that works. The lease only saves effort: each
step is idempotent, and a step of an epoch that is over changes no phase.
"""

import asyncio
import secrets
from contextlib import suppress

import structlog

from aftercommit_common.errors import Outage
from aftercommit_common.kafka import Kafka

from . import metrics
from .intake import Intake
from .settings import Settings
from .store.markers import Markers
from .store.state import Phase, State

log = structlog.get_logger()

_POLL_SECONDS = 1
_LEASE_SECONDS = 10


class Recovery:
    def __init__(
        self, settings: Settings, kafka: Kafka, intake: Intake, markers: Markers, state: State
    ) -> None:
        self._settings, self._kafka, self._intake = settings, kafka, intake
        self._markers, self._state = markers, state
        self._owner = secrets.token_hex(8)
        self._has_seen_markers = False

    async def run(self) -> None:
        wake = self._intake.withdrawal_stored
        while True:
            wake.clear()
            with suppress(Outage):  # the readiness probe reports it
                status = await self._state.status()
                metrics.REBUILDING.set(status.phase is not Phase.READY)
                self._has_seen_markers |= status.has_revocations
                wanted = status.phase is not Phase.READY or status.erased < status.withdrawals
                if wanted and await self._state.lease(self._owner, _LEASE_SECONDS):
                    await self._work_under_lease()
            with suppress(TimeoutError):
                await asyncio.wait_for(wake.wait(), _POLL_SECONDS)

    async def _work_under_lease(self) -> None:
        work = asyncio.create_task(self._repair())
        try:
            while not (await asyncio.wait([work], timeout=_LEASE_SECONDS / 5))[0]:
                if not await self._state.lease(self._owner, _LEASE_SECONDS):
                    raise Outage("redis", "another replica has taken over the recovery")
                if (await self._state.status()).phase is Phase.LOST:
                    raise Outage("redis", "its data was lost again during recovery")
            work.result()
        except Outage as outage:
            log.warning("recovery_interrupted", cause=str(outage))
        finally:
            work.cancel()
            await asyncio.gather(work, return_exceptions=True)
            with suppress(Outage):
                await self._state.lease(self._owner, 0)

    async def _repair(self) -> None:
        status = await self._state.status()
        epoch = status.epoch
        first_start = False
        if not status.has_revocations:
            # Before Kafka is asked anything: a phase that stays LOST interrupts this work.
            epoch = await self._begin()
            first_start = await self._is_first_start()
            await self._rebuild_revocations(epoch)
        if status.phase is not Phase.READY and not first_start:
            await self._rebuild_markers()
        await self._erase_withdrawn(epoch)
        if status.phase is not Phase.READY:
            await self._state.advance(epoch, "phase", Phase.READY)
            self._has_seen_markers = True
            metrics.REBUILDING.set(0)
            log.info("rebuild_finished")

    async def _is_first_start(self) -> bool:
        """Then the consumer group is about to read the whole topic anyway."""
        if self._has_seen_markers:
            return False
        return not any((await self._kafka.committed([self._settings.cdc_topic])).values())

    async def _begin(self) -> str:
        log.info("rebuild_started")
        metrics.REBUILDS.inc()
        epoch = secrets.token_hex(8)
        await self._state.begin(epoch)
        return epoch

    async def _rebuild_revocations(self, epoch: str) -> None:
        async with self._kafka.read(self._settings.member_events_topic) as batches:
            async for records in batches:
                await self._intake.store_member_events(records, announce=False)
        await self._state.advance(epoch, "phase", Phase.MARKERS)

    async def _rebuild_markers(self) -> None:
        # Up to the end, not the committed offsets: a batch is written before it is committed.
        async with self._kafka.read(self._settings.cdc_topic) as batches:
            async for records in batches:
                await self._intake.store_changes(records, publish=False)

    async def _erase_withdrawn(self, epoch: str) -> None:
        status = await self._state.status()
        if status.erased < status.withdrawals:
            await self._state.fence(epoch, status.withdrawals)
            readers = await self._state.withdrawn_readers(status.erased, status.withdrawals)
            if readers:
                await self._markers.erase(readers)
            await self._state.advance(epoch, "erased", status.withdrawals)
