"""Requests to FCM: one attempt each, in bounded number and bounded time.

The SDK's own HTTP clients are not used. They repeat a push on 5xx without telling the caller,
refresh OAuth on the event loop, and cost several times the CPU.
"""

import asyncio
import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf
from time import monotonic
from typing import Self
from urllib.parse import quote
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from aftercommit_common.errors import Outage

from . import results
from .credentials import Credentials
from .quota import Quota
from .results import Outcome, Result
from .settings import FcmSettings

_PROBE = b'{"validate_only":true,"message":{"topic":"aftercommit-probe"}}'
_NO_TURN = Result(Outcome.OUTAGE, "FCM is too slow, or the quota too small, for the backlog", 0)
_TOO_LATE = Result(Outcome.POSTPONED, "its turn would come after it expires")

_Interpret = Callable[[int, bytes, str | None], Result]


@dataclass(slots=True)
class _Lane:
    """Sends and subscription changes have separate quotas, and neither waits for the other."""

    quota: Quota
    slots: asyncio.Semaphore
    interpret: _Interpret
    outage: Result = _NO_TURN
    outage_at: float = -inf


class Client:
    """Call it for a whole batch at once: calls queue here for a connection and for the quota.

    A call returns a `Result` whatever FCM does, and within five timeouts: one each for its turn,
    the request ahead of it, an access token, the request itself, and a probe.
    """

    def __init__(self, settings: FcmSettings) -> None:
        self._settings = settings
        self._endpoint = settings.fcm_endpoint.rstrip("/")
        self._credentials = Credentials(settings)
        self._sends = _Lane(
            Quota(settings.fcm_sends_per_minute, 60),
            asyncio.Semaphore(settings.fcm_connections),
            results.of_send,
        )
        self._subscriptions = _Lane(
            Quota(settings.fcm_subscriptions_per_second, 1),
            asyncio.Semaphore(settings.fcm_connections),
            results.of_subscription,
        )
        self._probing: asyncio.Task[Result] | None = None

    async def __aenter__(self) -> Self:
        timeout = self._settings.fcm_timeout_seconds
        url = URL(self._endpoint)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            # Connecting gives up first, which tells "never sent" from "no answer".
            timeout=aiohttp.ClientTimeout(total=timeout, connect=timeout / 2),
            cookie_jar=aiohttp.DummyCookieJar(),
            # Looked up once: aiohttp's trust_env would do it in a thread for every request.
            proxy=None if proxy_bypass(url.host or "") else getproxies().get(url.scheme),
        )
        # aiohttp repeats a DELETE whose connection closed, and has no public switch for that.
        self._session._retry_connection = False
        return self

    async def __aexit__(self, *exception: object) -> None:
        if self._probing is not None:
            self._probing.cancel()
        self._credentials.close()
        await self._session.close()

    async def send(self, body: bytes, expires: float = inf) -> Result:
        """Send what `finish` returned, unless its turn comes after the monotonic time `expires`."""
        return await self._call(self._sends, "POST", "messages:send", body, expires)

    async def subscribe(self, device: str, topic: str) -> Result:
        path = f"{_subscriptions_of(device)}?topic_name={quote(topic, safe='')}"
        return await self._call(self._subscriptions, "POST", path, b"{}")

    async def unsubscribe(self, device: str, topic: str) -> Result:
        path = f"{_subscriptions_of(device)}/{quote(topic, safe='')}?allow_missing=true"
        return await self._call(self._subscriptions, "DELETE", path, None)

    async def probe(self) -> None:
        """Raise `Outage` unless FCM validates a message with our credentials. Delivers nothing."""
        result = await self._probe()
        if result.outcome is not Outcome.ACCEPTED:
            raise Outage("fcm", result.cause, result.retry_after_seconds)

    async def _probe(self) -> Result:
        if self._probing is None or self._probing.done():
            self._probing = asyncio.create_task(
                self._request("POST", "messages:send", _PROBE, results.of_send)
            )
        return await asyncio.shield(self._probing)

    async def _call(
        self, lane: _Lane, method: str, path: str, body: bytes | None, expires: float = inf
    ) -> Result:
        asked_at = monotonic()
        latest = asked_at + self._settings.fcm_timeout_seconds
        async with lane.slots:
            if lane.outage_at < asked_at:
                wait = lane.quota.reserve(monotonic(), min(latest, expires))
                if wait is None:
                    return _TOO_LATE if expires < latest else _NO_TURN
                if wait:
                    await asyncio.sleep(wait)
            if lane.outage_at >= asked_at:
                return lane.outage
            result = await self._request(method, path, body, lane.interpret)
            if result.if_probe_passes and (await self._probe()).outcome is Outcome.ACCEPTED:
                result = replace(result, outcome=result.if_probe_passes)
            if result.outcome is Outcome.OUTAGE:
                lane.outage, lane.outage_at = replace(result, unknown=False), monotonic()
            return result

    async def _request(
        self, method: str, path: str, body: bytes | None, interpret: _Interpret
    ) -> Result:
        try:
            access = await self._credentials.access()
        except Outage as outage:
            return Result(Outcome.OUTAGE, outage.cause)
        url = _url(self._endpoint, access.project, path)
        try:
            async with self._session.request(
                method, url, data=body, headers=access.headers, allow_redirects=False
            ) as response:
                answer = await response.read()
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            return Result(Outcome.OUTAGE, f"cannot connect to {self._endpoint}: {_name(error)}")
        except aiohttp.ClientHttpProxyError as error:
            return Result(Outcome.OUTAGE, f"the proxy answered {error.status}")
        except (aiohttp.ClientError, OSError) as error:
            return Result(Outcome.OUTAGE, f"no answer from FCM: {_name(error)}", unknown=True)
        result = interpret(response.status, answer, response.headers.get("Retry-After"))
        if response.status == 401 and result.outcome is Outcome.OUTAGE:
            self._credentials.reject(access)
        return result


def _subscriptions_of(device: str) -> str:
    return f"registrations/{quote(device, safe='')}/topicSubscriptions"


@functools.lru_cache(maxsize=8)
def _url(endpoint: str, project: str, path: str) -> URL:
    return URL(f"{endpoint}/v1/projects/{quote(project)}/{path}", encoded=True)


def _name(error: Exception) -> str:
    """An error's own text may hold the URL, and so a token."""
    return type(
        error.os_error if isinstance(error, aiohttp.ClientConnectorError) else error
    ).__name__
