"""The `messages show`, `messages list` and `messages cancel` commands."""

import asyncio
import json
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import click
from psycopg.rows import dict_row

from aftercommit_common.database import Database
from aftercommit_common.migrations import check_schema
from aftercommit_common.payloads import id_text
from aftercommit_common.settings import load
from aftercommit_scheduler.changes import Changes
from aftercommit_scheduler.intake import Intake
from aftercommit_scheduler.settings import SCHEMA, StoreSettings

_STATUSES = ["PENDING", "DONE", "DISMISSED", "EXPIRED", "FAILED"]
_LISTED = """message_id, status, reason, group_id, member_id, topic, about_member_id,
    send_at, expires_at, done_at"""


def _an_id(context: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    return None if value is None else id_text(value, str(parameter.name))


@click.group()
def messages() -> None:
    """Show, list and cancel messages. Each is printed as one line of JSON."""


@messages.command()
@click.argument("message_id", callback=_an_id)
def show(message_id: str) -> None:
    """Print a message with its push, its retries and its row id for `failed replay`."""
    columns = f"{_LISTED}, id, retry_count, last_error, push::json"
    if not _print(f"SELECT {columns} FROM message_states WHERE message_id = %s", [message_id]):
        raise click.ClickException(f"There is no message {message_id!r}.")


@messages.command("list")
@click.option("--status", type=click.Choice(_STATUSES, case_sensitive=False))
@click.option("--group", callback=_an_id, help="Only messages to this group.")
@click.option("--member", callback=_an_id, help="Only messages to or about this member.")
@click.option("--limit", type=click.IntRange(1, 1_000_000), default=100, show_default=True)
def list_messages(**filters: object) -> None:
    """Print messages, the last taken in first."""
    statement = f"""
        SELECT {_LISTED} FROM message_states
        WHERE (%(status)s::text IS NULL OR status = upper(%(status)s))
            AND (%(group)s::text IS NULL OR group_id = %(group)s)
            AND (%(member)s::text IS NULL OR %(member)s IN (member_id, about_member_id))
        ORDER BY id DESC LIMIT %(limit)s
    """
    _print(statement, filters)


@messages.command()
@click.argument("message_id", callback=_an_id)
def cancel(message_id: str) -> None:
    """Cancel a message as `message.cancel` does, but without Kafka, and print its state.

    It is still PENDING if an attempt to send it is under way.
    """
    statement = f"SELECT {_LISTED} FROM message_states WHERE message_id = %s"
    if not _print(statement, [message_id], first=Changes(cancels=[message_id])):
        click.echo(f"There is no message {message_id!r}. It is dismissed if it comes.", err=True)


def _print(statement: str, values: Any, first: Changes | None = None) -> bool:
    settings = load(StoreSettings)

    async def query() -> Sequence[dict[str, Any]]:
        await check_schema(settings, SCHEMA)
        async with Database(settings, SCHEMA.name) as database:
            if first:
                await Intake(database, settings.results_topic).apply(first)
            async with database.connection() as connection:
                cursor = await connection.cursor(row_factory=dict_row).execute(statement, values)
                return await cursor.fetchall()

    rows = asyncio.run(query())
    for row in rows:
        click.echo(json.dumps(row, default=datetime.isoformat))
    return bool(rows)
