"""Every benchmark, in the order of the report, with its target if it has one.

A key's code is `measure` in `bench/<key>.py`, unless `entry` names another `module:function`.
It is imported only when it runs, and its module's docstring is the method shown in the report.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Benchmark:
    """Work that has no target. Its function returns a `Table`."""

    key: str
    work: str
    entry: str = ""

    @property
    def module(self) -> str:
        return "bench." + (self.entry.partition(":")[0] or self.key)

    @property
    def function(self) -> str:
        return self.entry.partition(":")[2] or "measure"


@dataclass(frozen=True, kw_only=True)
class Target(Benchmark):
    """Work that is held against a peer. Its function returns a `Comparison`."""

    peer: str
    unit: str
    ratio: float
    lower_is_better: bool = False
    over_floor: float | None = None  # Also met at or under this multiple of the bare cost.


TARGETS = (
    Target(
        "fanout_burst",
        "5,000 sockets in rooms of 50, ten readers of a room at a time",
        "fanout.delivery:burst",
        peer="Centrifugo",
        unit="deliveries per CPU-second",
        ratio=2,
    ),
    Target(
        "fanout_sparse",
        "5,000 sockets in rooms of 50, one receipt per room at a time",
        "fanout.delivery:sparse",
        peer="Centrifugo",
        unit="deliveries per CPU-second",
        ratio=2,
        over_floor=1.25,
    ),
    Target(
        "fanout_big_room",
        "One room of 5,000, ten readers at a time",
        "fanout.delivery:big_room",
        peer="Centrifugo",
        unit="deliveries per CPU-second",
        ratio=2,
    ),
    Target(
        "fanout_memory",
        "Memory at 10,000 subscribed sockets",
        "fanout.memory",
        peer="Centrifugo",
        unit="KiB per socket",
        ratio=2,
        lower_is_better=True,
    ),
    Target(
        "fanout_p99",
        "Kafka to socket, at half of the peer's peak load",
        "fanout.latency",
        peer="Centrifugo",
        unit="ms at p99",
        ratio=1,
        lower_is_better=True,
    ),
    Target(
        "cdc_ingest",
        "Debezium rows into Redis, the worst of four forms",
        "fanout.ingest",
        peer="a stock Faust agent",
        unit="rows per CPU-second",
        ratio=10,
    ),
    Target(
        "outbox_drain",
        "Outbox rows through a no-op handler",
        peer="PgQueuer",
        unit="rows per second",
        ratio=3,
    ),
    Target(
        "push_send",
        "Pushes, from the Kafka command",
        "scheduler.push_send",
        peer="bare firebase-admin",
        unit="pushes per CPU-second",
        ratio=3,
    ),
    Target(
        "s3_delete",
        "S3 deletes, request to result",
        peer="one claim and DeleteObject a row",
        unit="deletes per second",
        ratio=5,
    ),
    Target(
        "thumbnail_api",
        "The worse of upload-url and a 50-item list",
        "thumbnail.api",
        peer="plain Starlette with aioboto3",
        unit="requests per CPU-second",
        ratio=3,
    ),
)

UNTARGETED = (
    Benchmark("commit_to_socket", "Database commit to socket", "fanout.commit:single_rows"),
    Benchmark("large_update", "One large UPDATE", "fanout.commit:large_update"),
    Benchmark("reconnect_storm", "A reconnect storm", "fanout.shapes:reconnect_storm"),
    Benchmark("rooms_of_two", "Many rooms of two", "fanout.shapes:rooms_of_two"),
    Benchmark("large_snapshot", "The snapshot of a large room", "fanout.shapes:large_snapshot"),
    Benchmark("consumer_scaling", "1, 2 and 4 consumers over 12 partitions", "fanout.scaling"),
    Benchmark("push_lateness", "Lateness beside many future messages", "scheduler.lateness"),
    Benchmark("member_withdraw", "Withdrawing a member of many groups", "scheduler.withdraw"),
    Benchmark("due_burst", "Many messages due in the same second", "scheduler.due_burst"),
    Benchmark("mongo_delete", "MongoDB deletes"),
    Benchmark("thumbnail_endpoints", "Each call of the thumbnail API", "thumbnail.endpoints"),
    Benchmark("thumbnail_list", "The list among many documents", "thumbnail.list_growth"),
    Benchmark("thumbnail_complete", "`complete` on a large image", "thumbnail.complete"),
    Benchmark("idle", "Start-up and idle cost of each service"),
)

CATALOG: dict[str, Benchmark] = {entry.key: entry for entry in (*TARGETS, *UNTARGETED)}
