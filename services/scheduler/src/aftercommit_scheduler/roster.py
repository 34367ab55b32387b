"""Who is in which group, on which devices, and the subscriptions that follow from that.

Everything here runs inside `statements.alone`.
"""

from collections.abc import Collection

from aftercommit_common.database import Connection
from aftercommit_common.outbox import reopen
from aftercommit_scheduler.changes import RosterChange
from aftercommit_scheduler.statements import json_list, run

_GIVEN = """given AS MATERIALIZED (
    SELECT * FROM json_to_recordset(%(changes)s::json) AS given (
        type text, stamp bigint[], group_id text, member_id text, topic text,
        device_key text, kind text, address text))"""

# Keeps the latest stamps, and gives the members who have withdrawn or have a device to subscribe.
# Its queries read the tables as they were before it.
_RECORD = f"""
    WITH {_GIVEN}, withdrawn AS (
        INSERT INTO withdrawals AS w (member_id, withdrawn)
        SELECT member_id, last_removal(stamp) FROM given
        WHERE type = 'member.withdraw' GROUP BY member_id
        ON CONFLICT (member_id) DO UPDATE
        SET withdrawn = later_removal(w.withdrawn, excluded.withdrawn)
    ), changed_groups AS (
        INSERT INTO groups AS g (group_id, closed, named, named_topic)
        SELECT group_id, last_removal(stamp) FILTER (WHERE type = 'group.close'),
            max(stamp) FILTER (WHERE topic IS NOT NULL),
            (array_agg(topic ORDER BY stamp DESC) FILTER (WHERE topic IS NOT NULL))[1]
        FROM given WHERE group_id IS NOT NULL GROUP BY group_id
        ON CONFLICT (group_id) DO UPDATE
        SET closed = later_removal(g.closed, excluded.closed), changed_at = now(),
            named = greatest(g.named, excluded.named),
            named_topic = CASE WHEN g.named IS NULL OR excluded.named > g.named
                THEN excluded.named_topic ELSE g.named_topic END
        RETURNING group_id, topic, closed
    ), changed_memberships AS (
        INSERT INTO memberships AS m (group_id, member_id, joined, departed, active)
        SELECT group_id, member_id, max(stamp) FILTER (WHERE type = 'group.join'),
            last_removal(stamp) FILTER (WHERE type = 'group.leave'), bool_or(type = 'group.join')
        FROM given WHERE type IN ('group.join', 'group.leave') GROUP BY group_id, member_id
        ON CONFLICT (member_id, group_id) DO UPDATE
        SET joined = greatest(m.joined, excluded.joined), changed_at = now(),
            departed = later_removal(m.departed, excluded.departed)
    ), changed_devices AS (
        INSERT INTO devices AS d (device_key, member_id, address, kind, registered, removed)
        SELECT device_key, member_id, max(address),
            (array_agg(kind ORDER BY stamp DESC) FILTER (WHERE kind IS NOT NULL))[1],
            max(stamp) FILTER (WHERE type = 'device.register'),
            last_removal(stamp) FILTER (WHERE type = 'device.remove')
        FROM given WHERE device_key IS NOT NULL GROUP BY device_key, member_id
        ON CONFLICT (device_key, member_id) DO UPDATE
        SET registered = greatest(d.registered, excluded.registered), changed_at = now(),
            removed = later_removal(d.removed, excluded.removed),
            address = coalesce(excluded.address, d.address),
            kind = CASE WHEN d.registered IS NULL OR excluded.registered > d.registered
                THEN excluded.kind ELSE d.kind END
    ), queued AS (
        INSERT INTO unresolved (member_id, group_id)
        SELECT member_id, group_id FROM given WHERE type IN ('group.join', 'group.leave')
        UNION ALL
        SELECT member_id, group_id FROM memberships WHERE active AND group_id = ANY (ARRAY(
            SELECT group_id FROM changed_groups c WHERE (
                SELECT (g.topic, g.closed) IS DISTINCT FROM (c.topic, c.closed)
                FROM groups g WHERE g.group_id = c.group_id)))
        ON CONFLICT DO NOTHING
    )
    SELECT member_id FROM given WHERE type = 'member.withdraw' OR type = 'device.register' AND (
        (SELECT address FROM devices d
         WHERE d.device_key = given.device_key AND d.member_id = given.member_id) IS NULL
        OR (SELECT true FROM subscriptions s
            WHERE s.device_key = given.device_key AND status = 'FAILED' LIMIT 1))
"""

