"""The settings that all of a service's outboxes share."""

from pydantic import Field

from aftercommit_common.database import DatabaseSettings


class OutboxSettings(DatabaseSettings):
    outbox_lease_seconds: float = Field(
        default=60,
        gt=0,
        description="How long a claim lasts: the rows of a worker that died wait this long. "
        "A batch that has used 80% of it is cancelled.",
    )
    outbox_retry_base_seconds: float = Field(
        default=1, gt=0, description="Longest wait before a row's first retry. It then doubles."
    )
    outbox_retry_cap_seconds: float = Field(
        default=300, gt=0, description="Longest wait between two attempts of a row."
    )
    outbox_poll_seconds: float = Field(
        default=1,
        gt=0,
        description="How often to look for expired leases, and for rows whose wake-up was lost.",
    )
