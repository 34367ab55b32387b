"""Kafka records as services see them."""

from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, Protocol

Headers = Sequence[tuple[str, bytes]]


class Record(Protocol):
    topic: str
    partition: int
    offset: int
    timestamp: int
    """Milliseconds since the epoch."""
    key: bytes | None
    value: bytes | None
    headers: Headers


class Outgoing(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes | None
    headers: Headers = ()
    timestamp: int | None = None


class DeadLetter(NamedTuple):
    record: Record
    cause: str


class Partition(NamedTuple):
    topic: str
    partition: int


Handler = Callable[[Sequence[Record]], Awaitable[Sequence[DeadLetter]]]
"""Makes a batch's effects durable, and returns the records that can never succeed.

The batch keeps each partition's order. A record can come again, so effects must be idempotent.
Raising `Outage` puts the whole batch back. Any other exception ends the process.
"""
