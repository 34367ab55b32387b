"""What each answer from FCM means for a push or a subscription change. No I/O."""

import enum
import re
import time
from dataclasses import dataclass, replace
from email.utils import mktime_tz, parsedate_tz
from typing import Any

import msgspec
from firebase_admin import messaging

THROTTLED_SECONDS = 60.0  # Google's advice for a 429 that names no time
MAX_RETRY_AFTER_SECONDS = 3600.0

_NAMES_ONE_RECIPIENT = re.compile(r"device|topic", re.I)


class Outcome(enum.Enum):
    ACCEPTED = "accepted"
    DEAD_TOKEN = "dead_token"  # the device is gone for good: retire it
    REFUSED = "refused"  # the same request can never succeed
    RETRY = "retry"  # this one failed, and others need not wait
    POSTPONED = "postponed"  # not this one for now: others need not wait, and it spends no retry
    OUTAGE = "outage"  # nothing can succeed for now: pause, and spend no retry


@dataclass(frozen=True, slots=True)
class Result:
    outcome: Outcome
    cause: str = ""
    retry_after_seconds: float | None = None
    unknown: bool = False
    """FCM may have carried the request out, although it did not say so."""
    if_probe_passes: Outcome | None = None
    """Set where the answer fits both an outage and a fault of this one request."""


ACCEPTED = Result(Outcome.ACCEPTED)


class _Error(msgspec.Struct):
    status: str = ""
    message: str = ""
    details: list[dict[str, Any]] = []


class _ErrorBody(msgspec.Struct):
    error: _Error


def of_send(status: int, body: bytes, retry_after: str | None) -> Result:
    """Interpret an answer to `messages:send`."""
    if status == 200:
        return ACCEPTED
    error = _parse(body)
    result = _of_error(status, error, retry_after)
    if status == 429 and _NAMES_ONE_RECIPIENT.search(_explanation(error)):
        return replace(result, outcome=Outcome.RETRY)
    if status == 503 and result.outcome is Outcome.OUTAGE:
        return replace(result, if_probe_passes=Outcome.POSTPONED)
    return result


def of_subscription(status: int, body: bytes, retry_after: str | None) -> Result:
    """Interpret an answer to a subscribe or an unsubscribe. Both are harmless to repeat."""
    if status in (200, 204):
        return ACCEPTED
    error = _parse(body)
    if status == 409 and error.status != "ABORTED":
        return ACCEPTED
    result = _of_error(status, error, retry_after)
    if error.status == "NOT_FOUND" and result.outcome is Outcome.OUTAGE:
        # What is not found can also be the project.
        return replace(result, if_probe_passes=Outcome.DEAD_TOKEN)
    return result


def _of_error(status: int, error: _Error, retry_after: str | None) -> Result:
    kind = messaging._MessagingService._build_fcm_error({"details": error.details})
    codes = [detail["errorCode"] for detail in error.details if "errorCode" in detail]
    code = codes[0] if codes else error.status or "without an FCM error"
    # Causes are logged and published, and Google may quote the token.
    words = re.sub(r"[\w:%-]{64,}", "...", error.message[:1000])
    cause = re.sub(r"[^ -~]+", " ", f"FCM answered {status} {code}: {words}")[:300].rstrip(": ")
    wait = _seconds(retry_after)

    if kind is messaging.UnregisteredError:
        return Result(Outcome.DEAD_TOKEN, cause)
    if kind is messaging.SenderIdMismatchError:
        # Retiring the token would let one deployment with the wrong project erase every device.
        return Result(Outcome.REFUSED, cause)
    if kind is messaging.ThirdPartyAuthError:
        # A bad APNs or Web Push key. Pausing would stop the other platforms too.
        return Result(Outcome.RETRY, cause, wait)
    if status == 429:
        return Result(Outcome.OUTAGE, cause, THROTTLED_SECONDS if wait is None else wait)
    if status == 400 and error.status:
        dead = error.status == "INVALID_ARGUMENT" and _blames_the_device(error)
        return Result(Outcome.DEAD_TOKEN if dead else Outcome.REFUSED, cause)
    if status in (401, 403, 503):
        return Result(Outcome.OUTAGE, cause, wait)
    # A server that broke, or a proxy that gave up on it, may have passed the push on first.
    return Result(Outcome.OUTAGE, cause, wait, unknown=status >= 500, if_probe_passes=Outcome.RETRY)


def _parse(body: bytes) -> _Error:
    try:
        return msgspec.json.decode(body, type=_ErrorBody).error
    except (ValueError, RecursionError):
        return _Error()  # a proxy's or a load balancer's page


def _blames_the_device(error: _Error) -> bool:
    """INVALID_ARGUMENT also covers faults of the payload, whose text may quote the user's."""
    for detail in error.details:
        match detail.get("fieldViolations"):
            case [{"field": str(field)}, *_]:
                return field in ("message.token", "message.fid", "parent")
    return bool(
        re.match(r"(the |invalid )?(fcm )?(registration|installation)", error.message, re.I)
    )


def _explanation(error: _Error) -> str:
    return error.message + "".join(str(detail.get("violations", "")) for detail in error.details)


def _seconds(retry_after: str | None) -> float | None:
    """Retry-After is a number of seconds or an HTTP date."""
    if retry_after is None:
        return None
    try:
        date = parsedate_tz(retry_after)
        seconds = mktime_tz(date) - time.time() if date else float(retry_after)
    except (ValueError, OverflowError):
        return None
    return min(seconds, MAX_RETRY_AFTER_SECONDS) if seconds > 0 else 0.0
