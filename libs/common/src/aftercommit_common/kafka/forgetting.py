"""Forgetting what no replay of a topic can bring up again."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import timedelta

import structlog

from aftercommit_common.errors import Outage
from aftercommit_common.kafka.cluster import Cluster

_INTERVAL_SECONDS = 600
_RETRY_SECONDS = 30
_MARGIN = timedelta(days=1)

log = structlog.get_logger()


async def keep_purging(
    cluster: Cluster, topic: str, at_least: timedelta, purge: Callable[[timedelta], Awaitable[None]]
) -> None:
    """Until cancelled, call `purge` with the age past which a record can be forgotten.

    Retention is read afresh each time. Nothing is purged while it is unknown, or has no end.
    """
    while True:
        try:
            if (retention := await cluster.retention(topic)) is not None:
                await purge(max(at_least, retention + _MARGIN))
            await asyncio.sleep(_INTERVAL_SECONDS)
        except Outage as outage:
            log.warning("purge_skipped", cause=str(outage))
            await asyncio.sleep(_RETRY_SECONDS)
