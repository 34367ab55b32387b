"""Verifying members' tokens, with a shared secret or a JWKS URL."""

import asyncio
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

import jwt
from pydantic import Field, SecretStr, model_validator

from aftercommit_common.errors import Outage, Refused
from aftercommit_common.payloads import id_text
from aftercommit_common.settings import PREFIX, EnvSettings

MAX_TOKEN_BYTES = 64 * 1024
CLOCK_SKEW_SECONDS = 30
"""How far ahead `iat` and `nbf` may be. `exp` gets no grace."""
_KEYS_FRESH_SECONDS = 300
_KEYS_RETRY_SECONDS = 5
_REMEMBER_SECONDS = 60


class AuthSettings(EnvSettings):
    jwt_secret: SecretStr | None = Field(
        None, description="Shared HS256 secret, of at least 32 bytes. Set this or `JWKS_URL`."
    )
    jwks_url: str | None = Field(
        None, pattern=r"^https?://", description="URL of the token issuer's public keys."
    )
    jwt_issuer: str | None = Field(None, description="The `iss` that tokens must have.")
    jwt_audience: str | None = Field(None, description="An `aud` that tokens must have.")

    @model_validator(mode="after")
    def _one_source_of_keys(self) -> Self:
        if (self.jwt_secret is None) == (self.jwks_url is None):
            raise ValueError(f"set exactly one of {PREFIX}JWT_SECRET and {PREFIX}JWKS_URL")
        if self.jwt_secret is not None and len(self.jwt_secret.get_secret_value().encode()) < 32:
            raise ValueError(f"{PREFIX}JWT_SECRET needs at least 32 bytes")
        return self


class InvalidToken(Exception):
    """The message is safe to show to the token's bearer."""


class ExpiredToken(InvalidToken):
    """A fresh token for the same member would pass."""


@dataclass(frozen=True, slots=True)
class Claims:
    member_id: str
    issued_at: int | None
    expires_at: float
    raw: Mapping[str, Any]

    def predates(self, event: datetime | float) -> bool:
        """A token is earlier than an event if its `iat` is missing or not in a later second."""
        seconds = event.timestamp() if isinstance(event, datetime) else event
        return self.issued_at is None or self.issued_at <= math.floor(seconds)


class Verifier:
    """`remember` is how many verified tokens to keep, for callers that see each one often."""

    def __init__(self, settings: AuthSettings, remember: int = 0) -> None:
        self._settings = settings
        self._key_set = _KeySet(settings.jwks_url) if settings.jwks_url else None
        self._remember = remember
        self._known: dict[str, Claims] = {}
        self._forget_at = 0.0

    async def verify(self, token: str) -> Claims:
        """Raise `InvalidToken`, or `Outage` if the key that it names cannot be fetched."""
        now = time.time()
        if now > self._forget_at:
            self._known.clear()
            self._forget_at = now + _REMEMBER_SECONDS
        claims = self._known.get(token)
        if claims is None:
            claims = await self._decode(token)
            if len(self._known) < self._remember:
                self._known[token] = claims
        if claims.expires_at <= now:
            raise ExpiredToken("the token has expired")
        return claims

    async def probe(self) -> None:
        """Raise `Outage` unless there is a key to verify with."""
        if self._key_set:
            await self._key_set.probe()

    async def _decode(self, token: str) -> Claims:
        if len(token) > MAX_TOKEN_BYTES:
            raise InvalidToken(f"the token is longer than {MAX_TOKEN_BYTES} bytes")
        settings = self._settings
        key: str | jwt.PyJWK
        try:
            if self._key_set:
                key = await self._key_set.find(jwt.get_unverified_header(token).get("kid"))
                algorithms = _algorithms(key)
                key = key.key
            else:
                assert settings.jwt_secret
                key, algorithms = settings.jwt_secret.get_secret_value(), ["HS256"]
            raw = jwt.decode(
                token,
                key,
                algorithms,
                issuer=settings.jwt_issuer,
                audience=settings.jwt_audience,
                leeway=CLOCK_SKEW_SECONDS,
                options={
                    "require": ["exp", "sub"],
                    "verify_aud": settings.jwt_audience is not None,
                    "verify_exp": False,
                    "verify_sub": False,
                    "verify_jti": False,
                },
            )
            if type(raw["sub"]) not in (str, int):
                raise InvalidToken("the token's sub is neither a string nor an integer")
            issued_at = raw.get("iat")
            return Claims(
                id_text(raw["sub"], "the token's sub"),
                None if issued_at is None else int(issued_at),
                int(raw["exp"]) + 0.0,
                raw,
            )
        except (jwt.PyJWTError, Refused) as error:
            raise InvalidToken(str(error)[:200]) from None
        except (ValueError, TypeError, OverflowError, RecursionError):
            raise InvalidToken("the token is malformed") from None


def _algorithms(key: jwt.PyJWK) -> list[str]:
    """An RSA key need not name its algorithm. The token's header never picks the key's type."""
    if key.key_type == "RSA":
        return ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"]
    return [key.algorithm_name]


class _KeySet:
    """The issuer's public keys. Known keys keep working while the issuer is down."""

    def __init__(self, url: str) -> None:
        self._client = jwt.PyJWKClient(url, cache_jwk_set=False, timeout=4)
        self._keys: list[jwt.PyJWK] = []
        self._tried_at = -math.inf
        self._problem: str | None = None
        self._fetch: asyncio.Task[None] | None = None

    async def find(self, key_id: str | None) -> jwt.PyJWK:
        if key := self._match(key_id):
            self._refresh(_KEYS_FRESH_SECONDS)
            return key
        await asyncio.shield(self._refresh(_KEYS_RETRY_SECONDS))
        if key := self._match(key_id):
            return key
        if self._problem:
            raise Outage("tokens", self._problem)
        raise InvalidToken("the token is signed with an unknown key")

    async def probe(self) -> None:
        if not self._keys:
            await asyncio.shield(self._refresh(_KEYS_RETRY_SECONDS))
        if not self._keys:
            raise Outage("tokens", self._problem or "the key set has no public signing key")

    def _match(self, key_id: str | None) -> jwt.PyJWK | None:
        if key_id is None and len(self._keys) == 1:
            return self._keys[0]
        return next((key for key in self._keys if key.key_id == key_id), None)

    def _refresh(self, max_age_seconds: float) -> asyncio.Task[None]:
        if self._fetch is None or time.monotonic() - self._tried_at > max_age_seconds:
            self._tried_at = time.monotonic()
            self._fetch = asyncio.create_task(self._download())
        return self._fetch

    async def _download(self) -> None:
        try:
            key_set = await asyncio.to_thread(self._client.get_jwk_set)
        except Exception as error:
            self._problem = str(error)
        else:
            self._problem = None
            self._keys = [
                key
                for key in key_set.keys
                if key.key_type != "oct" and key.public_key_use in ("sig", None)
            ]
