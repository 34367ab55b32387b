"""The settings of read-fanout."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, SecretStr, field_validator, model_validator
from redis.asyncio.connection import parse_url

from aftercommit_common.auth import AuthSettings
from aftercommit_common.member_events import MemberEventSettings
from aftercommit_common.settings import Origins, ServiceSettings, TopicName

from .cdc.decoder import Columns


class Settings(ServiceSettings, MemberEventSettings, AuthSettings):
    service: ClassVar[str] = "read-fanout"

    role: Annotated[
        Literal["all", "consumer", "gateway"], BeforeValidator(lambda role: str(role).lower())
    ] = Field("all", description="`consumer` reads Kafka, `gateway` serves sockets, `all` both.")

    redis_url: SecretStr = Field(
        description="Redis 7 or later, as `redis://` or `rediss://`. For a Cluster, any one node."
    )
    redis_prefix: str = Field(
        "aftercommit", pattern=r"^[A-Za-z0-9_.:/-]+$", description="Start of every key and channel."
    )
    marker_ttl_seconds: int = Field(
        7 * 24 * 3600,
        ge=1,
        le=10**9,
        description="How long after its last read a room's markers expire.",
    )

    cdc_topic: TopicName = Field(
        "app.chat.message_read_status", description="Debezium's topic for the read-status table."
    )
    room_column: str = Field("room_no", description="Column of the room's number.")
    message_column: str = Field("message_no", description="Column of the message's number.")
    reader_column: str = Field("public_uuid", description="Column of the reader's UUID.")
    read_column: str = Field("is_read", description="Column that says that the message was read.")
    batch_column: str = Field(
        "batch_in",
        description="Column that must not be null in a row that counts. `none` if there is none.",
    )

    host: str = Field("127.0.0.1", description="Address of the WebSocket gateway.")
    port: int = Field(8080, ge=0, le=65535, description="Its port.")
    allowed_origins: Origins = Field(
        [],
        description="Origins whose pages may connect, such as `https://app.example.com`, or `*`. "
        "A client that sends no `Origin` is not a browser, and is not checked.",
    )
    max_sockets: int = Field(50_000, ge=1, description="Sockets per gateway process.")
    max_rooms_per_socket: int = Field(1000, ge=1, description="Rooms that one socket may watch.")
    max_frame_bytes: int = Field(64 * 1024, ge=1024, description="Size of a client's message.")
    max_frames_per_second: int = Field(
        100, ge=1, description="Sustained frames from one client. A burst may add two per room."
    )
    max_backlog_bytes: int = Field(
        256 * 1024,
        ge=0,
        description="READs queued for a congested socket before they give way to a SNAPSHOT.",
    )
    ping_seconds: float = Field(
        25, gt=0, description="Time between pings. Two unanswered ones close the socket."
    )

    @field_validator("redis_url")
    @classmethod
    def _redis_url(cls, url: SecretStr) -> SecretStr:
        try:
            parse_url(url.get_secret_value())
        except ValueError:
            raise ValueError("expected redis://[user:password@]host[:port][/db]") from None
        return url

    @model_validator(mode="after")
    def _distinct_columns(self) -> Self:
        names = [name.lower() for name in self.columns() if name]
        if len(set(names)) < len(names):
            raise ValueError("the *_COLUMN settings must name different columns")
        if not all(name.isprintable() and not set(name) & set('"\\') for name in names):
            raise ValueError("a column's name cannot hold a quote, backslash or control character")
        return self

    def columns(self) -> Columns:
        batch = None if self.batch_column.lower() == "none" else self.batch_column
        return Columns(
            self.room_column, self.message_column, self.reader_column, self.read_column, batch
        )
