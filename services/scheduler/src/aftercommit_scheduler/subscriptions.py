"""The outbox of subscriptions: it makes FCM agree with one desired state per device and topic.

The outbox never runs a row twice at once, and runs it again if it changed meanwhile. So a
subscribe and the unsubscribe that follows it reach FCM in that order.
"""

import asyncio
from collections.abc import Sequence

from aftercommit_common.database import Connection, Database
from aftercommit_common.errors import Outage
from aftercommit_common.outbox import (
    Batch,
    Done,
    Fail,
    Outbox,
    Outcome,
    Pause,
    Postpone,
    Retry,
    Row,
    Settled,
)
from aftercommit_scheduler import fcm
from aftercommit_scheduler.calls import tallied
from aftercommit_scheduler.statements import plan_by_key

REPEAT_SECONDS = 60.0
LANDING_SECONDS = 30.0
"""How long a subscribe that got no answer is taken to be still on its way."""


class Subscription(Row):
    device_key: str
    address: str
    topic: str
    wanted: bool
    pending: bool
    subscribed: bool
    seconds_since_unanswered: float | None


async def _on_settle(connection: Connection, settled: Sequence[Settled[Subscription]]) -> None:
    if ids := [one.row.id for one in settled if one.status == "DONE" and not one.row.wanted]:
        await plan_by_key(connection)
        await connection.execute("DELETE FROM subscriptions WHERE id = ANY (%b::bigint[])", [ids])
    # An outcome's own columns would be lost if the member has left during the attempt.
    if ids := [one.row.id for one in settled if one.outcome.unknown and one.row.wanted]:
        await plan_by_key(connection)
        await connection.execute(
            "UPDATE subscriptions SET unanswered_at = now() WHERE id = ANY (%b::bigint[])", [ids]
        )


OUTBOX = Outbox(
    "subscriptions",
    Subscription,
    expressions={"seconds_since_unanswered": "date_part('epoch', now() - t.unanswered_at)"},
    on_settle=_on_settle,
    keep_done=None,
    keep_failed=None,
    shown=["device_key", "topic", "wanted"],
)


def outcome_of(row: Subscription, result: fcm.Result) -> Outcome:
    confirmed = {
        "pending": False,
        "subscribed": row.wanted and result.outcome is fcm.Outcome.ACCEPTED,
    }
    since = row.seconds_since_unanswered
    match result.outcome:
        case fcm.Outcome.OUTAGE:
            outage = Outage("fcm", result.cause, result.retry_after_seconds)
            return Pause(outage, unknown=result.unknown)
        case fcm.Outcome.RETRY:
            return Retry(result.cause, result.retry_after_seconds or 0, unknown=result.unknown)
        case fcm.Outcome.REFUSED if row.wanted:
            return Fail(result.cause)
        # Only for a device that FCM never subscribed is a refusal as good as an unsubscribe.
        case fcm.Outcome.REFUSED if row.subscribed:
            return Retry(result.cause)
        case fcm.Outcome.ACCEPTED if (
            not row.wanted and since is not None and since < LANDING_SECONDS
        ):
            return Postpone(LANDING_SECONDS - since)
        # An earlier request that got no answer may yet land, after this one. Have the last word.
        case fcm.Outcome.ACCEPTED if row.outcome_unknown and row.pending:
            return Postpone(REPEAT_SECONDS, columns=confirmed)
    return Done(columns=confirmed)


async def reconcile(client: fcm.Client, database: Database, batch: Batch[Subscription]) -> None:
    async with tallied(database, "subscription") as tally, asyncio.TaskGroup() as group:

        async def change(row: Subscription) -> None:
            call = client.subscribe if row.wanted else client.unsubscribe
            result = await call(row.address, row.topic)
            # An unsubscribe's NOT_FOUND could be about the subscription, and not the device.
            tally.add(result, row.device_key if row.wanted else None)
            batch.settle(row, outcome_of(row, result))

        for row in batch.rows:
            group.create_task(change(row))
