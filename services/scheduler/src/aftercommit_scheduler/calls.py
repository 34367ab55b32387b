"""What every batch of calls to FCM leaves behind: counts, and devices to retire."""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aftercommit_common.database import Database
from aftercommit_scheduler import fcm, metrics, resolution, roster
from aftercommit_scheduler.statements import STEP_ROWS, alone


class Tally:
    def __init__(self) -> None:
        self.outcomes: list[fcm.Outcome] = []
        self.dead: set[str] = set()

    def add(self, result: fcm.Result, device_key: str | None) -> None:
        self.outcomes.append(result.outcome)
        if device_key and result.outcome is fcm.Outcome.DEAD_TOKEN:
            self.dead.add(device_key)


@asynccontextmanager
async def tallied(database: Database, call: str) -> AsyncIterator[Tally]:
    """A dead device that a crash keeps from being retired is met, and retired, the next time.

    Steps that a crash leaves hold no message back, and go with the next change to the roster.
    """
    tally = Tally()
    yield tally
    for outcome, count in Counter(tally.outcomes).items():
        metrics.FCM_CALLS.labels(call, outcome.value).inc(count)
    if tally.dead:
        async with alone(database) as connection:
            metrics.RETIRED.inc(await roster.retire(connection, tally.dead))
            more = await resolution.step_for_dead_devices(connection, STEP_ROWS)
        while more:
            async with alone(database) as connection:
                more = await resolution.step_for_dead_devices(connection, STEP_ROWS)
