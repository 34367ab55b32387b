"""The bucket: the only module that calls S3.

No caller of the API can cause a failure here, so each one is an Outage: a missing bucket and a
denied request as much as a server that is down.
"""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from datetime import datetime
from typing import Any, NamedTuple

from aftercommit_common import s3
from aftercommit_common.errors import Outage
from aftercommit_thumbnail import keys
from aftercommit_thumbnail.settings import Settings
from aftercommit_thumbnail.urls import Credentials, bucket_url


class Stored(NamedTuple):
    key: str
    size: int
    modified_at: datetime


class WrongSize(Exception):
    def __init__(self, size: int) -> None:
        self.size = size


class Bucket:
    def __init__(self, session: Any, client: Any, settings: Settings) -> None:
        self._session = session
        self._client = client
        self._name = settings.s3_bucket
        # Only a CDN may keep a copy that it shares between readers.
        audience = "public" if settings.cdn_url else "private"
        self._cache_control = f"{audience}, max-age={settings.read_url_seconds}, immutable"
        endpoint = settings.s3_public_endpoint or settings.s3_endpoint
        self.public_url = bucket_url(
            endpoint or client.meta.endpoint_url, self._name, virtual_host=endpoint is None
        )

    async def credentials(self) -> Credentials:
        """The current ones. Temporary credentials are renewed some minutes before they expire."""
        with _outages():
            if (found := await self._session.get_credentials()) is None:
                raise Outage("s3", "no credentials: set S3_ACCESS_KEY, or give the process a role")
            frozen = await found.get_frozen_credentials()
        return Credentials(frozen.access_key, frozen.secret_key, frozen.token)

    async def probe(self) -> None:
        """Unlike HEAD, a listing says what is wrong, and needs the right that the sweeper needs."""
        with _outages():
            await self._client.list_objects_v2(Bucket=self._name, Prefix=keys.STAGING, MaxKeys=1)

    async def read(self, key: str, size: int) -> bytes | None:
        """None if there is no such object. One of another size raises WrongSize, unread."""
        with _outages():
            try:
                reply = await self._client.get_object(Bucket=self._name, Key=key)
            except self._client.exceptions.NoSuchKey:
                return None
            async with (body := reply["Body"]):
                if reply["ContentLength"] != size:
                    raise WrongSize(reply["ContentLength"])
                data: bytes = await body.read()
                return data

    async def holds(self, key: str) -> bool:
        with _outages():
            reply = await self._client.list_objects_v2(Bucket=self._name, Prefix=key, MaxKeys=1)
        return any(one["Key"] == key for one in reply.get("Contents", ()))

    async def write(self, key: str, data: bytes, content_type: str) -> None:
        with _outages():
            await self._client.put_object(
                Bucket=self._name,
                Key=key,
                Body=data,
                ContentType=content_type,
                CacheControl=self._cache_control,
            )

    async def pages(self, prefix: str) -> AsyncIterator[list[Stored]]:
        with _outages():
            pages = self._client.get_paginator("list_objects_v2")
            async for page in pages.paginate(Bucket=self._name, Prefix=prefix):
                found = page.get("Contents", ())
                yield [Stored(one["Key"], one["Size"], one["LastModified"]) for one in found]


@asynccontextmanager
async def open_bucket(settings: Settings) -> AsyncIterator[Bucket]:
    session = s3.new_session(settings)
    async with s3.open_client(settings, session) as client:
        yield Bucket(session, client, settings)


@contextmanager
def _outages() -> Iterator[None]:
    try:
        yield
    except s3.S3_ERRORS as error:
        raise Outage("s3", error) from error
