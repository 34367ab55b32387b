"""One client's conversation: who they are, what they may watch, and until when."""

import asyncio
import math
import time
from dataclasses import dataclass, replace
from typing import Any

import structlog

from aftercommit_common.auth import Claims, ExpiredToken, InvalidToken, Verifier
from aftercommit_common.errors import Outage, Refused

from ..ids import parse_id
from ..store.state import Revocation
from . import frames
from .admission import Admission
from .frames import Close, Error
from .outlets import Outlets
from .rooms import Rooms
from .websocket import Limits, WebSocket

log = structlog.get_logger()

_AUTH_SECONDS = 5
_REQUEST_SECONDS = 10
_QUEUED_REQUESTS = 8
_NO_CLAIMS: dict[str, Any] = {}


@dataclass(frozen=True, slots=True)
class Shared:
    """What all sessions of a gateway use."""

    limits: Limits
    rooms_per_socket: int
    outlets: Outlets
    verifier: Verifier
    admission: Admission
    rooms: Rooms


class Session(WebSocket):
    """Requests are answered in order, by a task that exists only while there are some."""

    __slots__ = ("_allowed", "_auth_by", "_claims", "_inbox", "_shared", "_worker", "subscriptions")

    def __init__(self, shared: Shared) -> None:
        super().__init__(shared.limits, shared.outlets)
        self.subscriptions: dict[int, Claims | None] = {}
        """Each room's own token, or None where the socket's token opens it."""
        self._shared = shared
        self._claims: Claims | None = None
        self._allowed: frozenset[int] = frozenset()
        self._auth_by = math.inf
        self._inbox: list[bytes] = []
        self._worker: asyncio.Task[None] | None = None

    def on_open(self) -> None:
        self._auth_by = time.monotonic() + _AUTH_SECONDS

    def on_text(self, text: bytes) -> None:
        self._auth_by = math.inf
        self._inbox.append(text)
        if len(self._inbox) > _QUEUED_REQUESTS:
            self.set_busy(True)
        if self._worker is None:
            self._worker = asyncio.create_task(self._answer_requests())

    def on_drained(self) -> None:
        for room in list(self.subscriptions):
            if self.descriptor in self._shared.outlets.congested:
                return
            self._shared.rooms.catch_up(room, self.descriptor)
            # To the back, or the first rooms of a client that stays slow would starve the rest.
            self.subscriptions[room] = self.subscriptions.pop(room)

    def on_closed(self) -> None:
        if self._worker:
            self._worker.cancel()
        for room in list(self.subscriptions):
            self._unsubscribe(room)
        if self._claims:
            self._shared.admission.dismiss(self._claims.member_id, self)

    def enforce_deadlines(self) -> float:
        if self._claims is None:
            wait = self._auth_by - time.monotonic()
            if wait <= 0:
                self.close(Close.AUTH_TIMEOUT, f"send AUTH within {_AUTH_SECONDS} seconds")
            return wait
        now, soonest = time.time(), self._claims.expires_at
        if soonest <= now:
            self.close(Close.TOKEN_EXPIRED, "the token has expired")
        for room, own in list(self.subscriptions.items()):
            if own and own.expires_at <= now:
                self._deny(room, Error.TOKEN_EXPIRED, "this room's token has expired")
            elif own:
                soonest = min(soonest, own.expires_at)
        return soonest - now

    def revoke(self, revocation: Revocation) -> None:
        assert self._claims
        at = revocation.at_ms // 1000
        if revocation.room is None and self._claims.predates(at):
            self.close(Close.WITHDRAWN, "the member has withdrawn")
            return
        for room in list(self.subscriptions) if revocation.room is None else [revocation.room]:
            if room in self.subscriptions and (self.subscriptions[room] or self._claims).predates(
                at
            ):
                self._deny(room, Error.FORBIDDEN, "the member left after this token was issued")

    async def _answer_requests(self) -> None:
        try:
            while self._inbox and not self.closed:
                async with asyncio.timeout(_REQUEST_SECONDS):
                    await self._answer(self._inbox.pop(0))
            self.set_busy(False)
        except (Outage, TimeoutError):
            self.close(Close.TRY_LATER, "access cannot be checked at the moment")
        except Exception:
            log.exception("request_failed")
            self.close(Close.TRY_LATER, "internal error")
        finally:
            self._worker = None

    async def _answer(self, text: bytes) -> None:
        try:
            request = frames.parse(text)
        except Refused as refusal:
            if self._claims:
                self.send(frames.error(Error.BAD_REQUEST, str(refusal)))
            else:
                self.close(Close.BAD_REQUEST, f"the first frame must be AUTH: {refusal}")
            return
        if isinstance(request, frames.Auth):
            await self._authenticate(request.token)
        elif self._claims is None:
            self.close(Close.BAD_REQUEST, "the first frame must be AUTH")
        elif isinstance(request, frames.Subscribe):
            await self._subscribe(self._claims.member_id, request)
        elif isinstance(request, frames.Ping):
            self.send(frames.PONG)
        else:
            self._unsubscribe(request.room)

    async def _authenticate(self, token: str) -> None:
        try:
            claims, self._allowed = await self._verify(token)
        except InvalidToken as invalid:
            expired = isinstance(invalid, ExpiredToken)
            self.close(Close.TOKEN_EXPIRED if expired else Close.INVALID_TOKEN, str(invalid))
            return
        self._claims = claims
        self._shared.admission.enrol(claims.member_id, self)
        for room, own in list(self.subscriptions.items()):
            if own is None and room not in self._allowed:
                self._deny(room, Error.FORBIDDEN, "the new token does not list this room")
        await self._shared.admission.vet(claims.member_id, self.subscriptions)
        self.tick()
        self.send(frames.READY)

    async def _subscribe(self, member: str, request: frames.Subscribe) -> None:
        room, own, allowed = request.room, None, self._allowed
        if request.token is not None:
            try:
                own, allowed = await self._verify(request.token)
            except InvalidToken as invalid:
                code = Error.TOKEN_EXPIRED if isinstance(invalid, ExpiredToken) else Error.FORBIDDEN
                self._deny(room, code, str(invalid))
                return
        limit = self._shared.rooms_per_socket
        if room not in allowed:
            self._deny(room, Error.FORBIDDEN, "the token's rooms claim does not list this room")
        elif room not in self.subscriptions and len(self.subscriptions) >= limit:
            self._deny(room, Error.TOO_MANY_ROOMS, f"a socket can watch {limit} rooms")
        else:
            self.subscriptions[room] = own
            await self._shared.admission.vet(member, [room])
            if own:
                self.tick()
            if room in self.subscriptions:
                self._shared.rooms.join(room, self.descriptor)

    async def _verify(self, token: str) -> tuple[Claims, frozenset[int]]:
        claims = await self._shared.verifier.verify(token)
        if self._claims and claims.member_id != self._claims.member_id:
            raise InvalidToken("the token is another member's")
        listed = claims.raw.get("rooms")
        rooms = map(parse_id, listed if isinstance(listed, list) else ())
        # The other claims are dropped, since they would stay in memory as long as the socket.
        return replace(claims, raw=_NO_CLAIMS), frozenset(r for r in rooms if r is not None)

    def _deny(self, room: int, code: Error, message: str) -> None:
        self._unsubscribe(room)
        self.send(frames.error(code, message, room))

    def _unsubscribe(self, room: int) -> None:
        self.subscriptions.pop(room, None)
        self._shared.rooms.leave(room, self.descriptor)
