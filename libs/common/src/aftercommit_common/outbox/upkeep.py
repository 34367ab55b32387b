"""The chores beside the work: reopen expired leases, purge old rows, measure the backlog."""

import asyncio
import math
import time
from typing import Any

import structlog

from aftercommit_common.database import Database
from aftercommit_common.errors import Outage
from aftercommit_common.outbox import metrics
from aftercommit_common.outbox.store import PURGE_ROWS, Store
from aftercommit_common.outbox.table import Outbox

log = structlog.get_logger()

SLOW_CHORE_SECONDS = 10.0
GRACE_SECONDS = 3.0
"""After a database outage, the time that live workers get to write the answers they still hold."""
COUNT_AT_MOST = 100_000


async def keep_up(store: Store[Any], name: str, poll_seconds: float) -> None:
    """Run until cancelled. Every replica may do this at once."""
    slow_chores_at = 0.0
    database_was_out = False
    while True:
        try:
            backlog = await store.backlog()
            waited = backlog.now - (backlog.oldest_due_at or backlog.now)
            metrics.OLDEST_DUE.labels(name).set(waited.total_seconds())
            if database_was_out:
                await asyncio.sleep(GRACE_SECONDS)
                database_was_out = False
            if reopened := await store.reopen_expired():
                log.warning("outbox_leases_expired", outbox=name, rows=reopened)
                metrics.EXPIRED.labels(name).inc(reopened)
            if time.monotonic() >= slow_chores_at:
                slow_chores_at = time.monotonic() + SLOW_CHORE_SECONDS
                metrics.DUE.labels(name).set(await store.count("OPEN", COUNT_AT_MOST))
                metrics.FAILED.labels(name).set(await store.count("FAILED", COUNT_AT_MOST))
                # Faster than any worker finishes rows, yet with time left for the other chores.
                await _purge(store, name, SLOW_CHORE_SECONDS / 2)
        except Outage:
            database_was_out = True
        await asyncio.sleep(poll_seconds)


async def purge_all(database: Database, outbox: Outbox[Any]) -> None:
    """Delete every row that is past keeping, for a service that decides that as it runs."""
    await _purge(Store(database, outbox), outbox.table, math.inf)


async def _purge(store: Store[Any], name: str, seconds: float) -> None:
    until = time.monotonic() + seconds
    purged = PURGE_ROWS
    while purged >= PURGE_ROWS and time.monotonic() < until:
        purged = await store.purge()
        metrics.PURGED.labels(name).inc(purged)
