"""OAuth access tokens from firebase-admin, fetched off the event loop."""

import asyncio
import functools
import time
from datetime import UTC
from typing import NamedTuple

import firebase_admin
from firebase_admin import credentials
from google.auth.transport.requests import Request

from aftercommit_common.errors import Outage

from .settings import FcmSettings

_RENEW_AHEAD_SECONDS = 200  # a metadata server hands out its old token until about 225 s remain
_UNUSABLE_AHEAD_SECONDS = 20
_BETWEEN_FETCHES_SECONDS = 1


class Access(NamedTuple):
    project: str
    headers: dict[str, str]
    expires_at: float


class Credentials:
    """Keeps one access token fresh. Callers wait only while there is no usable one."""

    def __init__(self, settings: FcmSettings) -> None:
        self._settings = settings
        self._access: Access | None = None
        self._fetching: asyncio.Task[None] | None = None
        self._fetched_at = float("-inf")
        self._failure = ""

    async def access(self) -> Access:
        """Return a usable token, or raise `Outage` with the reason that there is none."""
        if self._access is not None:
            left = self._access.expires_at - time.time()
            if left < _RENEW_AHEAD_SECONDS:
                self._start_fetch()
            if left > _UNUSABLE_AHEAD_SECONDS:
                return self._access
            self._access = None
        self._start_fetch()
        if self._fetching is not None:
            await asyncio.wait([self._fetching], timeout=self._settings.fcm_timeout_seconds)
        if self._access is None:
            raise Outage("fcm", f"no access token: {self._failure or 'timed out'}")
        return self._access

    def reject(self, access: Access) -> None:
        """Forget a token that FCM no longer takes."""
        if self._access is access:
            self._access = None
            self._fetched_at = float("-inf")

    def close(self) -> None:
        if self._fetching is not None:
            self._fetching.cancel()

    def _start_fetch(self) -> None:
        rested = time.monotonic() - self._fetched_at >= _BETWEEN_FETCHES_SECONDS
        if self._fetching is None and rested:
            self._fetching = asyncio.create_task(self._fetch())

    async def _fetch(self) -> None:
        try:
            self._access = await asyncio.to_thread(_fetch_access, self._settings)
            self._failure = ""
        except Exception as error:  # a malformed key file can raise nearly anything
            self._failure = f"{type(error).__name__}: {error}"[:300]
        finally:
            self._fetching = None
            self._fetched_at = time.monotonic()


def _fetch_access(settings: FcmSettings) -> Access:
    """Reads the key anew each time, so that a rotated secret needs no restart."""
    path = settings.fcm_credentials
    source = credentials.Certificate(path) if path else credentials.ApplicationDefault()
    project = settings.fcm_project or source.project_id
    if not project:
        raise ValueError("the credentials name no project: set AFTERCOMMIT_FCM_PROJECT")
    credential = source.get_credential()
    credential.refresh(functools.partial(Request(), timeout=settings.fcm_timeout_seconds))
    headers = {
        "Content-Type": "application/json",
        "X-GOOG-API-FORMAT-VERSION": "2",  # adds FCM's own code to an error's details
        "X-FIREBASE-CLIENT": f"fire-admin-python/{firebase_admin.__version__}",
    }
    credential.apply(headers)
    expiry = credential.expiry
    return Access(
        project, headers, expiry.replace(tzinfo=UTC).timestamp() if expiry else float("inf")
    )
