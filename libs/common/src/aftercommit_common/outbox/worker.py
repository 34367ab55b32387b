"""The loop that claims due rows, hands them to a handler and writes what it answers."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from random import Random
from typing import Any, Generic

import structlog

from aftercommit_common.database import Database
from aftercommit_common.errors import Outage
from aftercommit_common.outbox import metrics
from aftercommit_common.outbox.batch import Batch, Handler
from aftercommit_common.outbox.outcomes import (
    Backoff,
    Crashed,
    Fail,
    Outcome,
    Pause,
    Postpone,
    Retry,
    change_for,
)
from aftercommit_common.outbox.settings import OutboxSettings
from aftercommit_common.outbox.store import SUSPECT_CRASHES, Backlog, Store
from aftercommit_common.outbox.table import Outbox, R
from aftercommit_common.outbox.upkeep import keep_up
from aftercommit_common.runtime import Runtime

log = structlog.get_logger()

PARK_CRASHES = SUSPECT_CRASHES + 3
HANDLER_SHARE_OF_LEASE = 0.8
FLUSH_SECONDS = 0.1
"""The longest that an answer waits to be written while the rest of its batch runs."""
OUTAGE_BACKOFF = Backoff(0.25, 5.0)
RETURNING_SECONDS = 5.0
HELD_BACK_BACKOFF = Backoff(0.01, 0.25)

Gate = Callable[[Backlog], Awaitable[Mapping[str, Any] | None]]
"""Awaited before each claim, and only when a row is due. It may wait. It returns the parameters
of `claim_where`, or None to claim nothing this time."""


class Worker(Generic[R]):
    """Runs up to `concurrency` batches at a time. Any number of replicas may share a table."""

    def __init__(
        self,
        database: Database,
        outbox: Outbox[R],
        handler: Handler[R],
        settings: OutboxSettings,
        *,
        batch_size: int = 2000,
        concurrency: int = 2,
        gate: Gate | None = None,
    ) -> None:
        self._database = database
        self._store = Store(database, outbox)
        self._name = outbox.table
        self._handler = handler
        self._gate = gate
        self._batch_size = batch_size
        self._claim_size = batch_size
        self._concurrency = concurrency
        self._lease_seconds = settings.outbox_lease_seconds
        self._poll_seconds = settings.outbox_poll_seconds
        self._backoff = Backoff(
            settings.outbox_retry_base_seconds, settings.outbox_retry_cap_seconds
        )
        self._rng = Random()
        self._woken = asyncio.Event()
        self._running: set[asyncio.Task[None]] = set()
        self._outages = 0
        self._paused_until = 0.0
        self._empty_claims = 0

    def start(self, runtime: Runtime) -> None:
        runtime.spawn(f"outbox {self._name}", self.run(runtime.stopping))

    def wake(self) -> None:
        """Look for due rows now, as when something that `claim_where` reads has changed."""
        self._woken.set()

    async def run(self, stopping: asyncio.Event) -> None:
        """Work until `stopping` is set, then finish and settle the batches in hand."""
        metrics.PAUSED.labels(self._name).set(0)
        async with asyncio.TaskGroup() as batches:
            companions = [
                batches.create_task(keep_up(self._store, self._name, self._poll_seconds)),
                batches.create_task(self._database.listen(self._name, self.wake)),
                batches.create_task(stopping.wait()),
            ]
            companions[-1].add_done_callback(lambda _: self.wake())
            while not stopping.is_set():
                self._woken.clear()
                try:
                    idle_seconds = await self._step(batches, stopping)
                except Outage as outage:
                    self._pause(outage)
                    continue
                if idle_seconds > 0:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(idle_seconds):
                            await self._woken.wait()
            for companion in companions:
                companion.cancel()

    async def _step(self, batches: asyncio.TaskGroup, stopping: asyncio.Event) -> float:
        """Start a batch if one can start. Returns how long there will be nothing to do."""
        if (pause_left := self._paused_until - time.monotonic()) > 0:
            return pause_left
        if len(self._running) >= (1 if self._outages else self._concurrency):
            return self._poll_seconds
        backlog = await self._store.backlog()
        idle_seconds = min(self._poll_seconds, backlog.seconds_to_next or self._poll_seconds)
        if backlog.oldest_due_at is None:
            # Rows that met an outage fall due just after its pause. Only they can tell it is over.
            if not (self._running or 0 < (backlog.seconds_to_next or 0) < RETURNING_SECONDS):
                self._resume()
            return idle_seconds
        if backlog.suspects and self._running:
            return self._poll_seconds  # A suspect runs with nothing else of its outbox beside it.

        parameters = await self._gate(backlog) if self._gate else {}
        if parameters is not None and backlog.suspects and not stopping.is_set():
            claimed_at = time.monotonic()
            if rows := await self._store.claim(1, self._lease_seconds, parameters, suspects=True):
                await self._work(rows, claimed_at)
                idle_seconds = 0
        rows = []
        claimed_at = time.monotonic()
        if parameters is not None and not stopping.is_set() and claimed_at >= self._paused_until:
            rows = await self._store.claim(self._claim_size, self._lease_seconds, parameters)
        if not rows:
            self._empty_claims += 1
            return min(idle_seconds, HELD_BACK_BACKOFF.delay_seconds(self._empty_claims, self._rng))

        self._empty_claims = 0
        lateness = backlog.now - backlog.oldest_due_at
        metrics.LATENESS.labels(self._name).observe(lateness.total_seconds())
        task = batches.create_task(self._work(rows, claimed_at))
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        task.add_done_callback(lambda _: self.wake())
        return 0

    async def _work(self, rows: Sequence[R], claimed_at: float) -> None:
        batch = Batch(rows)
        outage_met = False
        async with asyncio.TaskGroup() as group:
            handling = group.create_task(self._handle(batch, claimed_at))
            finished = False
            while not finished:
                finished = bool((await asyncio.wait([handling], timeout=FLUSH_SECONDS))[0])
                answers = batch.take_answers()
                outages = [outcome.outage for _, outcome in answers if isinstance(outcome, Pause)]
                if outages:
                    outage_met = True
                    self._pause(max(outages, key=lambda outage: outage.retry_after_seconds or 0))
                if answers:
                    await self._write(answers)
        if not outage_met and claimed_at >= self._paused_until:
            self._resume()
        seconds = time.monotonic() - claimed_at
        if not outage_met and seconds < self._lease_seconds * HANDLER_SHARE_OF_LEASE / 2:
            self._claim_size = min(self._batch_size, max(self._claim_size, 2 * len(rows)))
        metrics.BATCH_SECONDS.labels(self._name).observe(seconds)

    async def _handle(self, batch: Batch[R], claimed_at: float) -> None:
        """Leave every row of the batch with an answer, whatever the handler does."""
        if (crashes := batch.rows[0].crash_count) >= PARK_CRASHES:
            log.error("outbox_row_parked", outbox=self._name, id=batch.rows[0].id)
            metrics.PARKED.labels(self._name).inc()
            batch.settle_rest(Fail(f"parked: {crashes} attempts ended without an outcome"))
            return
        deadline = claimed_at + self._lease_seconds * HANDLER_SHARE_OF_LEASE
        # A process that was frozen since the claim must not act on rows it may have lost.
        if time.monotonic() >= deadline:
            batch.settle_rest(Postpone(0))
            return
        timeout = asyncio.timeout(deadline - time.monotonic())
        error = "the handler gave no outcome"
        try:
            async with timeout:
                await self._handler(batch)
        except Outage as outage:
            batch.settle_rest(Pause(outage))
        except Exception as raised:
            if not timeout.expired():
                log.exception("outbox_handler_failed", outbox=self._name, rows=len(batch.rows))
                error = repr(raised)
        if timeout.expired():
            # A dependency that hangs or crawls is no fault of the rows. Fewer may fit in a lease.
            self._claim_size = max(1, min(self._claim_size, len(batch.rows) // 2))
            batch.settle_rest(Pause(Outage("handler", "a batch outran its lease"), unknown=True))
        # Only a row that ran alone is known to be the one at fault.
        verdict = Retry if len(batch.rows) == 1 else Crashed
        batch.settle_rest(verdict(error, unknown=True))

    async def _write(self, answers: Sequence[tuple[R, Outcome]]) -> None:
        """Outlast a database outage: an answer that is dropped would repeat its work."""
        pause_seconds = max(0.0, self._paused_until - time.monotonic())
        changes = [
            (row, outcome, change_for(row, outcome, self._backoff, pause_seconds, self._rng))
            for row, outcome in answers
        ]
        while True:
            try:
                settled = await self._store.settle(changes)
                break
            except Outage as outage:
                log.warning("outbox_settle_waits", outbox=self._name, cause=str(outage))
                await asyncio.sleep(OUTAGE_BACKOFF.delay_seconds(1, self._rng))
            except Exception:
                if len(answers) == 1:  # Its lease will expire.
                    log.exception("outbox_settle_failed", outbox=self._name, id=answers[0][0].id)
                else:  # One answer that cannot be written must not cost the others theirs.
                    await self._write(answers[: len(answers) // 2])
                    await self._write(answers[len(answers) // 2 :])
                return
        metrics.FENCED.labels(self._name).inc(len(answers) - len(settled))
        kinds = Counter(Fail if one.status == "FAILED" else type(one.outcome) for one in settled)
        for kind, count in kinds.items():
            metrics.SETTLED.labels(self._name, kind.__name__.lower()).inc(count)
        if kinds[Fail]:
            example = next(one.row.id for one in settled if one.status == "FAILED")
            log.warning("outbox_rows_failed", outbox=self._name, rows=kinds[Fail], id=example)

    def _pause(self, outage: Outage) -> None:
        now = time.monotonic()
        if now >= self._paused_until:
            self._paused_until = now + OUTAGE_BACKOFF.delay_seconds(self._outages, self._rng)
            self._outages += 1
            log.warning("outbox_paused", outbox=self._name, cause=str(outage))
        self._paused_until = max(self._paused_until, now + (outage.retry_after_seconds or 0))
        metrics.PAUSED.labels(self._name).set(1)

    def _resume(self) -> None:
        if self._outages:
            self._outages = 0
            log.info("outbox_resumed", outbox=self._name)
            metrics.PAUSED.labels(self._name).set(0)
