"""Forgetting what no replay of the commands topic can bring up again."""

from datetime import timedelta

from aftercommit_common.database import Database

PURGE_ROWS = 5000

_OLD = "changed_at < now() - %(memory)s"
_NO_UNSENT = "NOT EXISTS (SELECT FROM audiences a WHERE a.group_id = t.group_id)"
_LONG_OVER = "done_at < now() - %(memory)s AND (repeated_at < now() - %(memory)s) IS NOT FALSE"
_FORGETTABLE = [
    ("messages", f"status = 'DONE' AND {_LONG_OVER}"),
    ("messages", f"status = 'FAILED' AND {_LONG_OVER}"),
    ("cancels", _OLD),
    ("devices", f"address IS NULL AND {_OLD}"),
    # While a group is in use it remembers who left, for messages that are about them.
    (
        "memberships",
        f"""NOT active AND {_OLD} AND {_NO_UNSENT} AND NOT EXISTS (
            SELECT FROM memberships m WHERE m.group_id = t.group_id AND m.active)""",
    ),
    (
        "groups",
        f"""{_OLD} AND {_NO_UNSENT}
            AND NOT EXISTS (SELECT FROM memberships m WHERE m.group_id = t.group_id)""",
    ),
]


async def purge(database: Database, memory: timedelta) -> None:
    """Safe beside intake, which renews the age of each row that a command names."""
    for table, condition in _FORGETTABLE:
        statement = f"""
            DELETE FROM {table} WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM {table} t WHERE {condition}
                LIMIT {PURGE_ROWS} FOR UPDATE OF t SKIP LOCKED))
        """
        purged = PURGE_ROWS
        while purged == PURGE_ROWS:
            async with database.connection() as connection:
                purged = (await connection.execute(statement, {"memory": memory})).rowcount
