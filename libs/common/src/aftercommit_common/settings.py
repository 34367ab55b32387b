"""The settings that every service has, read from the environment."""

import contextlib
import os
import re
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    AnyUrl,
    BeforeValidator,
    Field,
    FilePath,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from aftercommit_common.errors import Misconfigured

PREFIX = "AFTERCOMMIT_"
_BROKER = re.compile(r"([\w.-]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?")


def _split(value: Any) -> Any:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value


def _origin(text: str) -> str:
    """Spell an origin as a browser does: lower case, Punycode, and no default port."""
    with contextlib.suppress(ValidationError):
        url = AnyUrl(text.lower())
        if url.host and url.path in (None, "/") and not set(text) & set("*@?#"):
            return str(url).removesuffix("/")
    raise ValueError(f"{text} is not an origin such as https://app.example.com")


CommaList = Annotated[list[str], NoDecode, BeforeValidator(_split)]
Origins = Annotated[
    CommaList, AfterValidator(lambda texts: [t if t == "*" else _origin(t) for t in texts])
]
TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,249}$")]
_UpperCase = BeforeValidator(lambda value: str(value).strip().upper())


class EnvSettings(BaseSettings):
    """The base of each group of settings. An empty variable counts as unset."""

    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_ignore_empty=True, hide_input_in_errors=True, extra="ignore"
    )


class ServiceSettings(EnvSettings):
    """Subclasses set `service`. Each field whose name ends in `_topic` names a needed topic."""

    service: ClassVar[str]

    kafka_bootstrap: CommaList = Field(min_length=1, description="Kafka brokers, as `host:port`.")
    kafka_group: str = Field("", description="Consumer group. Default: `aftercommit-<service>`.")
    kafka_tls: bool = Field(
        False, description="Use TLS to Kafka. A CA or client certificate turns it on too."
    )
    kafka_ca: FilePath | None = Field(
        None, description="Path of the brokers' CA (PEM). Default: the system's trust store."
    )
    kafka_certificate: FilePath | None = Field(
        None, description="Path of a client certificate (PEM), for mutual TLS."
    )
    kafka_key: FilePath | None = Field(None, description="Path of that certificate's key.")
    kafka_username: str | None = Field(None, description="SASL user. Setting it turns SASL on.")
    kafka_password: SecretStr | None = Field(None, description="SASL password.")
    kafka_sasl_mechanism: Annotated[
        Literal["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN"], _UpperCase
    ] = Field("SCRAM-SHA-512", description="SASL mechanism. `PLAIN` needs TLS.")
    kafka_session_seconds: float = Field(
        10, ge=1, le=300, description="How long a silent replica keeps its partitions."
    )
    dead_letter_topic: TopicName = Field(
        "dead-letters",
        description="Topic for records that can never succeed. Default: `<service>.dead-letters`.",
    )
    ops_host: str = Field("127.0.0.1", description="Address of `/livez`, `/readyz`, `/metrics`.")
    ops_port: int = Field(9100, ge=0, le=65535, description="Their port.")
    drain_seconds: float = Field(25, gt=0, description="Time to finish work after SIGTERM.")
    log_level: Annotated[Literal["DEBUG", "INFO", "WARNING", "ERROR"], _UpperCase] = Field(
        "INFO", description="Lowest level that is logged."
    )
    otlp_endpoint: str | None = Field(
        None, description="Base URL of an OTLP/HTTP collector. Tracing is off without it."
    )

    @field_validator("kafka_bootstrap")
    @classmethod
    def _addresses(cls, brokers: list[str]) -> list[str]:
        """Brokers print their listeners as `PLAINTEXT://host:port`, and people paste that."""
        for broker in brokers:
            if "://" in broker and not broker.upper().startswith("PLAINTEXT://"):
                raise ValueError("give host:port, and set TLS and SASL in their own settings")
            if not _BROKER.fullmatch(broker.rpartition("://")[2]):
                raise ValueError("a broker is not host:port")
        return [broker.rpartition("://")[2] for broker in brokers]

    @model_validator(mode="after")
    def _complete(self) -> Self:
        self.kafka_group = self.kafka_group or f"aftercommit-{self.service}"
        if "dead_letter_topic" not in self.model_fields_set:
            self.dead_letter_topic = f"{self.service}.dead-letters"
        self.kafka_tls = self.kafka_tls or bool(self.kafka_ca or self.kafka_certificate)
        if (self.kafka_username is None) != (self.kafka_password is None):
            raise ValueError(f"set both {PREFIX}KAFKA_USERNAME and {PREFIX}KAFKA_PASSWORD")
        if self.kafka_username and self.kafka_sasl_mechanism == "PLAIN" and not self.kafka_tls:
            raise ValueError(f"SASL PLAIN would send the password in clear: set {PREFIX}KAFKA_TLS")
        return self

    def topics(self) -> list[str]:
        return [getattr(self, name) for name in type(self).model_fields if name.endswith("_topic")]


S = TypeVar("S", bound=BaseSettings)


def load(kind: type[S], **overrides: Any) -> S:
    """Read the environment. `NAME_FILE` gives the value of `NAME` in a file."""
    from_files: dict[str, Any] = {}
    for field in kind.model_fields:
        name = PREFIX + field.upper()
        if path := os.environ.get(f"{name}_FILE"):
            if os.environ.get(name):
                raise Misconfigured(f"{name} and {name}_FILE are both set: keep one")
            try:
                from_files[field] = Path(path).read_text("utf-8-sig").rstrip("\n")
            except OSError as error:
                raise Misconfigured(f"{name}_FILE: {error}") from None
            except UnicodeError:
                raise Misconfigured(f"{name}_FILE: {path} is not UTF-8 text") from None
    try:
        return kind(**from_files | overrides)
    except ValidationError as error:
        problems = [
            (f"{PREFIX}{str(problem['loc'][0]).upper()}: " if problem["loc"] else "")
            + problem["msg"].removeprefix("Value error, ")
            for problem in error.errors()
        ]
        raise Misconfigured("; ".join(problems)) from None


def unknown_names(kind: type[BaseSettings]) -> list[str]:
    """Give the variables that look like settings but are none, which are usually typos."""
    known = {PREFIX + field.upper() for field in kind.model_fields}
    return sorted(
        name
        for name in os.environ
        if name.startswith(PREFIX) and name.removesuffix("_FILE") not in known
    )
