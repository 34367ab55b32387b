"""Scheduling and dismissing messages. Everything here runs inside `statements.alone`."""

from aftercommit_common.database import Connection
from aftercommit_common.outbox import reopen
from aftercommit_scheduler.changes import RosterChange, Schedule
from aftercommit_scheduler.statements import json_list, run

_GIVEN = """json_to_recordset(%(schedules)s::json) AS given (
    message_id text, stamp bigint[], send_at timestamptz, expires_at timestamptz, push text,
    group_id text, member_id text, topic text, about_member_id text, traceparent text)"""
_CONTENT = "group_id, member_id, topic, about_member_id, send_at, expires_at, push, traceparent"

# A message is never due before it was taken in, so the wait for intake covers every command
# that was produced ahead of it, however far back its send_at lies.
_INSERT = f"""
    INSERT INTO messages (message_id, issued, first_issued, due_at, {_CONTENT})
    SELECT message_id, stamp, stamp, greatest(send_at, now()), {_CONTENT} FROM {_GIVEN}
    ON CONFLICT (message_id) DO NOTHING
    RETURNING message_id
"""

_KEEP_HISTORY = f"""
    WITH given AS MATERIALIZED (SELECT * FROM {_GIVEN}), other AS (
        INSERT INTO other_audiences
        SELECT DISTINCT t.id, audience.*
        FROM given,
            LATERAL (SELECT * FROM messages WHERE message_id = given.message_id OFFSET 0) t,
            LATERAL (VALUES (given.group_id, given.member_id, given.about_member_id),
                (t.group_id, t.member_id, t.about_member_id)) audience
        WHERE t.status <> 'DONE' AND (given.group_id, given.member_id, given.about_member_id)
            IS DISTINCT FROM (t.group_id, t.member_id, t.about_member_id)
        ON CONFLICT DO NOTHING
    )
    UPDATE messages t SET first_issued = least(first_issued, earliest.stamp), repeated_at = now()
    FROM (SELECT message_id, min(stamp) AS stamp FROM given GROUP BY message_id) earliest
    WHERE t.message_id = ANY (ARRAY[earliest.message_id])
"""

_RESCHEDULE = f"""
    UPDATE messages t
    SET ({_CONTENT}) = (latest.{_CONTENT.replace(", ", ", latest.")}),
        issued = latest.stamp, waiting_since = NULL,
        {reopen(due_at="greatest(latest.send_at, now())")}
    FROM (SELECT DISTINCT ON (message_id) * FROM {_GIVEN} ORDER BY message_id, stamp DESC) latest
    WHERE t.message_id = ANY (ARRAY[latest.message_id]) AND latest.stamp > t.issued
        AND t.done_at IS NULL AND t.dismissal IS NULL
"""

_CANCEL = f"""
    INSERT INTO cancels (message_id) SELECT DISTINCT unnest({json_list("ids")})
    ON CONFLICT (message_id) DO UPDATE SET changed_at = now()
"""

_NAMED = f"suspects AS (SELECT id FROM messages WHERE message_id = ANY ({json_list('ids')}))"


def _of_the_audience(rows: str) -> str:
    """SQL for those of `rows`, a query that ends in a condition, that the removal `r` is about."""
    return f"""
        {rows} AND r.type = 'group.close' AND group_id = r.group_id
        UNION ALL
        {rows} AND r.type = 'group.leave'
            AND group_id = r.group_id AND about_member_id = r.member_id
        UNION ALL
        {rows} AND r.type = 'member.withdraw' AND member_id = r.member_id
        UNION ALL
        {rows} AND r.type = 'member.withdraw' AND about_member_id = r.member_id
    """


_UNMARKED = "status <> 'DONE' AND dismissal IS NULL"
_ADDRESSED = f"""SELECT id, NULL::tid AS place FROM messages WHERE {_UNMARKED}
    AND first_issued[1] <= r.stamp[1] AND NOT outlives(first_issued, r.stamp)"""
_ONCE_ADDRESSED = f"""SELECT id, ctid FROM other_audiences o WHERE NOT (
    SELECT {_UNMARKED} AND outlives(first_issued, r.stamp) FROM messages WHERE id = o.id)"""

# No later step passes these again: a message leaves its index when it is marked, and an earlier
# audience is of no more use once its message is marked or has finished.
_DOOMED_BY_REMOVALS = f"""
    suspects AS MATERIALIZED (
        SELECT hit.* FROM json_to_recordset(%(removals)s::json)
            AS r (type text, stamp bigint[], group_id text, member_id text), LATERAL (
            {_of_the_audience(_ADDRESSED)} UNION ALL {_of_the_audience(_ONCE_ADDRESSED)}
            OFFSET 0) hit
        LIMIT %(rows)s
    ), spent AS (
        DELETE FROM other_audiences WHERE ctid = ANY (ARRAY(SELECT place FROM suspects))
    )
"""

