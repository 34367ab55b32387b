"""The outbox-worker's metrics. Its backlog and retries are in the outbox's."""

from prometheus_client import Counter

REQUESTS = Counter(
    "aftercommit_delete_requests",
    "Records taken in, by `kind`: s3, mongo or malformed. Repeats count too.",
    ["kind"],
)
FINISHED = Counter(
    "aftercommit_deletes_finished",
    "Requests that ended, by `kind` and `status` (DONE or FAILED).",
    ["kind", "status"],
)
