"""The scheduler's metrics. Those of its three outboxes are the outbox's own."""

from prometheus_client import Counter, Histogram

COMMANDS = Counter("aftercommit_commands", "Commands taken in, repeats included.", ["type"])
FINISHED = Counter(
    "aftercommit_messages_finished",
    "Messages that reached a final state: DONE, DISMISSED, EXPIRED or FAILED.",
    ["status"],
)
LATENESS = Histogram(
    "aftercommit_push_lateness_seconds",
    "From a message's send_at until FCM accepted it.",
    buckets=(0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800),
)
FCM_CALLS = Counter(
    "aftercommit_fcm_calls",
    "Sends and subscription changes by outcome: accepted, dead_token, refused, retry, postponed "
    "or outage.",
    ["call", "outcome"],
)
HELD = Counter(
    "aftercommit_messages_held",
    "Times that a due message was put off for its topic's pending joins or leaves.",
    ["waits_for"],
)
RETIRED = Counter(
    "aftercommit_devices_retired", "Devices forgotten because FCM said they are gone."
)
DISPLACED = Counter(
    "aftercommit_devices_displaced",
    "Devices forgotten because their member had reached the limit and registered a newer one.",
)
INTAKE_WAIT = Histogram(
    "aftercommit_intake_wait_seconds",
    "How long due messages waited for the commands that were still in Kafka.",
    buckets=(0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120),
)
INTAKE_WAITS_ABANDONED = Counter(
    "aftercommit_intake_waits_abandoned",
    "Waits for intake that ran out. A cancel that was still in Kafka may have come too late.",
)

# A counter that starts at its first increment hides that increment from alerts.
for _status in ("DONE", "DISMISSED", "EXPIRED", "FAILED"):
    FINISHED.labels(_status)
