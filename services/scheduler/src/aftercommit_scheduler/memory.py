"""Forgetting what no replay of the commands topic can bring up again."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from aftercommit_common.database import Database
from aftercommit_scheduler.statements import STEP_ROWS, plan_by_key, run


class _Forgettable(NamedTuple):
    table: str
    age: str
    indexed: str
    """The condition of the index on `age`."""
    unneeded: str = "true"


_NO_UNSENT = "(SELECT true FROM audiences a WHERE a.group_id = t.group_id LIMIT 1) IS NULL"
_NOT_REPEATED = "(repeated_at < now() - %(memory)s) IS NOT FALSE"
_MEMBERSHIP = "SELECT true FROM memberships m WHERE m.group_id = t.group_id"
_FORGETTABLE = [
    _Forgettable("messages", "done_at", "status = 'DONE'", _NOT_REPEATED),
    _Forgettable("messages", "done_at", "status = 'FAILED'", _NOT_REPEATED),
    _Forgettable("cancels", "changed_at", "true"),
    _Forgettable("devices", "changed_at", "address IS NULL"),
    # While a group is in use it remembers who left, for messages that are about them.
    _Forgettable(
        "memberships",
        "changed_at",
        "NOT active",
        f"({_MEMBERSHIP} AND active LIMIT 1) IS NULL AND {_NO_UNSENT}",
    ),
    _Forgettable(
        "groups", "changed_at", "true", f"({_MEMBERSHIP} LIMIT 1) IS NULL AND {_NO_UNSENT}"
    ),
]


async def purge(database: Database, memory: timedelta, step_rows: int = STEP_ROWS) -> None:
    """Safe beside intake, which renews the age of each row that a command names.

    Any number of old rows may still be needed. So a step is bounded by the rows that it looks at,
    and the next goes on from their age. Rows of one age come from one transaction, and go together.
    """
    for table, age, indexed, unneeded in _FORGETTABLE:
        statement = f"""
            WITH step AS MATERIALIZED (
                SELECT max({age}) AS until FROM (
                    SELECT {age} FROM {table}
                    WHERE {indexed} AND {age} > %(after)s AND {age} < now() - %(memory)s
                    ORDER BY {age} LIMIT %(rows)s) oldest
            ), purged AS (
                DELETE FROM {table} WHERE ctid = ANY (ARRAY(
                    SELECT ctid FROM {table} t
                    WHERE {indexed} AND {age} > %(after)s AND {age} <= (SELECT until FROM step)
                        AND {unneeded}
                    FOR UPDATE OF t SKIP LOCKED))
            )
            SELECT until FROM step
        """
        after: datetime | None = datetime.min.replace(tzinfo=UTC)
        while after:
            async with database.transaction() as connection:
                await plan_by_key(connection)
                [after] = await run(
                    connection, statement, memory=memory, after=after, rows=step_rows
                )
