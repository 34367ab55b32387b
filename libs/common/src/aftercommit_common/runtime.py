"""A service's life: its loops, its readiness, and its drain on SIGTERM."""

import asyncio
import contextlib
import os
import signal
import threading
from collections.abc import Awaitable, Callable, Collection, Coroutine
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Any, TypeVar

import structlog
from starlette.types import ASGIApp

from aftercommit_common import http, metrics
from aftercommit_common.errors import Misconfigured, Outage, describe
from aftercommit_common.settings import ServiceSettings

T = TypeVar("T")
Probe = Callable[[], Awaitable[object]]

PROBE_INTERVAL_SECONDS = 2.0
PROBE_TIMEOUT_SECONDS = 5.0
_CLOSE_SECONDS = 4.0

log = structlog.get_logger()


class Runtime:
    """Owns every task and resource of a service.

    A loop that ends before `stopping` is set ends the process, so a live process is a working one.
    """

    def __init__(self, settings: ServiceSettings) -> None:
        self.settings = settings
        self.stopping = asyncio.Event()
        self._failed = False
        self._drained: set[asyncio.Task[Any]] = set()
        self._cancelled: set[asyncio.Task[Any]] = set()
        self._resources = AsyncExitStack()
        self._problems: dict[str, str] = {}
        self._has_been_ready = False

    def spawn(self, name: str, loop: Coroutine[Any, Any, object]) -> None:
        """Run a loop that finishes its work and returns once `stopping` is set."""
        self._drained.add(asyncio.create_task(self._guard(name, loop), name=name))

    def background(self, name: str, loop: Coroutine[Any, Any, object]) -> None:
        """Run a loop that is cancelled after the spawned loops have drained."""
        self._cancelled.add(asyncio.create_task(self._guard(name, loop), name=name))

    async def enter(self, resource: AbstractAsyncContextManager[T]) -> T:
        """Open a resource that closes, last in first out, after every loop has ended."""
        return await self._resources.enter_async_context(resource)

    def on_close(self, close: Callable[[], Awaitable[object]]) -> None:
        """As `enter`, for a resource that is already open."""
        self._resources.push_async_callback(close)

    async def pause(self, seconds: float) -> None:
        """Sleep, but no longer than until `stopping` is set."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.stopping.wait()

    async def persist(self, step: Callable[[], Awaitable[T]]) -> T:
        """Repeat a step of start-up until it meets no outage."""
        while True:
            try:
                result = await step()
            except Outage as outage:
                self.report("start-up", str(outage))
                await asyncio.sleep(1)
            else:
                return result

    def report(self, name: str, problem: str | None) -> None:
        """Say what is wrong with one part, or that nothing is. Any problem fails readiness."""
        before = self._problems.pop(name, None)
        metrics.DEPENDENCY_UP.labels(name).set(problem is None)
        if problem is not None:
            self._problems[name] = problem
            if problem != before:
                log.warning("not_ready", part=name, cause=problem)
        elif before is not None:
            log.info("ready", part=name)
            self._has_been_ready |= not self._problems

    def watch(self, name: str, probe: Probe) -> None:
        """Poll a dependency. The service is not ready while the probe raises or hangs."""

        async def poll() -> None:
            while True:
                problem = await try_probe(probe)
                self.report(name, problem)
                await asyncio.sleep(PROBE_INTERVAL_SECONDS if problem is None else 0.5)

        self._problems[name] = "not probed yet"
        self.background(f"watch {name}", poll())

    def problems(self, despite: Collection[str] = ()) -> dict[str, str]:
        """Parts in `despite` are excused once all have worked, so a broken release stays out."""
        if self.stopping.is_set():
            return {"process": "draining"}
        excused = despite if self._has_been_ready else ()
        return {name: cause for name, cause in self._problems.items() if name not in excused}

    def serve_http(self, app: ASGIApp, host: str, port: int) -> None:
        """Serve an application until `stopping`, then let its open requests finish."""
        self.spawn("http", http.serve(app, http.listen(host, port), self.stopping))

    async def run(self, wire: Callable[["Runtime"], Awaitable[None]]) -> bool:
        """Start the service, wait for `stopping`, and drain. True means a clean end."""
        self._problems["start-up"] = "starting"
        ops_done = asyncio.Event()
        ops_socket = http.listen(self.settings.ops_host, self.settings.ops_port)
        ops = asyncio.create_task(http.serve(http.ops_app(self.problems), ops_socket, ops_done))
        starting = asyncio.create_task(self._guard("start-up", self._start(wire)))
        await self.stopping.wait()
        log.info("draining")
        await _cancel({starting})
        await self._drain()
        ops_done.set()
        await ops
        return not self._failed

    async def _start(self, wire: Callable[["Runtime"], Awaitable[None]]) -> None:
        await wire(self)
        self.report("start-up", None)
        await self.stopping.wait()

    async def _drain(self) -> None:
        if self._drained:
            _, late = await asyncio.wait(self._drained, timeout=self.settings.drain_seconds)
            if late:
                log.error("drain_timed_out", loops=sorted(task.get_name() for task in late))
                self._failed = True
        await _cancel(self._drained | self._cancelled)
        try:
            async with asyncio.timeout(_CLOSE_SECONDS):
                await self._resources.aclose()
        except TimeoutError:
            log.warning("close_timed_out")

    async def _guard(self, name: str, loop: Coroutine[Any, Any, object]) -> None:
        try:
            await loop
        except (Misconfigured, Outage) as error:
            log.error("cannot_run", loop=name, cause=str(error))
            self._failed = True
        except Exception:
            log.exception("loop_died", loop=name)
            self._failed = True
        finally:
            if not self.stopping.is_set():
                log.error("stopping_early", loop=name)
                self._failed = True
                self.stopping.set()


async def try_probe(probe: Probe, timeout_seconds: float = PROBE_TIMEOUT_SECONDS) -> str | None:
    """Give the reason that a probe fails, or None."""
    try:
        async with asyncio.timeout(timeout_seconds):
            await probe()
    except TimeoutError:
        return f"no answer in {timeout_seconds:g} s"
    except Exception as error:
        return describe(error)
    return None


async def run_process(
    settings: ServiceSettings, wire: Callable[[Runtime], Awaitable[None]]
) -> bool:
    """Run a service as this process, until SIGTERM or SIGINT."""
    runtime = Runtime(settings)
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, runtime.stopping.set)
    running = asyncio.create_task(runtime.run(wire))
    running.add_done_callback(lambda _: runtime.stopping.set())
    await runtime.stopping.wait()
    # A library can swallow a cancellation, or hold a thread. The deadline holds regardless.
    deadline = threading.Timer(settings.drain_seconds + _CLOSE_SECONDS + 1, os._exit, [1])
    deadline.daemon = True
    deadline.start()
    return await running


async def _cancel(tasks: set[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