# Works out from the stamps which registrations hold, and who has come back after withdrawing.
_RESOLVE_MEMBERS = f"""
    WITH {_GIVEN}, lost AS (
        UPDATE devices d SET address = NULL, changed_at = now()
        WHERE device_key = ANY (ARRAY(
            SELECT device_key FROM given WHERE device_key IS NOT NULL
            UNION ALL
            SELECT device_key FROM devices WHERE member_id = ANY (ARRAY(
                SELECT member_id FROM given WHERE type = 'member.withdraw'))))
        AND address IS NOT NULL AND NOT (
            outlives(registered, removed)
            AND outlives(registered,
                (SELECT withdrawn FROM withdrawals w WHERE w.member_id = d.member_id))
            AND registered = (SELECT max(registered::bigint[]) FROM devices other
                WHERE other.device_key = d.device_key))
        RETURNING member_id
    ), returned AS (
        INSERT INTO withdrawals AS w (member_id, withdrawn, returned)
        SELECT member_id, withdrawn, greatest(added, CASE WHEN withdraws THEN greatest(
            (SELECT max(joined::bigint[]) FROM memberships m
             WHERE m.member_id = g.member_id AND joined IS NOT NULL),
            (SELECT max(registered::bigint[]) FROM devices d WHERE d.member_id = g.member_id)) END)
        FROM (SELECT member_id, bool_or(type = 'member.withdraw') AS withdraws,
                max(stamp) FILTER (WHERE type IN ('group.join', 'device.register')) AS added
              FROM given GROUP BY member_id) g,
            LATERAL (SELECT withdrawn FROM withdrawals WHERE member_id = g.member_id OFFSET 0) known
        ON CONFLICT (member_id) DO UPDATE SET returned = greatest(w.returned, excluded.returned)
    )
    INSERT INTO unresolved (member_id, group_id)
    SELECT member_id, group_id FROM memberships WHERE topic IS NOT NULL
        AND member_id = ANY ({json_list("members")} || ARRAY(SELECT member_id FROM lost))
    ON CONFLICT DO NOTHING
"""

# Works out from the stamps which memberships hold. Gives each with its topic before and after.
# A membership counts towards `rows` once for each of its member's devices.
_RESOLVE_MEMBERSHIPS = """
    WITH taken AS (
        DELETE FROM unresolved
        WHERE ctid = ANY (ARRAY(
            SELECT place FROM (
                SELECT ctid AS place, member_id FROM unresolved ORDER BY group_id LIMIT %(rows)s) u
            LEFT JOIN LATERAL (SELECT FROM devices WHERE member_id = u.member_id OFFSET 0) d ON true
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

# An unsubscribe is never given up: messages wait for it.
_WANT = f"""
    ON CONFLICT (device_key, topic) DO UPDATE
    SET wanted = excluded.wanted, max_retry = CASE WHEN excluded.wanted THEN 10 ELSE 2000000000 END,
        pending = true, {reopen()}
"""

# A device may have changed hands, and two groups may name one topic. So it is wanted on a topic
# if any group holds its present owner there. Failed joins get another chance.
_FOLLOW = f"""
    WITH places AS MATERIALIZED (
        SELECT DISTINCT device_key, topic
        FROM json_to_recordset(%(moved)s::json) AS moved (member_id text, before text, after text),
            LATERAL (SELECT device_key FROM devices WHERE member_id = moved.member_id OFFSET 0) d,
            LATERAL (VALUES (before), (after)) topics (topic)
        WHERE topic IS NOT NULL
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
    {_WANT}
"""

_RETIRE = f"""
    WITH unsubscribed AS (
        INSERT INTO subscriptions AS t (device_key, topic, address, wanted)
        SELECT device_key, topic, address, false FROM subscriptions
        WHERE device_key = ANY ({json_list("keys")}) AND wanted
        {_WANT}
    )
    UPDATE devices SET removed = registered, address = NULL, changed_at = now()
    WHERE device_key = ANY ({json_list("keys")}) AND address IS NOT NULL
    RETURNING member_id
"""


async def record(connection: Connection, changes: list[RosterChange]) -> None:
    """Store the commands. Memberships and subscriptions catch up through `resolve`."""
    members = await run(connection, _RECORD, changes=changes)
    await run(connection, _RESOLVE_MEMBERS, changes=changes, members=members)


async def resolve(connection: Connection, rows: int) -> bool:
    """Bring up to `rows` memberships and their subscriptions up to date. True if more wait."""
    [moved] = await run(connection, _RESOLVE_MEMBERSHIPS, rows=rows)
    if moved:
        await run(connection, _FOLLOW, moved=moved)
    return bool(await run(connection, "SELECT 1 FROM unresolved ORDER BY group_id LIMIT 1"))


async def retire(connection: Connection, device_keys: Collection[str]) -> int:
    """Remove devices that FCM no longer knows. Only a later registration brings one back."""
    return len(await run(connection, _RETIRE, keys=list(device_keys)))
