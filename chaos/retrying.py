"""The suite's own calls meet the faults too, and repeat until they get through."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

T = TypeVar("T")


async def persist(
    attempt: Callable[[], Awaitable[T]], *errors: type[Exception], seconds: float | None = 20
) -> T:
    """Give each attempt `seconds`. The whole has no limit: the round that it is in has one."""
    passing: tuple[type[Exception], ...] = (OSError, *errors)
    while True:
        try:
            async with asyncio.timeout(seconds):
                return await attempt()
        except passing:
            await asyncio.sleep(0.3)
