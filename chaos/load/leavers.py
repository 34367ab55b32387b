"""Members withdraw, and then keep trying their old tokens."""

import asyncio
import time
from contextlib import suppress
from random import Random
from typing import Literal

import aiohttp

from chaos.broker import MEMBER_EVENTS
from chaos.history import Knock, Leaver
from chaos.load import sockets
from chaos.load.application import Application, new_id
from chaos.load.documents import Browser
from chaos.load.reads import WATCHED_ROOMS, Reads
from chaos.retrying import persist

_WITHDRAWN = 4403


class Leavers:
    def __init__(self, app: Application, reads: Reads, background: asyncio.TaskGroup) -> None:
        self._app = app
        self._reads = reads
        self._background = background
        self._tokens: dict[str, str] = {}

    async def withdraw(self, rng: Random) -> None:
        """The member has a marker, a document and a socket at that moment."""
        leaver = Leaver(new_id(rng))
        token = self._tokens[leaver.member] = self._app.token(leaver.member)
        admitted = asyncio.Event()
        self._background.create_task(self._stay_connected(leaver, admitted, rng))
        await admitted.wait()
        await self._reads.read(rng.choice(WATCHED_ROOMS), leaver.member, 1)
        document = await Browser(self._app, token, rng).edit()
        event = {"type": "member.withdrawn", "member_id": leaver.member}
        await self._app.broker.publish(MEMBER_EVENTS, leaver.member, event)
        document.deleted = True
        self._app.history.leavers.append(leaver)

    async def knock(self, rng: Random) -> None:
        if leavers := self._app.history.leavers:
            await self._knock(rng.choice(leavers[-rng.choice((3, len(leavers))) :]), rng)

    async def knock_where_never_refused(self, rng: Random) -> None:
        for leaver in self._app.history.leavers:
            if len({knock.door for knock in leaver.knocks if not knock.admitted}) < 2:
                await self._knock(leaver, rng)

    async def _stay_connected(self, leaver: Leaver, admitted: asyncio.Event, rng: Random) -> None:
        async def attempt() -> None:
            gateway = self._app.any_replica("read-fanout", rng)
            async with sockets.connect(self._app, gateway, self._tokens[leaver.member]) as socket:
                async for _ in socket:
                    admitted.set()
            if not (admitted.is_set() and socket.close_code == _WITHDRAWN):
                raise ConnectionError

        await persist(attempt, aiohttp.ClientError, seconds=None)
        leaver.socket_open = False

    async def _knock(self, leaver: Leaver, rng: Random) -> None:
        token = self._tokens[leaver.member]

        def record(door: Literal["gateway", "thumbnail"], admitted: bool) -> None:
            leaver.knocks.append(Knock(door, started, time.time(), admitted))

        started = time.time()
        with suppress(aiohttp.ClientError, OSError):
            gateway = self._app.any_replica("read-fanout", rng)
            async with asyncio.timeout(3), sockets.connect(self._app, gateway, token) as socket:
                ready = (await socket.receive()).type is aiohttp.WSMsgType.TEXT
                if ready or socket.close_code == _WITHDRAWN:
                    record("gateway", ready)
        started = time.time()
        with suppress(aiohttp.ClientError, OSError):
            url = f"{self._app.any_replica('thumbnail', rng).url}/api/document"
            headers = {"Authorization": f"Bearer {token}"}
            async with asyncio.timeout(1), self._app.http.get(url, headers=headers) as reply:
                if reply.status in (200, 401):
                    record("thumbnail", reply.ok)
