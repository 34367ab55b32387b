"""Final states, written in the transaction that causes them and relayed to Kafka from there."""

from typing import Literal

from msgspec import Struct

from aftercommit_common.database import Connection
from aftercommit_common.outbox import Relay
from aftercommit_scheduler.changes import Refusal
from aftercommit_scheduler.statements import json_list, run

RELAY = Relay("results")


class ResultMessage(Struct):
    """A message's final state, keyed by its id. It can be published more than once."""

    message_id: str
    status: Literal["DONE", "DISMISSED", "EXPIRED", "FAILED"]
    reason: str | None


def _publish(states: str) -> str:
    fields = ", ".join(f"'{name}', {name}" for name in ResultMessage.__struct_fields__)
    return f"""
        INSERT INTO results (topic, key, value, traceparent)
        SELECT %(topic)s, convert_to(message_id, 'UTF8'),
            convert_to(json_build_object({fields})::text, 'UTF8'), traceparent
        FROM ({states}) states
    """


_FINAL = _publish(f"""
    SELECT * FROM message_states
    WHERE message_id = ANY ({json_list("ids")}) AND status <> 'PENDING'
""")

_REFUSED = _publish("""
    SELECT *, 'FAILED' AS status FROM json_to_recordset(%(refusals)s::json)
        AS refusal (message_id text, reason text, traceparent text)
    WHERE (SELECT id FROM messages m WHERE m.message_id = refusal.message_id) IS NULL
""")


async def publish(connection: Connection, topic: str, message_ids: list[str]) -> None:
    """Publish the state of each of these messages that has finished."""
    await run(connection, _FINAL, topic=topic, ids=message_ids)


async def publish_refusals(connection: Connection, topic: str, refusals: list[Refusal]) -> None:
    """A refused reschedule is left out: its message has not failed, and keeps its schedule."""
    await run(connection, _REFUSED, topic=topic, refusals=refusals)
