"""How to reach Firebase Cloud Messaging."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from aftercommit_common.settings import EnvSettings


class FcmSettings(EnvSettings):
    fcm_credentials: Path | None = Field(
        default=None,
        description="Path of a service account file. Unset, the workload identity is used.",
    )
    fcm_project: str | None = Field(
        default=None,
        description="Firebase project id. Unset, it is the project of the credentials.",
    )
    fcm_endpoint: str = Field(
        default="https://fcm.googleapis.com",
        pattern=r"^https?://[^/?#\s]+[^?#\s]*$",
        description="Base URL of the FCM API. Change it to reach the stand-in.",
    )
    fcm_timeout_seconds: float = Field(
        default=10, gt=0, le=12, description="How long one request to FCM may take."
    )
    fcm_connections: int = Field(
        default=100,
        ge=1,
        description="Most sends in flight, and also most subscription changes in flight.",
    )
    fcm_sends_per_minute: int = Field(
        default=600_000, ge=60, description="This replica's share of the project's send quota."
    )
    fcm_subscriptions_per_second: int = Field(
        default=3_000,
        ge=1,
        description="This replica's share of the project's quota of subscription changes.",
    )

    @model_validator(mode="after")
    def _keep_workload_identity_off_plain_http(self) -> Self:
        if self.fcm_credentials is None and self.fcm_endpoint.startswith("http://"):
            raise ValueError(
                "an http:// FCM_ENDPOINT needs FCM_CREDENTIALS: the workload identity's token "
                "is never sent unencrypted"
            )
        return self
