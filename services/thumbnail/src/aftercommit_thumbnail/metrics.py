"""Every metric of this service. The outbox and the Kafka adapter declare their own."""

from prometheus_client import Counter, Gauge, Histogram

REQUESTS = Histogram(
    "aftercommit_thumbnail_request_seconds",
    "Time to answer an API call, by operation and HTTP status. Its _count is the calls answered.",
    ["operation", "status"],
    buckets=(0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10),
)
RETIRED = Counter(
    "aftercommit_thumbnail_images_retired",
    "Images queued for deletion, by reason: replaced, superseded, abandoned, rejected, deleted or "
    "withdrawn.",
    ["reason"],
)
DELETE_RESULTS = Counter(
    "aftercommit_thumbnail_delete_results",
    "Answers from outbox-worker to this service's open delete requests, by status.",
    ["status"],
)
STRAY_UPLOADS = Counter(
    "aftercommit_thumbnail_stray_uploads",
    "Staged objects queued for deletion because their upload URL was used late or again.",
)
OPEN_DELETIONS = Gauge(
    "aftercommit_thumbnail_open_deletions",
    "Objects that outbox-worker was asked to delete and has not reported gone.",
)
FAILED_DELETIONS = Gauge(
    "aftercommit_thumbnail_failed_deletions",
    "Open deletions that outbox-worker answered FAILED. They are asked for again until they work.",
)
OLDEST_DELETION = Gauge(
    "aftercommit_thumbnail_oldest_deletion_seconds",
    "How long the oldest open deletion has been waiting.",
)
