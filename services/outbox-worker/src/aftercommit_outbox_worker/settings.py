"""The outbox-worker's settings."""

from typing import Self

from pydantic import Field, SecretStr, field_validator, model_validator

from aftercommit_common.outbox import OutboxSettings
from aftercommit_common.s3 import S3Settings
from aftercommit_common.settings import PREFIX, CommaList, ServiceSettings, TopicName
from aftercommit_outbox_worker.allow import MongoAllowed, S3Allowed


class Settings(ServiceSettings, OutboxSettings, S3Settings):
    service = "outbox-worker"

    delete_requests_topic: TopicName = Field(
        "storage.delete.requests", description="Topic that delete requests arrive on."
    )
    delete_results_topic: TopicName = Field(
        "storage.delete.results", description="Topic that they are answered on."
    )
    s3_allow: CommaList = Field(
        [],
        description="Where objects may be deleted, as `bucket/prefix` or a whole `bucket`. "
        "A prefix is a folder. Default: nowhere.",
    )
    mongo_url: SecretStr | None = Field(
        None, description="MongoDB URL. Without it, MongoDB requests are answered FAILED."
    )
    mongo_allow: CommaList = Field(
        [],
        description="Where documents may be deleted, as `database.collection`. Default: nowhere.",
    )

    @field_validator("s3_allow")
    @classmethod
    def _buckets(cls, entries: list[str]) -> list[str]:
        S3Allowed(entries)
        return entries

    @field_validator("mongo_allow")
    @classmethod
    def _collections(cls, entries: list[str]) -> list[str]:
        MongoAllowed(entries)
        return entries

    @model_validator(mode="after")
    def _mongo_is_reachable(self) -> Self:
        if self.mongo_allow and self.mongo_url is None:
            raise ValueError(f"{PREFIX}MONGO_ALLOW needs {PREFIX}MONGO_URL")
        return self
