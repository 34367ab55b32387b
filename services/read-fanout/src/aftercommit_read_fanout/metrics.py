"""Every metric of read-fanout."""

from prometheus_client import Counter, Gauge, Histogram

CDC_ROWS = Counter(
    "aftercommit_cdc_rows_total",
    "Change events that counted as a read, whether or not they raised a marker.",
)
CDC_SKIPPED = Counter(
    "aftercommit_cdc_skipped_total",
    "Change events that are not a read. Many `no_batch` or `no_reader` mean that the "
    "application's UPDATE leaves that column null.",
    ["reason"],
)
MARKERS_RAISED = Counter(
    "aftercommit_markers_raised_total",
    "Markers that rose, each published as one READ. A replay adds none.",
)
REBUILDS = Counter(
    "aftercommit_redis_rebuilds_total",
    "Rebuilds of Redis from the topics that this process began.",
)
REBUILDING = Gauge(
    "aftercommit_redis_rebuilding",
    "1 while Redis lacks revocations or markers that it should have.",
)
SOCKETS = Gauge("aftercommit_gateway_sockets", "Open client connections.")
ROOMS = Gauge("aftercommit_gateway_rooms", "Rooms that this gateway's clients watch.")
DELIVERIES = Counter("aftercommit_gateway_deliveries_total", "READ frames written to sockets.")
SNAPSHOTS = Counter("aftercommit_gateway_snapshots_total", "SNAPSHOT frames written to sockets.")
SLOW_CLIENTS = Counter(
    "aftercommit_gateway_slow_clients_total",
    "Times that a subscription fell so far behind that its READs gave way to a later SNAPSHOT.",
)
CLOSES = Counter(
    "aftercommit_gateway_closes_total", "Sockets that the gateway closed, by close code.", ["code"]
)
REJECTED = Counter(
    "aftercommit_gateway_rejected_total",
    "Handshakes refused, by HTTP status: 403 is the origin, 503 the socket limit.",
    ["status"],
)
GAPS = Counter(
    "aftercommit_backplane_gaps_total",
    "Times that the subscription to Redis broke. Every client then gets a fresh SNAPSHOT.",
)
COMMIT_TO_SOCKET = Histogram(
    "aftercommit_commit_to_socket_seconds",
    "From the database commit to the write to the sockets, for the oldest receipt of each batch. "
    "It includes the difference between the database's clock and the gateway's.",
    buckets=(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300),
)
