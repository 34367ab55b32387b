"""The outbox's metrics. `outbox` is the table's name."""

from prometheus_client import Counter, Gauge, Histogram

SETTLED = Counter(
    "aftercommit_outbox_settled",
    "Attempts by outcome: done, retry, fail, postpone, pause or crashed.",
    ["outbox", "outcome"],
)
FENCED = Counter(
    "aftercommit_outbox_fenced", "Outcomes dropped because the lease was lost.", ["outbox"]
)
EXPIRED = Counter(
    "aftercommit_outbox_expired_leases", "Rows reopened because their lease ran out.", ["outbox"]
)
PARKED = Counter(
    "aftercommit_outbox_parked", "Rows failed because they kept killing their worker.", ["outbox"]
)
PURGED = Counter("aftercommit_outbox_purged", "Finished rows deleted for their age.", ["outbox"])
PAUSED = Gauge(
    "aftercommit_outbox_paused", "1 from an outage until a batch runs without one.", ["outbox"]
)
DUE = Gauge("aftercommit_outbox_due_rows", "Open rows that are due, up to 100,000.", ["outbox"])
FAILED = Gauge("aftercommit_outbox_failed_rows", "FAILED rows, up to 100,000.", ["outbox"])
OLDEST_DUE = Gauge(
    "aftercommit_outbox_oldest_due_seconds",
    "How long the oldest open row has been due; 0 if none is.",
    ["outbox"],
)
LATENESS = Histogram(
    "aftercommit_outbox_lateness_seconds",
    "How long the oldest open row had been due when a batch was claimed.",
    ["outbox"],
    buckets=(0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600, 3600),
)
BATCH_SECONDS = Histogram(
    "aftercommit_outbox_batch_seconds",
    "From a batch's claim until its last row is settled.",
    ["outbox"],
    buckets=(0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 60),
)
