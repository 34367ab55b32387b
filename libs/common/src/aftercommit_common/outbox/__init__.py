"""Rows that are work to do: claimed in batches, leased, fenced, retried and purged."""

from aftercommit_common.outbox.batch import Batch
from aftercommit_common.outbox.commands import failed_command
from aftercommit_common.outbox.outcomes import (
    DONE,
    Done,
    Fail,
    Outcome,
    Pause,
    Postpone,
    Retry,
    Row,
)
from aftercommit_common.outbox.relay import Relay
from aftercommit_common.outbox.settings import OutboxSettings
from aftercommit_common.outbox.store import Backlog
from aftercommit_common.outbox.table import Outbox, Settled, reopen
from aftercommit_common.outbox.upkeep import purge_all
from aftercommit_common.outbox.worker import Worker

__all__ = [
    "DONE",
    "Backlog",
    "Batch",
    "Done",
    "Fail",
    "Outbox",
    "OutboxSettings",
    "Outcome",
    "Pause",
    "Postpone",
    "Relay",
    "Retry",
    "Row",
    "Settled",
    "Worker",
    "failed_command",
    "purge_all",
    "reopen",
]
