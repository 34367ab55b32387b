"""Opening an S3 client, and telling an outage of S3 from a fault of one request."""

from contextlib import AbstractAsyncContextManager
from typing import Any, Self

import aioboto3
import aiohttp
from aiobotocore.config import AioConfig
from botocore.exceptions import BotoCoreError, ClientError, ParamValidationError
from pydantic import Field, SecretStr, model_validator

from aftercommit_common.settings import PREFIX, EnvSettings

S3_ERRORS = (BotoCoreError, ClientError, aiohttp.ClientError, OSError)
"""What a call or the read of a body can raise."""

OUTAGE_CODES = frozenset(
    {
        "AuthorizationHeaderMalformed",
        "ExpiredToken",
        "InternalError",
        "InvalidAccessKeyId",
        "InvalidToken",
        "RequestTimeTooSkewed",
        "RequestTimeout",
        "ServiceUnavailable",
        "SignatureDoesNotMatch",
        "SlowDown",
        "TokenRefreshRequired",
    }
)


class S3Settings(EnvSettings):
    s3_endpoint: str | None = Field(
        None, pattern=r"^https?://", description="URL of the object store. Default: AWS."
    )
    s3_region: str = Field("us-east-1", description="Region that requests are signed for.")
    s3_access_key: str | None = Field(
        None, description="Access key. Default: the AWS credential chain."
    )
    s3_secret_key: SecretStr | None = Field(None, description="Its secret key.")

    @model_validator(mode="after")
    def _both_keys(self) -> Self:
        if (self.s3_access_key is None) != (self.s3_secret_key is None):
            raise ValueError(f"set both {PREFIX}S3_ACCESS_KEY and {PREFIX}S3_SECRET_KEY")
        return self


def new_session(settings: S3Settings) -> Any:
    secret = settings.s3_secret_key
    return aioboto3.Session(
        aws_access_key_id=settings.s3_access_key,
        aws_secret_access_key=secret.get_secret_value() if secret else None,
        region_name=settings.s3_region,
    )


def open_client(settings: S3Settings, session: Any = None) -> AbstractAsyncContextManager[Any]:
    """A client that tries each call once, since its callers decide what a failure means."""
    config = AioConfig(
        # Without it, a presigned URL drops the signed length.
        signature_version="s3v4",
        retries={"total_max_attempts": 1},
        connect_timeout=5,
        read_timeout=20,
        max_pool_connections=64,
        s3={"addressing_style": "path" if settings.s3_endpoint else "auto"},
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    client: AbstractAsyncContextManager[Any] = (session or new_session(settings)).client(
        "s3", endpoint_url=settings.s3_endpoint, config=config
    )
    return client


def error_code(error: BaseException) -> str | None:
    return str(error.response["Error"].get("Code")) if isinstance(error, ClientError) else None


def is_outage(error: BaseException) -> bool:
    """True if S3 is down, throttling or rejecting our credentials, whatever was asked of it."""
    if isinstance(error, ClientError):
        status: int = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        return error_code(error) in OUTAGE_CODES or status == 429 or 500 <= status != 501
    return isinstance(error, S3_ERRORS) and not isinstance(error, ParamValidationError)
