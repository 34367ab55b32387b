"""The metrics that every service has."""

from prometheus_client import Counter, Gauge, Histogram

DEPENDENCY_UP = Gauge(
    "aftercommit_dependency_up",
    "1 while the last probe of a dependency or part passed. Readiness needs all of them.",
    ["dependency"],
)
KAFKA_RECORDS = Counter(
    "aftercommit_kafka_records", "Records whose effects are durable.", ["topic"]
)
KAFKA_LAG = Gauge(
    "aftercommit_kafka_lag",
    "Records not yet handled, for each partition that this replica owns.",
    ["topic", "partition"],
)
KAFKA_BATCH_SECONDS = Histogram(
    "aftercommit_kafka_batch_seconds", "Time to make one batch of records durable."
)
KAFKA_PAUSES = Counter(
    "aftercommit_kafka_pauses",
    "Batches put back because a dependency was down.",
    ["dependency"],
)
KAFKA_REBALANCES = Counter(
    "aftercommit_kafka_rebalances", "Times that this replica was given its partitions."
)
DEAD_LETTERS = Counter(
    "aftercommit_dead_letters",
    "Records sent to the dead-letter topic, by the topic that they came from.",
    ["topic"],
)
