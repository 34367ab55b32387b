"""Waiting for a condition, in place of sleeping for a guessed time."""

import asyncio
import inspect
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")


async def eventually(check: Callable[[], Any], timeout: float = 60) -> Any:
    """The first truthy result of `check`, which may be async. A failed assert means "not yet"."""
    last: object = None
    for pause in _pauses(timeout):
        try:
            last = check()
            if inspect.isawaitable(last):
                last = await last
            if last:
                return last
        except AssertionError as error:
            last = error
        await asyncio.sleep(pause)
    raise _timed_out(check, timeout, last)


def wait_until(check: Callable[[], T | None], timeout: float = 60) -> T:
    """The blocking form of `eventually`."""
    last: object = None
    for pause in _pauses(timeout):
        try:
            if result := check():
                return result
            last = result
        except AssertionError as error:
            last = error
        time.sleep(pause)
    raise _timed_out(check, timeout, last)


def _pauses(timeout: float) -> Iterator[float]:
    deadline = time.monotonic() + timeout
    pause = 0.01
    while time.monotonic() < deadline:
        yield pause
        pause = min(pause * 1.5, 0.2)
    yield 0


def _timed_out(check: Callable[[], object], timeout: float, last: object) -> TimeoutError:
    name = getattr(check, "__qualname__", check)
    return TimeoutError(f"{name} did not hold within {timeout:g} s; it last gave {last!r}")
