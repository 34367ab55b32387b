"""The wiring: HTTP → rows and objects → relay → Kafka, and back the results and withdrawals."""

from concurrent.futures import ThreadPoolExecutor

from aftercommit_common.auth import Verifier
from aftercommit_common.kafka import Kafka
from aftercommit_common.migrations import Schema, open_database
from aftercommit_common.runtime import Runtime
from aftercommit_thumbnail import web
from aftercommit_thumbnail.api import Api
from aftercommit_thumbnail.bucket import Bucket, open_bucket
from aftercommit_thumbnail.deletions import RELAY, Deletions
from aftercommit_thumbnail.documents import Documents
from aftercommit_thumbnail.images import Images
from aftercommit_thumbnail.promotion import Promotion
from aftercommit_thumbnail.retirement import Retirement
from aftercommit_thumbnail.settings import Settings
from aftercommit_thumbnail.sweeper import Sweeper
from aftercommit_thumbnail.thumbnails import Thumbnails
from aftercommit_thumbnail.uploads import Uploads
from aftercommit_thumbnail.urls import Urls
from aftercommit_thumbnail.withdrawals import Withdrawals

SCHEMA = Schema("thumbnail", "aftercommit_thumbnail")

_CHECK_THREADS = 2
_REMEMBERED_TOKENS = 10_000


async def wire(settings: Settings, runtime: Runtime) -> None:
    database = await open_database(settings, runtime, SCHEMA)
    bucket = await runtime.enter(open_bucket(settings))
    urls = await _signed_urls(settings, runtime, bucket)
    verifier = Verifier(settings, remember=_REMEMBERED_TOKENS)
    runtime.watch("s3", bucket.probe)
    runtime.watch("tokens", verifier.probe)

    deletions = Deletions(database, settings.s3_bucket, settings.delete_requests_topic)
    retirement = Retirement(deletions)
    withdrawals = Withdrawals(database, retirement)
    checkers = ThreadPoolExecutor(_CHECK_THREADS, "check")
    api = Api(
        database,
        Documents(database, retirement, urls),
        Images(database, retirement, urls),
        Uploads(database, urls, settings),
        Promotion(database, bucket, deletions, urls, checkers, settings),
        Thumbnails(database, retirement, urls),
    )
    application = web.application(api.operations(), verifier, database, settings.allowed_origins)
    runtime.serve_http(application, settings.host, settings.port)

    Sweeper(database, bucket, deletions, withdrawals, settings).start(runtime)
    kafka = Kafka(settings, runtime)
    RELAY.worker(database, kafka, settings).start(runtime)
    kafka.consume(
        {
            settings.delete_results_topic: deletions.take_results,
            settings.member_events_topic: withdrawals.take_events,
        }
    )


async def _signed_urls(settings: Settings, runtime: Runtime, bucket: Bucket) -> Urls:
    """Signs with the credentials of the last probe, so that no request waits for a renewal."""
    urls = Urls(
        bucket.public_url,
        settings.s3_region,
        upload_seconds=settings.upload_url_seconds,
        read_seconds=settings.read_url_seconds,
        cdn_url=settings.cdn_url,
    )

    async def follow_credentials() -> None:
        urls.use(await bucket.credentials())

    await runtime.persist(follow_credentials)
    runtime.watch("s3 credentials", follow_credentials)
    return urls
