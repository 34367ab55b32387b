"""The scheduler's settings."""

from typing import ClassVar

from pydantic import Field

from aftercommit_common.member_events import MemberEventSettings
from aftercommit_common.migrations import Schema
from aftercommit_common.outbox import OutboxSettings
from aftercommit_common.settings import ServiceSettings, TopicName
from aftercommit_scheduler.fcm import FcmSettings

SCHEMA = Schema("scheduler", "aftercommit_scheduler")


class StoreSettings(OutboxSettings):
    """All that the commands which only touch the database need."""

    results_topic: TopicName = Field(
        "notification.results", description="Topic for each message's final state."
    )


class Settings(ServiceSettings, MemberEventSettings, StoreSettings, FcmSettings):
    service: ClassVar[str] = "scheduler"

    commands_topic: TopicName = Field("notification.commands", description="Topic of commands.")
    intake_wait_seconds: float = Field(
        30,
        gt=0,
        description="Longest that due messages wait for the commands that are still in Kafka. "
        "Keep it above KAFKA_SESSION_SECONDS, for which a dead replica holds its partitions.",
    )
    join_wait_seconds: float = Field(
        30, ge=0, description="Longest that a group's message waits for devices to be subscribed."
    )
    remember_days: float = Field(
        30,
        gt=0,
        le=36500,
        description="How long finished messages, cancels and leaves are kept. They are kept "
        "longer if the commands topic could still replay them.",
    )
