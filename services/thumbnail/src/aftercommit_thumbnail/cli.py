"""The `aftercommit-thumbnail` command."""

import asyncio
import json
import sys
from collections import Counter

import click

from aftercommit_common.auth import Verifier
from aftercommit_common.cli import service_command
from aftercommit_common.database import Database
from aftercommit_common.migrations import check_schema, migrate_command
from aftercommit_common.outbox import failed_command
from aftercommit_common.settings import load
from aftercommit_common.token_command import token_command
from aftercommit_thumbnail.app import SCHEMA, wire
from aftercommit_thumbnail.bucket import open_bucket
from aftercommit_thumbnail.deletions import RELAY, Deletions
from aftercommit_thumbnail.reconcile import compare
from aftercommit_thumbnail.settings import Settings


async def _check_s3(settings: Settings) -> None:
    async with open_bucket(settings) as bucket:
        await bucket.probe()


main = service_command(
    Settings,
    wire,
    {
        "postgres": lambda settings: check_schema(settings, SCHEMA),
        "s3": _check_s3,
        "tokens": lambda settings: Verifier(settings).probe(),
    },
)
main.add_command(migrate_command(SCHEMA))
main.add_command(failed_command(SCHEMA, [RELAY.outbox]))
main.add_command(token_command)


@main.command()
@click.option("--delete", is_flag=True, help="Queue the orphans for outbox-worker to delete.")
def reconcile(delete: bool) -> None:
    """Compare the bucket with the database, and print each difference as a line of JSON.

    Nothing changes without --delete. The exit status is 3 if a difference needs attention.
    """
    found = asyncio.run(_reconcile(load(Settings), delete))
    summary = ", ".join(f"{count} {finding}" for finding, count in sorted(found.items()))
    click.echo(summary or "The bucket and the database agree.", err=True)
    if found["orphan"]:
        advice = "The orphans are queued." if delete else "Add --delete to remove the orphans."
        click.echo(advice, err=True)
    settled = {"foreign", "orphan"} if delete else {"foreign"}
    sys.exit(3 if found.keys() - settled else 0)


async def _reconcile(settings: Settings, delete: bool) -> Counter[str]:
    await check_schema(settings, SCHEMA)
    database = Database(settings, SCHEMA.name)
    deletions = Deletions(database, settings.s3_bucket, settings.delete_requests_topic)
    found: Counter[str] = Counter()
    async with open_bucket(settings) as bucket:
        async for finding in compare(database, bucket, deletions, delete=delete):
            found[finding.finding] += 1
            click.echo(json.dumps(finding._asdict()))
    return found
