"""Memberships and subscriptions catch up with the roster's stamps, a bounded step at a time.

What is left to do stands in `walks` and `unresolved`, so any replica can take the next step.
Everything here runs inside `statements.alone`.
"""

from aftercommit_common.database import Connection
from aftercommit_common.outbox import reopen
from aftercommit_scheduler.statements import run

BEHIND = """coalesce((SELECT true FROM walks ORDER BY kind LIMIT 1),
    (SELECT true FROM unresolved ORDER BY group_id LIMIT 1), false)"""
"""SQL, true if steps are left."""


def _memberships(kind: str, other: str, indexed: str) -> str:
    return f"""(
        SELECT joined::bigint[], {other}, topic FROM memberships
        WHERE w.kind = '{kind}' AND {kind}_id = w.id AND {indexed}
            AND (joined, {other}) > (w.after_joined, w.after_id)
        ORDER BY memberships.joined, {other} LIMIT %(rows)s)"""


# Visits up to `rows` rows, walk by walk. A row of nulls stands for a walk's end, so only the last
# walk can be unfinished. A join can move a membership past a walk, but then it is queued itself.
# Gives the subscriptions of lost devices.
_WALK = f"""
    WITH visited AS MATERIALIZED (
        SELECT row_number() OVER () AS turn, * FROM (
            SELECT w.place, w.kind, w.id, found.*
            FROM (SELECT ctid AS place, * FROM walks ORDER BY kind, id LIMIT %(rows)s) w, LATERAL (
                {_memberships("group", "member_id", "active")}
                UNION ALL
                {_memberships("member", "group_id", "joined IS NOT NULL")}
                UNION ALL
                (SELECT w.after_joined::bigint[], topic, topic FROM subscriptions
                 WHERE w.kind IN ('dead', 'device') AND device_key = w.id AND topic > w.after_id
                 ORDER BY 2 LIMIT %(rows)s)
                UNION ALL
                SELECT NULL, NULL, NULL
                OFFSET 0) found (joined, other, topic)
            LIMIT %(rows)s) step
    ), ended AS (
        DELETE FROM walks WHERE ctid = ANY (ARRAY(SELECT place FROM visited WHERE other IS NULL))
    ), advanced AS (
        UPDATE walks SET after_joined = last.joined, after_id = last.other FROM visited last
        WHERE walks.ctid = last.place AND last.turn = %(rows)s AND last.other IS NOT NULL
    ), queued AS (
        INSERT INTO unresolved (group_id, member_id)
        SELECT id, other FROM visited WHERE kind = 'group' AND topic IS NOT NULL
        UNION ALL
        SELECT other, id FROM visited WHERE kind = 'member' AND topic IS NOT NULL
        ON CONFLICT DO NOTHING
    )
    SELECT json_agg(lost)::text FROM (
        SELECT id AS device_key, topic FROM visited
        WHERE kind IN ('dead', 'device') AND topic IS NOT NULL) lost
"""

# Works out from the stamps which memberships hold. Gives each with its topic before and after.
# A membership counts towards `rows` once for each of its member's devices.
_RESOLVE_MEMBERSHIPS = """
    WITH taken AS (
        DELETE FROM unresolved
        WHERE ctid = ANY (ARRAY(
            SELECT place FROM (
                SELECT ctid AS place, member_id FROM unresolved ORDER BY group_id LIMIT %(rows)s) u
            LEFT JOIN LATERAL (
                SELECT FROM devices WHERE member_id = u.member_id AND live OFFSET 0) d ON true
            LIMIT %(rows)s))
        RETURNING member_id, group_id
    ), resolved AS MATERIALIZED (
        SELECT member_id, group_id, m.active AS was_active, m.topic AS before,
            (SELECT topic FROM groups g WHERE g.group_id = taken.group_id
                AND outlives(joined, departed) AND outlives(joined, closed) AND outlives(joined,
                    (SELECT withdrawn FROM withdrawals WHERE member_id = taken.member_id))) AS after
        FROM taken, LATERAL (
            SELECT active, topic, joined, departed FROM memberships
            WHERE member_id = taken.member_id AND group_id = taken.group_id OFFSET 0) m
    ), written AS (
        INSERT INTO memberships (member_id, group_id, active, topic)
        SELECT member_id, group_id, after IS NOT NULL, after FROM resolved
        WHERE (was_active, before) IS DISTINCT FROM (after IS NOT NULL, after)
        ON CONFLICT (member_id, group_id) DO UPDATE
        SET active = excluded.active, topic = excluded.topic, changed_at = now()
    )
    SELECT json_agg(moved)::text FROM (SELECT member_id, before, after FROM resolved) moved
"""

# A device may have changed hands, and two groups may name one topic. So it is wanted on a topic
# if any group holds its present owner there. Failed joins get another chance. An unsubscribe is
# never given up: messages wait for it.
_FOLLOW = f"""
    WITH places AS MATERIALIZED (
        SELECT device_key, topic
        FROM json_to_recordset(%(moved)s::json) AS moved (member_id text, before text, after text),
            LATERAL (
                SELECT device_key FROM devices WHERE member_id = moved.member_id AND live
                OFFSET 0) d,
            LATERAL (VALUES (before), (after)) topics (topic)
        WHERE topic IS NOT NULL
        UNION
        SELECT * FROM json_to_recordset(%(lost)s::json) AS lost (device_key text, topic text)
    )
    INSERT INTO subscriptions AS t (device_key, topic, address, wanted)
    SELECT device_key, topic, coalesce(desired.address, present.address),
        desired.address IS NOT NULL
    FROM places p LEFT JOIN LATERAL (
        SELECT address FROM devices d WHERE device_key = p.device_key AND address IS NOT NULL AND (
            SELECT true FROM memberships WHERE member_id = d.member_id AND topic = p.topic LIMIT 1)
        OFFSET 0) desired ON true
    LEFT JOIN LATERAL (
        SELECT address, status FROM subscriptions
        WHERE device_key = p.device_key AND topic = p.topic AND wanted OFFSET 0) present ON true
    WHERE desired.address IS DISTINCT FROM present.address OR present.status = 'FAILED'
    ON CONFLICT (device_key, topic) DO UPDATE
    SET wanted = excluded.wanted, max_retry = CASE WHEN excluded.wanted THEN 10 ELSE 2000000000 END,
        pending = true, {reopen()}
"""


async def step(connection: Connection, rows: int) -> bool:
    """Bring roughly `rows` memberships or subscriptions up to date. True if more wait."""
    [lost] = await run(connection, _WALK, rows=rows)
    [moved] = await run(connection, _RESOLVE_MEMBERSHIPS, rows=rows)
    if moved or lost:
        await run(connection, _FOLLOW, moved=moved, lost=lost)
    return await run(connection, f"SELECT {BEHIND}") == [True]


async def step_for_dead_devices(connection: Connection, rows: int) -> bool:
    """A `step`, which takes dead devices first. True if more of those wait."""
    await step(connection, rows)
    return bool(await run(connection, "SELECT 1 FROM walks WHERE kind = 'dead' LIMIT 1"))