# The rule reads only stored stamps, so it does not matter which side arrived last.
DISMISSAL = """coalesce(
    (SELECT 'cancelled' FROM cancels c WHERE c.message_id = t.message_id),
    (SELECT max(removal.reason)
     FROM (SELECT t.group_id, t.member_id, t.about_member_id
           UNION ALL
           SELECT group_id, member_id, about_member_id FROM other_audiences o WHERE o.id = t.id) a,
         LATERAL (
            SELECT 'member_withdrawn', withdrawn FROM withdrawals
            WHERE member_id IN (a.member_id, a.about_member_id)
            UNION ALL
            SELECT 'group_closed', closed FROM groups WHERE group_id = a.group_id
            UNION ALL
            SELECT 'member_left', departed FROM memberships
            WHERE group_id = a.group_id AND member_id = a.about_member_id
            OFFSET 0) removal (reason, stamp)
     WHERE NOT outlives(t.first_issued, removal.stamp)))"""


def _mark(suspects: str) -> str:
    """SQL that marks those of the suspects that must not be sent, with the reason.

    It gives their ids, and the number of suspects.
    """
    return f"""
        WITH {suspects}, doomed AS MATERIALIZED (
            SELECT suspect.id, verdict.dismissal FROM (SELECT DISTINCT id FROM suspects) suspect,
            LATERAL (
                SELECT {DISMISSAL} AS dismissal FROM messages t
                WHERE t.id = suspect.id AND {_UNMARKED} OFFSET 0) verdict
            WHERE verdict.dismissal IS NOT NULL
        ), marked AS (
            UPDATE messages t SET dismissal = doomed.dismissal FROM doomed
            WHERE t.id = ANY (ARRAY[doomed.id])
            RETURNING t.message_id
        )
        SELECT json_build_array(ARRAY(SELECT * FROM marked), (SELECT count(*) FROM suspects))
    """


_MARKED = f"message_id = ANY ({json_list('ids')}) AND done_at IS NULL"

_FINISH_UNSENT = f"""
    UPDATE messages
    SET status = 'DONE', ending = 'DISMISSED', reason = dismissal, done_at = now(),
        version = version + 1
    WHERE {_MARKED} AND lease_until IS NULL AND NOT outcome_unknown AND reached = '{{}}'
    RETURNING message_id
"""

# Only the sender can tell how a message ends that is, or may have been, on its way.
_HAND_TO_SENDER = f"UPDATE messages t SET {reopen()} WHERE {_MARKED}"


async def schedule(connection: Connection, schedules: list[Schedule]) -> set[str]:
    """Store each message's latest version. Gives the ids that were scheduled more than once."""
    new = set(await run(connection, _INSERT, schedules=schedules))
    repeated = set()
    for each in schedules:
        if each.message_id in new:
            new.remove(each.message_id)
        else:
            repeated.add(each.message_id)
    if versions := [each for each in schedules if each.message_id in repeated]:
        await run(connection, _KEEP_HISTORY, schedules=versions)
        await run(connection, _RESCHEDULE, schedules=versions)
    return repeated


async def cancel(connection: Connection, message_ids: list[str]) -> None:
    await run(connection, _CANCEL, ids=message_ids)


async def dismiss_named(connection: Connection, message_ids: list[str]) -> list[str]:
    """Dismiss those that any stored command dooms. Gives the ids that are DISMISSED already."""
    [(marked, _)] = await run(connection, _mark(_NAMED), ids=message_ids)
    return await _finish(connection, marked)


async def dismiss_for(
    connection: Connection, removals: list[RosterChange], rows: int
) -> tuple[list[str], bool]:
    """Likewise for up to `rows` messages that `removals` doom. Also tells if there may be more."""
    statement = _mark(_DOOMED_BY_REMOVALS)
    [(marked, suspects)] = await run(connection, statement, removals=removals, rows=rows)
    return await _finish(connection, marked), suspects == rows


async def _finish(connection: Connection, marked: list[str]) -> list[str]:
    if not marked:
        return []
    finished = await run(connection, _FINISH_UNSENT, ids=marked)
    if len(finished) < len(marked):
        await run(connection, _HAND_TO_SENDER, ids=marked)
    return finished
