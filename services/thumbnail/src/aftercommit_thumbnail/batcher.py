"""Lets concurrent calls share a statement and a commit. A call that is alone is not delayed."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_MAX_ITEMS = 500


class Batcher(Generic[T, R]):
    """One batch runs at a time. Calls that arrive meanwhile form the next."""

    def __init__(self, run: Callable[[list[T]], Awaitable[list[R]]]) -> None:
        self._run = run
        self._waiting: list[tuple[T, asyncio.Future[R]]] = []
        self._task: asyncio.Task[None] | None = None

    def __call__(self, item: T) -> Awaitable[R]:
        """The item's result, once its batch is through."""
        future: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, future))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        while batch := self._waiting[:_MAX_ITEMS]:
            try:
                results = await self._run([item for item, _ in batch])
            except Exception as error:
                # Those behind the batch fail too, so an outage cannot build up a queue.
                failed, self._waiting = self._waiting, []
                for _, future in failed:
                    if not future.cancelled():
                        future.set_exception(error)
                return
            del self._waiting[: len(batch)]
            for (_, future), result in zip(batch, results, strict=True):
                if not future.cancelled():
                    future.set_result(result)
