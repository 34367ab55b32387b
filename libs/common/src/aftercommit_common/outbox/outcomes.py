"""What a handler can say about a row, and what each answer does to it. No I/O."""

from collections.abc import Mapping
from random import Random
from typing import Any, Literal

from msgspec import Struct

from aftercommit_common.errors import Outage

Status = Literal["OPEN", "PROCESSING", "DONE", "FAILED"]
MAX_ERROR_CHARACTERS = 2000


class Row(Struct):
    """A claimed row. A subclass adds one field for each column that its handler reads."""

    id: int
    version: int
    retry_count: int
    max_retry: int
    crash_count: int
    outcome_unknown: bool
    """An earlier attempt may have taken effect: it lost its lease, or it said so."""
    traceparent: str | None


class Outcome(Struct, frozen=True, kw_only=True):
    """If the row was reopened while claimed, it runs again instead, unless `final` is set."""

    columns: Mapping[str, Any] | None = None
    """The service's own columns, written only if this outcome takes effect."""
    unknown: bool = False
    """The attempt may have taken effect, as after a timeout. Later claims of the row are told."""
    final: bool = False
    """Takes effect even if the row was reopened meanwhile: a sent push stays sent."""


class Done(Outcome, frozen=True):
    """The work is finished."""


class Retry(Outcome, frozen=True):
    """The row failed. It spends a retry and backs off, or is FAILED if it has none left."""

    error: str
    at_least_seconds: float = 0.0


class Fail(Outcome, frozen=True):
    """The row can never succeed as it is. It is FAILED at once."""

    error: str


class Postpone(Outcome, frozen=True):
    """The row is not ready. It is due again after `seconds`, and spends no retry."""

    seconds: float
    error: str | None = None


class Pause(Outcome, frozen=True):
    """The dependency is out. The worker pauses, and the row reopens and spends no retry."""

    outage: Outage


class Crashed(Outcome, frozen=True):
    """The worker's own verdict on a row that its handler gave no answer for."""

    error: str


DONE = Done()


class Change(Struct, omit_defaults=True, gc=False):
    """The write that settles one row."""

    id: int
    version: int
    status: Status
    delay_seconds: float | None = None
    error: str | None = None
    retries: int = 0
    crashes: int = 0
    unknown: bool = False
    final: bool = False
    columns: Mapping[str, Any] | None = None


class Backoff(Struct, frozen=True):
    """Doubling delays with jitter, so that rows that failed together do not return together."""

    base_seconds: float
    cap_seconds: float

    def delay_seconds(self, earlier_attempts: int, rng: Random) -> float:
        ceiling = min(self.cap_seconds, self.base_seconds * 2.0 ** min(earlier_attempts, 64))
        return rng.uniform(ceiling / 2, ceiling)


def change_for(
    row: Row, outcome: Outcome, backoff: Backoff, pause_seconds: float, rng: Random
) -> Change:
    """Decide what `outcome` does to `row`. `max_retry` counts attempts after the first."""
    change = Change(
        row.id,
        row.version,
        "OPEN",
        unknown=outcome.unknown,
        final=outcome.final,
        columns=outcome.columns,
    )
    match outcome:
        case Done():
            change.status = "DONE"
        case Retry(error, at_least_seconds) if row.retry_count < row.max_retry:
            change.retries, change.error = 1, storable(error)
            change.delay_seconds = max(
                at_least_seconds, backoff.delay_seconds(row.retry_count, rng)
            )
        case Retry(error) | Fail(error):
            change.status, change.error = "FAILED", storable(error)
        case Postpone(seconds, cause):
            change.delay_seconds, change.error = seconds, cause and storable(cause)
        case Pause(outage):
            # Going to the back of the queue keeps these rows from holding up all the others.
            change.delay_seconds, change.error = pause_seconds, storable(str(outage))
        case Crashed(error):
            change.crashes, change.error = 1, storable(error)
    return change


def storable(error: str) -> str:
    """Errors quote users' text, and PostgreSQL stores neither NUL nor lone surrogates."""
    text = error[:MAX_ERROR_CHARACTERS].replace("\0", "\\x00")
    return text.encode(errors="backslashreplace").decode()
