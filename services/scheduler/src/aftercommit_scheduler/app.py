"""The scheduler's pipeline: Kafka to rows, rows to FCM, final states back to Kafka."""

from dataclasses import replace
from datetime import timedelta
from functools import partial

from aftercommit_common.kafka import Kafka
from aftercommit_common.kafka.forgetting import keep_purging
from aftercommit_common.migrations import open_database
from aftercommit_common.outbox import Worker
from aftercommit_common.runtime import Runtime
from aftercommit_scheduler import fcm, memory, results, sender, subscriptions
from aftercommit_scheduler.horizon import Horizon
from aftercommit_scheduler.intake import Intake
from aftercommit_scheduler.settings import SCHEMA, Settings

# Two batches must get through the FCM client's queue within its timeout, on a slow day too.
BATCH_ROWS = 500


async def wire(settings: Settings, runtime: Runtime) -> None:
    database = await open_database(settings, runtime, SCHEMA)
    kafka = Kafka(settings, runtime)
    client = await runtime.enter(fcm.Client(settings))
    runtime.watch("fcm", client.probe)

    intake = Intake(database, settings.results_topic)
    handlers = {
        settings.commands_topic: intake.commands,
        settings.member_events_topic: intake.member_events,
    }
    kafka.consume(handlers)

    horizon = Horizon(kafka, database, runtime, list(handlers), settings.intake_wait_seconds)
    send = sender.Sender(client, database, settings.join_wait_seconds)
    messages = replace(
        sender.OUTBOX, on_settle=partial(sender.publish_finished, settings.results_topic)
    )
    Worker(database, messages, send, settings, batch_size=BATCH_ROWS, gate=horizon.gate).start(
        runtime
    )
    reconcile = partial(subscriptions.reconcile, client, database)
    Worker(database, subscriptions.OUTBOX, reconcile, settings, batch_size=BATCH_ROWS).start(
        runtime
    )
    results.RELAY.worker(database, kafka, settings).start(runtime)
    remember, purge = timedelta(days=settings.remember_days), partial(memory.purge, database)
    runtime.background(
        "purge", keep_purging(kafka.cluster, settings.commands_topic, remember, purge)
    )
