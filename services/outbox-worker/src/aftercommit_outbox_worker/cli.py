"""The `aftercommit-outbox-worker` command."""

from contextlib import aclosing

from aftercommit_common import s3
from aftercommit_common.cli import service_command
from aftercommit_common.kafka import Kafka
from aftercommit_common.migrations import check_schema, migrate_command
from aftercommit_common.outbox import failed_command
from aftercommit_outbox_worker import mongo_deletes
from aftercommit_outbox_worker.allow import MongoAllowed, S3Allowed
from aftercommit_outbox_worker.app import wire
from aftercommit_outbox_worker.s3_deletes import S3Deletes
from aftercommit_outbox_worker.settings import Settings
from aftercommit_outbox_worker.store import KINDS, RELAY, SCHEMA, table


async def _check_retention(settings: Settings) -> None:
    """The worker purges nothing without it, and it takes a Kafka right of its own."""
    async with aclosing(Kafka(settings)) as kafka:
        await kafka.cluster.retention(settings.delete_requests_topic)


async def _check_postgres(settings: Settings) -> None:
    await check_schema(settings, SCHEMA)


async def _check_s3(settings: Settings) -> None:
    if settings.s3_allow:
        async with s3.open_client(settings) as client:
            await S3Deletes(client, S3Allowed(settings.s3_allow)).check()


async def _check_mongodb(settings: Settings) -> None:
    if settings.mongo_url:
        async with mongo_deletes.open_client(settings.mongo_url) as client:
            await mongo_deletes.MongoDeletes(client, MongoAllowed(settings.mongo_allow)).probe()


main = service_command(
    Settings,
    wire,
    {
        "topic retention": _check_retention,
        "postgres": _check_postgres,
        "s3": _check_s3,
        "mongodb": _check_mongodb,
    },
)
main.add_command(migrate_command(SCHEMA))
main.add_command(failed_command(SCHEMA, [*map(table, KINDS), RELAY.outbox]))
