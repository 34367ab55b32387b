"""Who is in which group, and on which devices. `resolution` draws the consequences.

A command's work here is bounded by MAX_DEVICES, and one that is stored already queues nothing.
Everything here runs inside `statements.alone`.
"""

from aftercommit_common.database import Connection
from aftercommit_scheduler.changes import RosterChange
from aftercommit_scheduler.statements import json_list, run

MAX_DEVICES = 1000
"""Of one member. A join, a withdrawal and a message each take all of them in one go.

Past it the oldest go, and not the newest: tokens rotate, and few apps remove the old ones.
"""

_GIVEN = """given AS MATERIALIZED (
    SELECT * FROM json_to_recordset(%(changes)s::json) AS given (
        type text, stamp bigint[], group_id text, member_id text, topic text,
        device_key text, kind text, address text))"""

_FROM_THE_START = """
    ON CONFLICT (kind, id) DO UPDATE SET after_joined = DEFAULT, after_id = DEFAULT
"""

# Keeps the latest stamps, and gives the members who have gained a device.
# Its queries read the tables as they were before it.
_RECORD = f"""
    WITH {_GIVEN}, withdrawn AS (
        INSERT INTO withdrawals AS w (member_id, withdrawn)
        SELECT member_id, last_removal(stamp) FROM given
        WHERE type = 'member.withdraw' GROUP BY member_id
        ON CONFLICT (member_id) DO UPDATE
        SET withdrawn = later_removal(w.withdrawn, excluded.withdrawn)
        WHERE w.withdrawn <> later_removal(w.withdrawn, excluded.withdrawn)
        RETURNING member_id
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
        RETURNING group_id, member_id, joined, departed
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
            address = CASE WHEN d.registered IS NULL OR excluded.registered > d.registered
                THEN excluded.address ELSE d.address END,
            kind = CASE WHEN d.registered IS NULL OR excluded.registered > d.registered
                THEN excluded.kind ELSE d.kind END
        RETURNING device_key, member_id, registered
    ), registrations AS MATERIALIZED (
        SELECT c.device_key, c.member_id, was.live IS NOT TRUE AS gained
        FROM changed_devices c LEFT JOIN LATERAL (
            SELECT live, registered FROM devices
            WHERE device_key = c.device_key AND member_id = c.member_id OFFSET 0) was ON true
        WHERE c.registered IS DISTINCT FROM was.registered
    ), queued AS (
        INSERT INTO unresolved (member_id, group_id)
        SELECT member_id, group_id FROM changed_memberships c WHERE (
            SELECT (m.joined, m.departed) IS DISTINCT FROM (c.joined, c.departed)
            FROM memberships m WHERE m.group_id = c.group_id AND m.member_id = c.member_id
        ) IS NOT FALSE
        ON CONFLICT DO NOTHING
    ), started AS (
        INSERT INTO walks (kind, id)
        SELECT 'group', group_id FROM changed_groups c WHERE (
            SELECT (g.topic, g.closed) IS DISTINCT FROM (c.topic, c.closed)
            FROM groups g WHERE g.group_id = c.group_id)
        UNION
        SELECT 'member', member_id FROM withdrawn
        UNION
        SELECT 'member', member_id FROM registrations r
        WHERE (SELECT true FROM memberships
                WHERE member_id = r.member_id AND topic IS NOT NULL LIMIT 1)
            AND (gained OR (SELECT true FROM subscriptions
                WHERE device_key = r.device_key AND status = 'FAILED' LIMIT 1))
        {_FROM_THE_START}
    )
    SELECT DISTINCT member_id FROM registrations WHERE gained
"""

# Works out from the stamps which registrations hold, and who has come back after withdrawing.
_RESOLVE_MEMBERS = f"""
    WITH {_GIVEN}, named AS MATERIALIZED (
        SELECT device_key,
            (SELECT max(registered::bigint[]) FROM devices WHERE device_key = k.device_key) latest
        FROM (
            SELECT device_key FROM given WHERE device_key IS NOT NULL
            UNION
            SELECT device_key FROM devices WHERE live AND member_id = ANY (ARRAY(
                SELECT member_id FROM given WHERE type = 'member.withdraw'))) k
    ), lost AS (
        UPDATE devices SET address = NULL, changed_at = now() WHERE ctid = ANY (ARRAY(
            SELECT place FROM named, LATERAL (
                SELECT ctid AS place FROM devices d
                WHERE device_key = named.device_key AND address IS NOT NULL AND NOT (
                    registered = latest AND outlives(registered, removed) AND outlives(registered,
                        (SELECT withdrawn FROM withdrawals w WHERE w.member_id = d.member_id)))
                OFFSET 0) overtaken))
        RETURNING device_key
    ), returned AS (
        INSERT INTO withdrawals AS w (member_id, withdrawn, returned)
        SELECT member_id, withdrawn, greatest(added, CASE WHEN withdraws THEN greatest(
            (SELECT joined FROM memberships WHERE member_id = g.member_id AND joined IS NOT NULL
             ORDER BY joined DESC LIMIT 1),
            (SELECT registered FROM devices WHERE member_id = g.member_id AND registered IS NOT NULL
             ORDER BY registered DESC LIMIT 1)) END)
        FROM (SELECT member_id, bool_or(type = 'member.withdraw') AS withdraws,
                max(stamp) FILTER (WHERE type IN ('group.join', 'device.register')) AS added
              FROM given GROUP BY member_id) g,
            LATERAL (SELECT withdrawn FROM withdrawals WHERE member_id = g.member_id OFFSET 0) known
        ON CONFLICT (member_id) DO UPDATE SET returned = greatest(w.returned, excluded.returned)
    )
    INSERT INTO walks (kind, id) SELECT DISTINCT 'device', device_key FROM lost {_FROM_THE_START}
"""

_DISPLACE = f"""
    WITH displaced AS (
        UPDATE devices SET address = NULL, changed_at = now() WHERE ctid = ANY (ARRAY(
            SELECT place FROM unnest({json_list("members")}) AS gainer (member_id), LATERAL (
                SELECT ctid AS place FROM devices WHERE member_id = gainer.member_id AND live
                ORDER BY registered DESC OFFSET {MAX_DEVICES}) oldest))
        RETURNING device_key
    )
    INSERT INTO walks (kind, id) SELECT 'device', device_key FROM displaced {_FROM_THE_START}
    RETURNING id
"""

_RETIRE = f"""
    WITH started AS (
        INSERT INTO walks (kind, id) SELECT 'dead', unnest({json_list("keys")}) {_FROM_THE_START}
    )
    UPDATE devices SET removed = registered, address = NULL, changed_at = now()
    WHERE device_key = ANY ({json_list("keys")}) AND address IS NOT NULL
    RETURNING member_id
"""


async def record(connection: Connection, changes: list[RosterChange]) -> int:
    """Store the commands. Gives the number of devices that newer ones pushed past MAX_DEVICES."""
    gainers = await run(connection, _RECORD, changes=changes)
    await run(connection, _RESOLVE_MEMBERS, changes=changes)
    return len(await run(connection, _DISPLACE, members=gainers)) if gainers else 0


async def retire(connection: Connection, device_keys: set[str]) -> int:
    """Remove devices that FCM no longer knows. Only a later registration brings one back."""
    return len(await run(connection, _RETIRE, keys=device_keys))
