"""The `aftercommit-scheduler` command."""

from aftercommit_common.cli import service_command
from aftercommit_common.migrations import check_schema, migrate_command
from aftercommit_common.outbox import failed_command
from aftercommit_scheduler import fcm, results, sender, subscriptions
from aftercommit_scheduler.app import wire
from aftercommit_scheduler.message_commands import messages
from aftercommit_scheduler.settings import SCHEMA, Settings


async def _check_postgres(settings: Settings) -> None:
    await check_schema(settings, SCHEMA)


async def _check_fcm(settings: Settings) -> None:
    async with fcm.Client(settings) as client:
        await client.probe()


main = service_command(Settings, wire, {"postgres": _check_postgres, "fcm": _check_fcm})
main.add_command(migrate_command(SCHEMA))
main.add_command(
    failed_command(SCHEMA, [sender.OUTBOX, subscriptions.OUTBOX, results.RELAY.outbox])
)
main.add_command(messages)
