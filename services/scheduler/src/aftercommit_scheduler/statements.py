"""How the scheduler's set-based statements are run."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import msgspec

from aftercommit_common.database import Connection, Database

STEP_ROWS = 5000
"""How many rows one transaction changes for commands that can touch any number."""

# A batch finds its rows by key. Statistics lag far behind a burst, and the plans that they would
# suggest read whole tables. For that reason too an UPDATE joins by `key = ANY (ARRAY[given])`:
# with a plain `=`, walking the key's whole index stays open to the planner. A bitmap scan would
# collect all of a key's rows before a step's limit could stop it.
_BY_KEY = """
    SELECT set_config('enable_seqscan', 'off', true), set_config('enable_hashjoin', 'off', true),
           set_config('enable_mergejoin', 'off', true), set_config('work_mem', '32MB', true),
           set_config('plan_cache_mode', 'force_custom_plan', true),
           set_config('enable_bitmapscan', 'off', true)
"""


def json_list(name: str) -> str:
    """SQL for the parameter `name`, a list of texts, as an array."""
    return f"ARRAY(SELECT json_array_elements_text(%({name})s::json))"


async def run(connection: Connection, statement: str, **values: object) -> list[Any]:
    """Give the statement's first column, if it returns rows. Lists and sets go in as JSON."""
    cursor = await connection.execute(
        statement,
        {
            name: msgspec.json.encode(value).decode() if isinstance(value, list | set) else value
            for name, value in values.items()
        },
    )
    return [row[0] for row in await cursor.fetchall()] if cursor.description else []


async def plan_by_key(connection: Connection) -> None:
    """For the rest of a transaction that `alone` did not begin."""
    await connection.execute(_BY_KEY)


@asynccontextmanager
async def alone(database: Database) -> AsyncIterator[Connection]:
    """A transaction beside which no replica takes in commands or settles rows.

    A join on one replica and a registration on another must each see the other, or neither
    would subscribe the device.
    """
    async with database.transaction() as connection:
        await connection.execute(f"{_BY_KEY}, pg_advisory_xact_lock(intake_lock())")
        yield connection
