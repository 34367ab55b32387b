"""The promises of the scheduler."""

import math
from collections.abc import Iterator
from itertools import pairwise

from chaos.checker.times import clock
from chaos.history import Ending, Fault, History, Message, Push, Result

IN_FLIGHT_SECONDS = 10
"""How long before or after a fault a send may have been caught by it."""
_LOSES_AN_ANSWER = {"fcm-timeout", "fcm-drop"}
_INTERRUPTS = {"kill", "freeze", "hang", "cut", "restart", "crash-in-batch", "outlive-lease"}


def every_message_finishes(history: History, ending: Ending) -> Iterator[str]:
    for name, message in history.messages.items():
        if name not in history.results:
            yield f"{name}, due at {clock(message.send_at)}, has no result"


def one_final_state(history: History) -> Iterator[str]:
    """A result may be published again, but never differently."""
    for name, results in history.results.items():
        if len({result.status for result in results}) > 1:
            told = ", ".join(f"{result.status} at {clock(result.at)}" for result in results)
            yield f"{name} was reported {told}"


def final_states_are_true(history: History) -> Iterator[str]:
    for name, results in history.results.items():
        if name not in history.messages:
            yield f"{name} was never scheduled"
        elif lie := _lie(history.messages[name], results[0], history.pushes.get(name, [])):
            yield f"{name} is {results[0].status} ({results[0].reason}), but {lie}"


def _lie(message: Message, result: Result, pushes: list[Push]) -> str | None:
    if message.dismissed_at is None:
        if result.status != "DONE":
            return "nothing dismissed it"
        if missed := set(message.devices).difference(*(push.devices for push in pushes)):
            return f"it did not reach {sorted(missed)}"
    elif result.status == "DISMISSED":
        if pushes:
            return f"it was sent at {clock(pushes[0].at)}"
    elif message.dismissed_at < message.send_at:
        return f"it was dismissed at {clock(message.dismissed_at)}, before it was due"
    elif result.status == "DONE":
        if not pushes:
            return "it was never sent"
    elif (result.status, result.reason) != ("FAILED", "outcome_unknown"):
        return "it was valid"
    return None


def pushes_go_where_and_when_due(history: History) -> Iterator[str]:
    for name, pushes in history.pushes.items():
        if (message := history.messages.get(name)) is None:
            yield f"{name} was sent, and never scheduled"
            continue
        allowed = set(message.devices)
        if message.leaver and message.leaver[1] >= message.send_at:
            allowed.add(message.leaver[0])
        for push in pushes:
            if push.at < message.send_at:
                yield f"{name} was sent {message.send_at - push.at:.3f} s early"
            for device in sorted(set(push.devices) - allowed):
                yield f"{name} reached {device} at {clock(push.at)}, which was not in its audience"


def pushes_repeat_only_after_a_cut(history: History) -> Iterator[str]:
    """Each message has one target, so each further push is a repeat."""
    cuts = [fault for fault in history.faults if _cuts_a_send(fault)]
    rolls = [fault for fault in history.faults if fault.kind == "roll"]
    for name, pushes in history.pushes.items():
        for first, again in pairwise(pushes):
            excused = any(
                again.at >= cut.started and _near(first.at, cut, IN_FLIGHT_SECONDS) for cut in cuts
            )
            if not excused or any(_near(again.at, roll, 0) for roll in rolls):
                yield f"{name} was sent at {clock(first.at)} and again at {clock(again.at)}"


def duplicates(history: History) -> int:
    return sum(len(pushes) - 1 for pushes in history.pushes.values())


def _cuts_a_send(fault: Fault) -> bool:
    """Whether it can come between FCM's acceptance of a push and the record of that."""
    on_the_path = fault.target.startswith(("scheduler", "postgres"))
    return fault.kind in _LOSES_AN_ANSWER or (on_the_path and fault.kind in _INTERRUPTS)


def _near(at: float, fault: Fault, seconds: float) -> bool:
    return fault.started - seconds <= at <= (fault.ended or math.inf) + seconds
