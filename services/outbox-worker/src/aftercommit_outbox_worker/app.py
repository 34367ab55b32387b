"""The pipeline: Kafka → intake → a table for each store → deletes → relay → Kafka."""

from contextlib import ExitStack
from datetime import timedelta
from functools import partial

from aftercommit_common import s3, tracing
from aftercommit_common.kafka import Kafka
from aftercommit_common.kafka.forgetting import keep_purging
from aftercommit_common.migrations import open_database
from aftercommit_common.outbox import Batch, Worker
from aftercommit_common.outbox.batch import Handler
from aftercommit_common.runtime import Runtime
from aftercommit_outbox_worker import mongo_deletes, s3_deletes
from aftercommit_outbox_worker.allow import MongoAllowed, S3Allowed
from aftercommit_outbox_worker.intake import Intake
from aftercommit_outbox_worker.settings import Settings
from aftercommit_outbox_worker.store import KINDS, RELAY, SCHEMA, DeleteRow, Requests, purge

REMEMBER_AT_LEAST = timedelta(days=30)


async def wire(settings: Settings, runtime: Runtime) -> None:
    database = await open_database(settings, runtime, SCHEMA)
    kafka = Kafka(settings, runtime)
    requests_topic, results_topic = settings.delete_requests_topic, settings.delete_results_topic
    stores = {kind: Requests(kind, results_topic) for kind in KINDS}

    # With nothing allowed no call is made, so AWS credentials are not looked for either.
    s3_client = await runtime.enter(s3.open_client(settings)) if settings.s3_allow else None
    objects = s3_deletes.S3Deletes(s3_client, S3Allowed(settings.s3_allow))
    if s3_client is not None:
        runtime.watch("s3", objects.probe)
    Worker(database, stores["s3"].outbox, _traced(objects), settings).start(runtime)

    url = settings.mongo_url
    mongo_client = await runtime.enter(mongo_deletes.open_client(url)) if url else None
    documents = mongo_deletes.MongoDeletes(mongo_client, MongoAllowed(settings.mongo_allow))
    if mongo_client is not None:
        runtime.watch("mongodb", documents.probe)
    Worker(database, stores["mongo"].outbox, _traced(documents), settings).start(runtime)

    RELAY.worker(database, kafka, settings).start(runtime)
    kafka.consume({requests_topic: Intake(database, stores, results_topic)})
    runtime.background(
        "purge",
        keep_purging(kafka.cluster, requests_topic, REMEMBER_AT_LEAST, partial(purge, database)),
    )


def _traced(handler: Handler[DeleteRow]) -> Handler[DeleteRow]:
    """Show the batch as a span in the trace of each of its requests."""

    async def traced(batch: Batch[DeleteRow]) -> None:
        with ExitStack() as spans:
            for parent in {row.traceparent for row in batch.rows if row.traceparent}:
                spans.enter_context(tracing.span("delete", parent))
            await handler(batch)

    return traced
