"""The thumbnail service's settings."""

from datetime import timedelta

from pydantic import Field

from aftercommit_common.auth import AuthSettings
from aftercommit_common.member_events import MemberEventSettings
from aftercommit_common.outbox import OutboxSettings
from aftercommit_common.s3 import S3Settings
from aftercommit_common.settings import Origins, ServiceSettings, TopicName

_URL = r"^https?://[^/?#\s]+[^?#\s]*$"
_WEEK_SECONDS = 7 * 24 * 3600
"""The longest life of a signed URL."""


class Settings(ServiceSettings, MemberEventSettings, OutboxSettings, AuthSettings, S3Settings):
    service = "thumbnail"

    host: str = Field("127.0.0.1", description="Address of the API.")
    port: int = Field(8080, ge=0, le=65535, description="Its port.")
    allowed_origins: Origins = Field(
        [],
        description="Origins whose pages may call the API, such as `https://app.example.com`, "
        "or `*`. Default: none.",
    )
    s3_bucket: str = Field(
        pattern=r"^[A-Za-z0-9._-]{3,255}$", description="The private bucket that holds the images."
    )
    s3_public_endpoint: str | None = Field(
        None,
        pattern=_URL,
        description="URL of the object store as browsers reach it. Default: `S3_ENDPOINT`.",
    )
    cdn_url: str | None = Field(
        None,
        pattern=_URL,
        description="Base URL of a CDN in front of the bucket. With it, read URLs are "
        "`<base>/<key>`, unsigned, and the CDN decides who may read.",
    )
    delete_requests_topic: TopicName = Field(
        "storage.delete.requests", description="Topic on which outbox-worker is asked to delete."
    )
    delete_results_topic: TopicName = Field(
        "storage.delete.results", description="Topic on which it answers."
    )
    max_image_bytes: int = Field(
        5 * 1024 * 1024, ge=1, le=256 * 1024 * 1024, description="Size limit of an image file."
    )
    max_image_pixels: int = Field(50_000_000, ge=1, description="Limit of its width times height.")
    upload_url_seconds: int = Field(
        300, ge=1, le=_WEEK_SECONDS, description="How long an upload URL works."
    )
    read_url_seconds: int = Field(
        3600,
        ge=1,
        le=_WEEK_SECONDS // 2,
        description="How long an image keeps one read URL. The URL then works as long again.",
    )
    grace_seconds: float = Field(
        60,
        gt=0,
        le=_WEEK_SECONDS,
        description="How long an unfinished upload is kept after its URL expires, and an "
        "unconfirmed thumbnail at the least after `complete`.",
    )
    sweep_seconds: float = Field(10, gt=0, description="Pause between sweeps.")

    @property
    def grace(self) -> timedelta:
        return timedelta(seconds=self.grace_seconds)

    @property
    def abandoned_after(self) -> timedelta:
        return timedelta(seconds=self.upload_url_seconds) + self.grace
