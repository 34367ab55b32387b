"""How a service describes one of its outbox tables."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Generic, TypeVar

from msgspec import Struct

from aftercommit_common.database import Connection
from aftercommit_common.outbox.outcomes import Outcome, Row, Status

R = TypeVar("R", bound=Row)


class Settled(Struct, Generic[R]):
    """A write that passed the fence."""

    row: R
    outcome: Outcome
    status: Status
    """What the row is now. FAILED also covers retries that ran out and rows that were parked."""
    error: str | None


@dataclass(frozen=True)
class Outbox(Generic[R]):
    """A table on which a migration has called `make_outbox`. SQL fragments know it as `t`."""

    table: str
    row: type[R]
    expressions: Mapping[str, str] = field(default_factory=dict)
    """SQL for the fields of `row` that are not plain columns."""
    claim_where: str = "true"
    """Holds due rows back. It may use `%(name)s` parameters that the worker's gate supplies."""
    size_bytes: str | None = None
    """SQL for a row's size, where rows can be large. A claim then stops at CLAIM_BYTES."""
    on_settle: Callable[[Connection, Sequence[Settled[R]]], Awaitable[None]] | None = None
    """Runs in the transaction that settles the rows. It must make no outside call."""
    keep_done: timedelta | None = timedelta(days=1)
    keep_failed: timedelta | None = timedelta(days=90)
    """How long finished rows stay before the purge. None keeps them."""
    purge_where: str = "true"
    shown: Sequence[str] = ()
    """The service's own columns that `failed list` prints."""
    replay_where: str = "true"
    replay_set: str = ""
    """Further assignments for a replayed row, such as `state = 'PENDING'`."""


def reopen(alias: str = "t", due_at: str = "now()") -> str:
    """Assignments for an UPDATE or an upsert that make a row run afresh at `due_at`.

    A row that a worker holds stays with that worker, and reopens when it settles. So two
    attempts on one row never overlap, and the last one sees the last change.
    """
    return f"""
        status = CASE WHEN {alias}.status = 'PROCESSING' THEN 'PROCESSING' ELSE 'OPEN' END,
        reopened_version = {alias}.version, due_at = {due_at},
        retry_count = 0, done_at = NULL, last_error = NULL
    """
