"""A bucket at a given address."""

from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import botocore.session
from botocore.config import Config

REGION = "us-east-1"


@dataclass(frozen=True)
class Bucket:
    endpoint: str
    access_key: str
    secret_key: str
    bucket: str

    @property
    def settings(self) -> dict[str, str]:
        """What a service needs to reach the bucket's server."""
        return {
            "S3_ENDPOINT": self.endpoint,
            "S3_REGION": REGION,
            "S3_ACCESS_KEY": self.access_key,
            "S3_SECRET_KEY": self.secret_key,
        }

    def client(self) -> Any:
        """A blocking S3 client."""
        return _session().create_client(
            "s3",
            endpoint_url=self.endpoint,
            region_name=REGION,
            aws_access_key_id=self.access_key,
            aws_secret_access_key=self.secret_key,
            config=Config(signature_version="s3v4", s3={"addressing_style": "path"}, proxies={}),
        )

    def create(self) -> None:
        with closing(self.client()) as client:
            errors = client.exceptions
            with suppress(errors.BucketAlreadyOwnedByYou, errors.BucketAlreadyExists):
                client.create_bucket(Bucket=self.bucket)

    def drop(self) -> None:
        """SeaweedFS deletes a bucket with all that it holds."""
        with closing(self.client()) as client, suppress(client.exceptions.NoSuchBucket):
            client.delete_bucket(Bucket=self.bucket)


@cache
def _session() -> Any:
    return botocore.session.Session()
