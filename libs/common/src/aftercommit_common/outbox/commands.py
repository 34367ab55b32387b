"""The `failed list` and `failed replay` commands."""

import asyncio
import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

import click

from aftercommit_common.database import Database, DatabaseSettings
from aftercommit_common.migrations import Schema, check_schema
from aftercommit_common.outbox.store import Store
from aftercommit_common.outbox.table import Outbox
from aftercommit_common.settings import load


def failed_command(schema: Schema, outboxes: Sequence[Outbox[Any]]) -> click.Group:
    """The first outbox is the one that ids refer to unless `--outbox` names another."""
    by_name = {outbox.table: outbox for outbox in outboxes}
    outbox_option = click.option("--outbox", "name", type=click.Choice(list(by_name)))

    @asynccontextmanager
    async def stores(name: str | None) -> AsyncIterator[dict[str, Store[Any]]]:
        settings = load(DatabaseSettings)
        await check_schema(settings, schema)
        async with Database(settings, schema.name) as database:
            yield {each: Store(database, by_name[each]) for each in ([name] if name else by_name)}

    @click.group()
    def failed() -> None:
        """List and replay the rows that are FAILED."""

    @failed.command("list")
    @outbox_option
    @click.option("--limit", type=click.IntRange(1, 1_000_000), default=100, show_default=True)
    def list_rows(name: str | None, limit: int) -> None:
        """Print each outbox's FAILED rows, newest first, one JSON object a line."""

        async def run() -> None:
            async with stores(name) as found:
                for table, store in found.items():
                    for row in await store.failed(limit):
                        click.echo(json.dumps({"outbox": table, **row}, default=str))

        asyncio.run(run())

    @failed.command()
    @outbox_option
    @click.option("--all", "everything", is_flag=True, help="Replay every FAILED row.")
    @click.argument("ids", nargs=-1, type=click.IntRange(1, 2**63 - 1))
    def replay(name: str | None, everything: bool, ids: tuple[int, ...]) -> None:
        """Reopen FAILED rows with fresh retries. IDS are the `id`s that `list` prints."""
        if everything == bool(ids):
            raise click.UsageError("Give either row ids or --all.")

        async def run() -> list[int]:
            async with stores(name or (None if everything else outboxes[0].table)) as found:
                return [row for store in found.values() async for row in store.replay(ids or None)]

        replayed = asyncio.run(run())
        click.echo(f"replayed {len(replayed)}")
        if left := sorted(set(ids) - set(replayed)):
            raise click.ClickException(f"No FAILED row that can be replayed has the id {left}.")

    return failed
