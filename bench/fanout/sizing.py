"""Projects the measured costs onto larger deployments, for the tables in docs/sizing.md."""

from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

from bench.fanout import delivery, memory, scaling, shapes
from bench.harness import OURS
from bench.report import markdown, number, replace_block
from bench.results import Results

SOCKETS = (10_000, 100_000, 1_000_000)
# The workload and the constants that docs/sizing.md states.
MEMBERS, WATCHERS, ROWS_PER_READ, SECONDS_PER_READ = 50, 10, 5, 60
PING_SECONDS, SOCKETS_PER_GATEWAY, BUSY = 25, 25_000, 0.5
GATEWAY_MARKER_BYTES, REDIS_MARKER_BYTES = 250, 100


class Costs(NamedTuple):
    delivery_us: float
    publication_us: float
    row_us: float
    redis_row_us: float
    reconnect_us: float
    socket_kib: float
    process_mib: float


def _costs(details: dict[str, Any]) -> Costs:
    def largest(key: str) -> dict[str, float]:
        *_, figures = details[key]["table"].values()
        return dict(figures)

    pairs, consumers = largest("rooms_of_two"), largest("consumer_scaling")
    held = details["fanout_memory"]["table"][OURS]
    return Costs(
        delivery_us=pairs[delivery.SERVER],
        publication_us=pairs[delivery.REDIS],
        row_us=consumers[scaling.CONSUMERS],
        redis_row_us=consumers[scaling.REDIS],
        reconnect_us=largest("reconnect_storm")[shapes.PER_CLIENT],
        socket_kib=held[memory.PER_SOCKET],
        process_mib=held[memory.BEFORE],
    )


def project(costs: Costs, sockets: int) -> dict[str, float]:
    reads = sockets / SECONDS_PER_READ
    rows, deliveries = reads * ROWS_PER_READ, reads * WATCHERS
    gateway_cores = (deliveries + 2 * sockets / PING_SECONDS) * costs.delivery_us / 1e6
    consumer_cores = rows * costs.row_us / 1e6
    gateways = 1 + ceil(max(sockets / SOCKETS_PER_GATEWAY, gateway_cores / BUSY))
    each, rooms = sockets / (gateways - 1), sockets / WATCHERS
    held_bytes = each * costs.socket_kib * 1024 + min(each, rooms) * MEMBERS * GATEWAY_MARKER_BYTES
    redis_cores = (rows * costs.redis_row_us + deliveries * costs.publication_us) / 1e6
    return {
        "Rows a second": rows,
        "Deliveries a second": deliveries,
        "Gateway cores in use": gateway_cores,
        "**Gateways**": gateways,
        "MiB per gateway": costs.process_mib + held_bytes / 2**20,
        "Seconds to take in a lost gateway's clients": (
            sockets / gateways * costs.reconnect_us / 1e6 / ((gateways - 1) * (1 - BUSY))
        ),
        "Consumer cores in use": consumer_cores,
        "**Consumers**": 1 + ceil(consumer_cores / BUSY),
        "Redis cores in use": redis_cores,
        "**Redis primaries**": ceil(redis_cores / BUSY),
        "Redis MiB, for the watched rooms": rooms * MEMBERS * REDIS_MARKER_BYTES / 2**20,
    }


def rewrite_page(page: Path, results: Results) -> None:
    """Leaves the page as it is unless every figure that it rests on has been measured."""
    details = results.details()
    if details.keys() >= {"rooms_of_two", "consumer_scaling", "reconnect_storm", "fanout_memory"}:
        columns = [project(_costs(details), sockets) for sockets in SOCKETS]
        table = markdown(
            ["sockets", *(f"{sockets:,}" for sockets in SOCKETS)],
            ([name, *(number(column[name]) for column in columns)] for name in columns[0]),
        )
        page.write_text(replace_block(page.read_text(), "sizing", table))
