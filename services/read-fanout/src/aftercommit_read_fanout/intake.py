"""Kafka's side: change events become markers, and member events become revocations."""

import asyncio
import time
from collections.abc import Sequence

from aftercommit_common.errors import Outage, Refused
from aftercommit_common.kafka import DeadLetter, Record
from aftercommit_common.member_events import MemberWithdrawn, decode_member_event

from . import metrics
from .cdc.decoder import Decoded, Decoder
from .ids import parse_id
from .store.markers import Markers
from .store.state import Revocation, State

_REBUILD_WAIT_SECONDS = 5


class Intake:
    def __init__(self, decoder: Decoder, markers: Markers, state: State) -> None:
        self.withdrawal_stored = asyncio.Event()
        self._decoder, self._markers, self._state = decoder, markers, state
        # A copy of Redis's log of withdrawn readers. Redis refuses a write made with a stale
        # copy, so the check is exact and still costs no round trip.
        self._epoch = ""
        self._withdrawals = 0
        self._withdrawn: dict[str, int] = {}
        self._refreshing = asyncio.Lock()

    async def on_changes(self, records: Sequence[Record]) -> list[DeadLetter]:
        decoded = await self.store_changes(records, publish=True)
        metrics.CDC_ROWS.inc(len(records) - decoded.skipped.total() - len(decoded.refused))
        for reason, count in decoded.skipped.items():
            metrics.CDC_SKIPPED.labels(reason).inc(count)
        return [DeadLetter(record, cause) for record, cause in decoded.refused]

    async def on_member_events(self, records: Sequence[Record]) -> list[DeadLetter]:
        return await self.store_member_events(records, announce=True)

    async def store_changes(self, records: Sequence[Record], *, publish: bool) -> Decoded:
        give_up_at = time.monotonic() + _REBUILD_WAIT_SECONDS
        while True:
            decoded = self._decoder.decode(records, self._withdrawn)
            if not decoded.receipts:
                return decoded
            risen = await self._markers.raise_to(
                decoded.receipts, epoch=self._epoch, withdrawals=self._withdrawals, publish=publish
            )
            if risen is not None:
                if publish:
                    metrics.MARKERS_RAISED.inc(risen)
                return decoded
            if time.monotonic() > give_up_at:
                raise Outage("redis", "revocations are being rebuilt")
            if not await self._refresh():
                await asyncio.sleep(0.1)

    async def store_member_events(
        self, records: Sequence[Record], *, announce: bool
    ) -> list[DeadLetter]:
        revocations, dead = [], []
        for record in records:
            try:
                if revocation := _revocation(record):
                    revocations.append(revocation)
            except Refused as refusal:
                dead.append(DeadLetter(record, str(refusal)))
        if revocations:
            await self._state.revoke(revocations, announce=announce)
        if any(revocation.reader for revocation in revocations):
            self.withdrawal_stored.set()
        return dead

    async def _refresh(self) -> bool:
        """Brings the copy of the log up to date. False while the log itself is incomplete."""
        async with self._refreshing:
            status = await self._state.status()
            same_epoch = status.epoch == self._epoch
            if not status.has_revocations:
                return False
            start = self._withdrawals if same_epoch else 0
            news = await self._state.withdrawn_readers(start, status.withdrawals)
            if same_epoch:
                self._withdrawn.update(news)
            else:
                self._withdrawn = news
            self._epoch, self._withdrawals = status.epoch, status.withdrawals
            return True


def _revocation(record: Record) -> Revocation | None:
    if (event := decode_member_event(record)) is None:
        return None
    at_ms = max(0, round(event.at.timestamp() * 1000))
    if isinstance(event, MemberWithdrawn):
        return Revocation(event.member_id, at_ms, reader=event.reader)
    if (room := parse_id(event.room_no)) is None:
        raise Refused("room_no must be an integer from 0 to 2^64-1")
    return Revocation(event.member_id, at_ms, room)
