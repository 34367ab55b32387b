"""Whether a due message is sent, and how it ends. No I/O."""

from collections.abc import Sequence
from datetime import datetime

from aftercommit_common.errors import Outage
from aftercommit_common.outbox import Done, Fail, Outcome, Pause, Postpone, Retry, Row
from aftercommit_scheduler import fcm

_SENT = Done(final=True)
_ACCEPTED = fcm.Outcome.ACCEPTED
_SOONEST_RECHECK_SECONDS = 0.05
_LATEST_RECHECK_SECONDS = 2.0
_SOONEST_RESEND_SECONDS = 1.0
_LATEST_RESEND_SECONDS = 60.0


class Message(Row):
    """A message, and what held for its audience when it was claimed."""

    message_id: str
    push: str
    now: datetime
    send_at: datetime
    expires_at: datetime
    dismissal: str | None
    topic: str | None
    devices: list[list[str]]
    """Key, kind and address of each of the member's devices that it has not reached."""
    reached: list[str]
    waits_for: str | None
    """`leaves` or `joins`, if its topic has such subscription changes pending."""
    waiting_since: datetime | None

    @property
    def seconds_left(self) -> float:
        return (self.expires_at - self.now).total_seconds()


def before_sending(message: Message, join_wait_seconds: float) -> Outcome | None:
    """None means that the message is to be sent now."""
    now = message.now
    if message.dismissal:
        return _unsent(message, "DISMISSED", message.dismissal)
    if message.send_at > now:
        return Postpone((message.send_at - now).total_seconds())
    if message.expires_at <= now:
        return _unsent(message, "EXPIRED", "leave_pending" if _leaves(message) else "too_late")
    if message.topic is None and not message.devices:
        return _unsent(message, "DISMISSED", "no_devices")
    if message.waits_for:
        since = message.waiting_since or now
        waited = (now - since).total_seconds()
        left = message.seconds_left
        if not _leaves(message):
            # A slow join must not cost the whole group its message.
            left = min(join_wait_seconds - waited, left - _LATEST_RECHECK_SECONDS)
        if left > 0:
            recheck = min(_SOONEST_RECHECK_SECONDS + waited / 4, _LATEST_RECHECK_SECONDS, left)
            return Postpone(recheck, columns={"waiting_since": since})
    return None


def after_sending(message: Message, results: Sequence[fcm.Result]) -> Outcome:
    """`results` has one entry for the topic, or one for each of `message.devices`."""
    missed = [result for result in results if result.outcome is not _ACCEPTED]
    if not missed:
        return _SENT
    newly = [
        key
        for (key, _, _), result in zip(message.devices, results, strict=False)
        if result.outcome is _ACCEPTED
    ]
    reached = message.reached + newly
    unknown = any(result.unknown for result in missed)
    columns = {"reached": reached, "waiting_since": None}
    # What reached a device must be written down even if a cancel has come meanwhile.
    final = bool(newly)
    if outage := _slowest(missed, fcm.Outcome.OUTAGE):
        pause = Outage("fcm", outage.cause, outage.retry_after_seconds)
        return Pause(pause, columns=columns, unknown=unknown, final=final)
    retry = _slowest(missed, fcm.Outcome.RETRY)
    if retry and not (reached and message.retry_count >= message.max_retry):
        seconds = min(retry.retry_after_seconds or 0, message.seconds_left)
        return Retry(retry.cause, seconds, columns=columns, unknown=unknown, final=final)
    if postponed := _slowest(missed, fcm.Outcome.POSTPONED):
        # With no retry to count, the wait grows with the message's lateness.
        late = (message.now - message.send_at).total_seconds()
        seconds = min(_SOONEST_RESEND_SECONDS + late / 4, _LATEST_RESEND_SECONDS)
        seconds = min(max(seconds, postponed.retry_after_seconds or 0), message.seconds_left)
        return Postpone(seconds, postponed.cause, columns=columns, unknown=unknown, final=final)
    refusal = retry or _slowest(missed, fcm.Outcome.REFUSED)
    if reached:
        return Done(columns={"reason": "some_devices_missed"}, final=True) if refusal else _SENT
    if refusal or message.topic:
        return Fail((refusal or missed[0]).cause)
    return _unsent(message, "DISMISSED", "no_devices")


def state_of(outcome: Outcome) -> str:
    """The final state of a message whose row `outcome` made DONE."""
    return str((outcome.columns or {}).get("ending", "DONE"))


def _unsent(message: Message, ending: str, reason: str) -> Outcome:
    """DISMISSED and EXPIRED promise that no device got the push."""
    if message.reached:
        return Done(columns={"reason": "some_devices_missed"})
    if message.outcome_unknown:
        return Fail("outcome_unknown")
    return Done(columns={"ending": ending, "reason": reason})


def _leaves(message: Message) -> bool:
    return message.waits_for == "leaves"


def _slowest(results: Sequence[fcm.Result], outcome: fcm.Outcome) -> fcm.Result | None:
    alike = (result for result in results if result.outcome is outcome)
    return max(alike, key=lambda result: result.retry_after_seconds or 0, default=None)
