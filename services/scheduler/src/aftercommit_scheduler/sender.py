"""The outbox of messages: what a claim reads, and the handler that sends."""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, cast

from aftercommit_common import tracing
from aftercommit_common.database import Connection, Database
from aftercommit_common.outbox import Batch, Outbox, Settled
from aftercommit_scheduler import fcm, messages, metrics, resolution, results, verdicts
from aftercommit_scheduler.calls import tallied
from aftercommit_scheduler.statements import plan_by_key
from aftercommit_scheduler.verdicts import Message

_TOPIC = "coalesce(t.topic, (SELECT topic FROM groups WHERE group_id = t.group_id))"

# A removal that goes in steps may not have marked the message yet, so its rule is applied here too.
# The rest hold only at the due time: a rejoin before then undoes them. Someone who was never in
# the group has not left it.
_DISMISSAL = f"""coalesce(t.dismissal, {messages.DISMISSAL},
    CASE WHEN t.send_at <= now() THEN coalesce(
    (SELECT 'member_withdrawn' FROM withdrawals
     WHERE member_id = t.about_member_id AND NOT outlives(returned, withdrawn)),
    (SELECT CASE WHEN NOT active THEN 'member_left' END FROM memberships
     WHERE member_id = t.about_member_id AND group_id = t.group_id),
    CASE WHEN t.group_id IS NOT NULL AND (
        SELECT true FROM memberships WHERE group_id = t.group_id AND active LIMIT 1) IS NULL
    THEN 'group_empty' END) END)"""

_DEVICES = """ARRAY(
    SELECT ARRAY[device_key, kind, address] FROM devices
    WHERE member_id = t.member_id AND live AND device_key <> ALL (t.reached))"""

# Roughly. It keeps a batch to some thousand requests, however many devices its members have.
_DEVICE_BYTES = "256 * (SELECT count(*) FROM devices WHERE member_id = t.member_id AND live)"

# While a group's memberships are behind, any of them may turn out to be a leaver's. A device that
# its owner has lost may be on any topic, until its walk has ended.
_WAITS_FOR = f"""CASE WHEN t.member_id IS NULL THEN coalesce(
    CASE WHEN {resolution.BEHIND} THEN coalesce(
        (SELECT 'leaves' FROM walks WHERE kind = 'device' LIMIT 1),
        (SELECT 'leaves' FROM walks WHERE kind = 'group' AND id = t.group_id),
        (SELECT 'leaves' FROM unresolved WHERE group_id = t.group_id LIMIT 1)) END,
    (SELECT CASE WHEN wanted THEN 'joins' ELSE 'leaves' END FROM subscriptions
     WHERE pending AND topic = {_TOPIC} AND NOT (wanted AND status = 'FAILED')
     ORDER BY wanted LIMIT 1)) END"""


OUTBOX = Outbox(
    "messages",
    Message,
    expressions={
        "now": "now()",
        "topic": _TOPIC,
        "dismissal": _DISMISSAL,
        "devices": _DEVICES,
        "waits_for": _WAITS_FOR,
    },
    claim_where="t.due_at <= %(horizon)s",
    size_bytes=_DEVICE_BYTES,
    keep_done=None,  # `memory` purges them, by the retention of the commands topic.
    keep_failed=None,
    shown=["message_id", "expires_at"],
)


async def publish_finished(
    results_topic: str, connection: Connection, settled: Sequence[Settled[Message]]
) -> None:
    if finished := [one for one in settled if one.status != "OPEN"]:
        await plan_by_key(connection)
        await results.publish(connection, results_topic, [one.row.message_id for one in finished])
        states = Counter(
            "FAILED" if one.status == "FAILED" else verdicts.state_of(one.outcome)
            for one in finished
        )
        for state, count in states.items():
            metrics.FINISHED.labels(state).inc(count)


class Sender:
    def __init__(self, client: fcm.Client, database: Database, join_wait_seconds: float) -> None:
        self._client = client
        self._database = database
        self._join_wait_seconds = join_wait_seconds

    async def __call__(self, batch: Batch[Message]) -> None:
        claimed_at = time.monotonic()
        async with tallied(self._database, "send") as tally, asyncio.TaskGroup() as group:

            async def send(message: Message) -> None:
                with tracing.span("message.send", message.traceparent):
                    answers = await self._send(message, claimed_at + message.seconds_left)
                for answer, device in zip_longest(answers, message.devices):
                    tally.add(answer, device[0] if device else None)
                if not message.reached and any(a.outcome is fcm.Outcome.ACCEPTED for a in answers):
                    late = (message.now - message.send_at).total_seconds()
                    metrics.LATENESS.observe(late + time.monotonic() - claimed_at)
                batch.settle(message, verdicts.after_sending(message, answers))

            for message in batch.rows:
                outcome = verdicts.before_sending(message, self._join_wait_seconds)
                if outcome is None:
                    group.create_task(send(message))
                    continue
                batch.settle(message, outcome)
                if "waiting_since" in (outcome.columns or ()):
                    metrics.HELD.labels(message.waits_for).inc()

    async def _send(self, message: Message, expires: float) -> Sequence[fcm.Result]:
        targets = [fcm.Target(cast(Any, kind), address) for _, kind, address in message.devices]
        sends = [
            self._client.send(
                fcm.finish(message.push, target, message.expires_at, message.now), expires
            )
            for target in targets or [fcm.Target("topic", message.topic or "")]
        ]
        return [await sends[0]] if len(sends) == 1 else await asyncio.gather(*sends)
