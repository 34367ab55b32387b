"""Signed URLs for browsers. Signing goes through awscrt: botocore's presigner is far slower."""

import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from awscrt import auth
from awscrt.http import HttpHeaders, HttpRequest

_CACHED_READ_URLS = 20_000
_DEFAULT_PORTS = {"http": ":80", "https": ":443"}


class Credentials(NamedTuple):
    access_key: str
    secret_key: str
    token: str | None


def bucket_url(endpoint: str, bucket: str, *, virtual_host: bool) -> str:
    """The bucket's address, with its host spelled as a browser will send it."""
    scheme, host, path, _, _ = urlsplit(endpoint.rstrip("/"))
    host = host.lower().removesuffix(_DEFAULT_PORTS[scheme])
    # AWS's certificate covers one label, so a bucket with a dot in its name stays in the path.
    if virtual_host and "." not in bucket:
        return f"{scheme}://{bucket}.{host}{path}"
    return f"{scheme}://{host}{path}/{bucket}"


class Urls:
    """Makes URLs with the credentials last given to `use`. No I/O."""

    def __init__(
        self,
        bucket_url: str,
        region: str,
        *,
        upload_seconds: int,
        read_seconds: int,
        cdn_url: str | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        scheme, self._host, self._path, _, _ = urlsplit(bucket_url)
        self._origin = f"{scheme}://{self._host}"
        self._region = region
        self._upload_seconds = upload_seconds
        self._read_seconds = read_seconds
        self._cdn_url = cdn_url and cdn_url.rstrip("/")
        self._clock = clock
        self._credentials: Credentials | None = None
        self._provider: Any = None
        self._config = lru_cache(maxsize=8)(self._new_config)
        self._read_url = lru_cache(maxsize=_CACHED_READ_URLS)(self._new_read_url)

    def use(self, credentials: Credentials) -> None:
        if credentials != self._credentials:
            self._credentials = credentials
            self._provider = auth.AwsCredentialsProvider.new_static(*credentials)
            self._config.cache_clear()
            self._read_url.cache_clear()

    def upload(self, key: str, size: int) -> str:
        """A PUT URL that takes exactly `size` bytes.

        The content type is not signed: browsers respell it, and nothing is served from this key.
        """
        config = self._config(int(self._clock()), self._upload_seconds)
        return self._sign("PUT", key, config, ("content-length", str(size)))

    def read(self, key: str) -> str:
        """A GET URL that works for at least `read_seconds`.

        It is dated to the start of a period of that length and lasts for two, so that all through
        the period every replica gives the same URL, and browsers can cache the image.
        """
        if self._cdn_url:
            return f"{self._cdn_url}/{quote(key)}"
        return self._read_url(key, int(self._clock()) // self._read_seconds * self._read_seconds)

    def _new_read_url(self, key: str, signed_at: int) -> str:
        return self._sign("GET", key, self._config(signed_at, 2 * self._read_seconds))

    def _new_config(self, signed_at: int, valid_seconds: int) -> Any:
        return auth.AwsSigningConfig(
            signature_type=auth.AwsSignatureType.HTTP_REQUEST_QUERY_PARAMS,
            credentials_provider=self._provider,
            region=self._region,
            service="s3",
            date=datetime.fromtimestamp(signed_at, UTC),
            use_double_uri_encode=False,
            should_normalize_uri_path=False,
            signed_body_value=auth.AwsSignedBodyValue.UNSIGNED_PAYLOAD,
            expiration_in_seconds=valid_seconds,
        )

    def _sign(self, method: str, key: str, config: Any, *headers: tuple[str, str]) -> str:
        path = f"{self._path}/{quote(key)}"
        request = HttpRequest(method, path, HttpHeaders([("host", self._host), *headers]))
        # With static credentials the signing is done by the time that this call returns.
        return f"{self._origin}{auth.aws_sign_request(request, config).result().path}"
