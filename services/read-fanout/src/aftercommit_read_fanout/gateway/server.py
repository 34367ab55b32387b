"""The gateway as a whole: its parts, its listening socket, and how it stops."""

import asyncio
import resource
import socket
from contextlib import suppress

from aftercommit_common import http
from aftercommit_common.auth import Verifier
from aftercommit_common.errors import Outage
from aftercommit_common.runtime import Runtime

from .. import metrics
from ..settings import Settings
from ..store.client import Client
from ..store.markers import Markers
from ..store.state import Phase, State
from .acceptor import Acceptor
from .admission import Admission
from .backplane import Backplane
from .frames import Close
from .outlets import Outlets
from .rooms import Rooms
from .session import Session, Shared
from .websocket import Limits

_POLL_SECONDS = 1
_KERNEL_BUFFER_BYTES = 128 * 1024
"""Left alone, the kernel would queue megabytes for each client that does not read."""
_CLOSE_STEP_SECONDS = 0.05


class Gateway:
    def __init__(self, settings: Settings, client: Client, markers: Markers, state: State) -> None:
        self._settings, self._state = settings, state
        admission, outlets = Admission(state), Outlets()
        self._backplane = Backplane(client, admission.on_gap)
        self._shared = Shared(
            limits=Limits(
                origins=frozenset(settings.allowed_origins),
                sockets=settings.max_sockets,
                frame_bytes=settings.max_frame_bytes,
                frames_per_second=settings.max_frames_per_second,
                # Enough to leave every room and join as many others at once.
                frame_burst=2 * settings.max_rooms_per_socket + settings.max_frames_per_second,
                backlog_bytes=settings.max_backlog_bytes,
                ping_seconds=settings.ping_seconds,
            ),
            rooms_per_socket=settings.max_rooms_per_socket,
            outlets=outlets,
            verifier=Verifier(settings),
            admission=admission,
            rooms=Rooms(self._backplane, markers, outlets, admission.everyone_vetted),
        )
        self._backplane.watch(None, admission)
        metrics.SOCKETS.set_function(lambda: len(outlets.open))

    async def start(self, runtime: Runtime) -> None:
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError):  # macOS reports no hard limit, and refuses that as the soft one
            resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        listening = http.listen(self._settings.host, self._settings.port)
        listening.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _KERNEL_BUFFER_BYTES)
        acceptor = Acceptor(listening, lambda: Session(self._shared))
        runtime.background("backplane", self._backplane.run())
        runtime.background("admission", self._shared.admission.run())
        runtime.background("rooms", self._shared.rooms.run())
        runtime.background("redis-status", self._follow_status())
        runtime.spawn("gateway", self._close_gradually(acceptor, runtime.stopping))
        runtime.watch("backplane", self._probe)
        runtime.watch("tokens", self._shared.verifier.probe)

    async def _probe(self) -> None:
        if not self._backplane.connected:
            raise Outage("redis", "the subscription is down")

    async def _follow_status(self) -> None:
        admission, vetted_epoch = self._shared.admission, ""
        while True:
            admission.state_changed.clear()
            with suppress(Outage):
                status = await self._state.status()
                metrics.REBUILDING.set(status.phase is not Phase.READY)
                # A subscription that a failover left on a replica may miss the announcement.
                if status.has_revocations and status.epoch != vetted_epoch:
                    vetted_epoch = status.epoch
                    admission.doubt_everyone()
                    self._backplane.follow_failover()
                self._shared.rooms.on_status(status)
            with suppress(TimeoutError):
                await asyncio.wait_for(admission.state_changed.wait(), _POLL_SECONDS)

    async def _close_gradually(self, acceptor: Acceptor, stopping: asyncio.Event) -> None:
        """Spreads the closes over up to half of the drain time, and serves the rest meanwhile."""
        await stopping.wait()
        acceptor.close()
        loop, sockets = asyncio.get_running_loop(), self._shared.outlets.open.values()
        done_by = loop.time() + self._settings.drain_seconds / 2
        while still_open := [each for each in sockets if not each.closed]:
            steps_left = max(1, int((done_by - loop.time()) / _CLOSE_STEP_SECONDS))
            for each in still_open[: -(-len(still_open) // steps_left)]:
                each.close(Close.RESTARTING, "this gateway is stopping")
            await asyncio.sleep(_CLOSE_STEP_SECONDS)
