"""The `fcm` pytest fixture."""

import asyncio
import functools
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path

import pytest

from .account import Account, new_key
from .control import Control
from .server import serve

_shared_key = functools.cache(new_key)


class StandIn(Control):
    def __init__(self, url: str, credentials: Path) -> None:
        super().__init__(url)
        self.credentials = credentials
        self.env = {
            "AFTERCOMMIT_FCM_ENDPOINT": url,
            "AFTERCOMMIT_FCM_CREDENTIALS": str(credentials),
        }


@pytest.fixture
def fcm(tmp_path: Path) -> Iterator[StandIn]:
    """A private stand-in. It runs on a thread, so a test may block on it."""
    yield from run_stand_in(tmp_path)


def run_stand_in(folder: Path) -> Iterator[StandIn]:
    """The body of `fcm`, for fixtures of a wider scope."""
    credentials = folder / "fcm-credentials.json"
    started: Future[str] = Future()
    stopping: Future[None] = Future()

    async def run() -> None:
        async with serve(Account(_shared_key()), credentials, "127.0.0.1", 0) as url:
            started.set_result(url)
            await asyncio.wrap_future(stopping)

    thread = threading.Thread(target=lambda: asyncio.run(run()), daemon=True)
    thread.start()
    try:
        yield StandIn(started.result(timeout=60), credentials)
    finally:
        stopping.set_result(None)
        thread.join()
