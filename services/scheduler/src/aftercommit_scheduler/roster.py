"""Who is in which group, on which devices, and the subscriptions that follow from that.

Everything here runs inside `statements.alone`.
"""

from collections.abc import Collection

from aftercommit_common.database import Connection
from aftercommit_common.outbox import reopen
from aftercommit_scheduler.changes import RosterChange
from aftercommit_scheduler.statements import json_list, run

# Keeps the latest stamps, and gives the members for whom something may have changed.
_RECORD = """
    WITH given AS MATERIALIZED (
        SELECT * FROM json_to_recordset(%(changes)s::json) AS given (
            type text, stamp bigint[], group_id text, member_id text, topic text,
            device_key text, kind text, address text)
    ), withdrawn AS (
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
    )
    -- The tables are read as they were before this statement.
    SELECT member_id FROM given WHERE member_id IS NOT NULL
    UNION
    SELECT member_id FROM devices
    WHERE device_key = ANY (ARRAY(SELECT device_key FROM given WHERE address IS NOT NULL))
    UNION
    SELECT member_id FROM memberships WHERE active AND group_id = ANY (ARRAY(
        SELECT group_id FROM changed_groups c WHERE (
            SELECT (g.topic, g.closed) IS DISTINCT FROM (c.topic, c.closed)
            FROM groups g WHERE g.group_id = c.group_id)))
"""

_MEMBERS = json_list("members")

# Works out from the stamps which memberships and registrations hold.
_RESOLVE = f"""
    WITH resolved_memberships AS (
        UPDATE memberships m SET active = NOT active, changed_at = now()
        WHERE member_id = ANY ({_MEMBERS}) AND active <> (
            outlives(joined, departed)
            AND outlives(joined, (SELECT closed FROM groups g WHERE g.group_id = m.group_id))
            AND outlives(joined,
                (SELECT withdrawn FROM withdrawals w WHERE w.member_id = m.member_id)))
    ), resolved_devices AS (
        UPDATE devices d SET address = NULL, changed_at = now()
        WHERE member_id = ANY ({_MEMBERS}) AND address IS NOT NULL AND NOT (
            outlives(registered, removed)
            AND outlives(registered,
                (SELECT withdrawn FROM withdrawals w WHERE w.member_id = d.member_id))
            AND registered = (SELECT max(registered::bigint[]) FROM devices other
                WHERE other.device_key = d.device_key))
    )
    UPDATE withdrawals w SET returned = greatest(returned,
        (SELECT max(joined::bigint[]) FROM memberships m WHERE m.member_id = w.member_id),
        (SELECT max(registered::bigint[]) FROM devices d WHERE d.member_id = w.member_id))
    WHERE member_id = ANY ({_MEMBERS})
"""

# Two groups may name one topic, so a device's topics are always worked out as a whole.
# Failed joins get another chance. An unsubscribe is never given up: messages wait for it.
_FOLLOW = f"""
    WITH keys AS MATERIALIZED (
        SELECT ARRAY(SELECT device_key FROM devices WHERE member_id = ANY ({_MEMBERS})) AS keys
    ), desired AS MATERIALIZED (
        SELECT DISTINCT d.device_key, topic, d.address
        FROM devices d, unnest(ARRAY(
            SELECT (SELECT topic FROM groups g WHERE g.group_id = m.group_id)
            FROM memberships m WHERE m.member_id = d.member_id AND m.active)) AS topic
        WHERE d.device_key = ANY ((SELECT keys FROM keys)::text[]) AND d.address IS NOT NULL
    ), present AS MATERIALIZED (
        SELECT device_key, topic, address, status FROM subscriptions
        WHERE device_key = ANY ((SELECT keys FROM keys)::text[]) AND wanted
    )
    INSERT INTO subscriptions AS t (device_key, topic, address, wanted, max_retry)
    SELECT *, true, 10 FROM (
        SELECT * FROM desired
        EXCEPT SELECT device_key, topic, address FROM present WHERE status <> 'FAILED') joins
    UNION ALL
    SELECT *, false, 2000000000 FROM (
        SELECT device_key, topic, address FROM present EXCEPT SELECT * FROM desired) leaves
    ON CONFLICT (device_key, topic) DO UPDATE
    SET wanted = excluded.wanted, max_retry = excluded.max_retry, pending = true, {reopen()}
"""

_RETIRE = f"""
    UPDATE devices SET removed = registered
    WHERE device_key = ANY ({json_list("keys")}) AND address IS NOT NULL
    RETURNING member_id
"""


async def apply(connection: Connection, changes: list[RosterChange]) -> None:
    await _update(connection, await run(connection, _RECORD, changes=changes))


async def retire(connection: Connection, device_keys: Collection[str]) -> int:
    """Remove devices that FCM no longer knows. Only a later registration brings one back."""
    owners = await run(connection, _RETIRE, keys=list(device_keys))
    await _update(connection, owners)
    return len(owners)


async def _update(connection: Connection, members: list[str]) -> None:
    await run(connection, _RESOLVE, members=members)
    await run(connection, _FOLLOW, members=members)
