"""Applies revocations to sessions: when they ask for something, when announced, and after gaps."""

import asyncio
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Protocol

from aftercommit_common.errors import Outage

from ..store.state import FIELDS_PER_CALL, Revocation, State, announced

_RETRY_SECONDS = 0.25

_Question = tuple[str, int | None]


class Revocable(Protocol):
    @property
    def subscriptions(self) -> Iterable[int]: ...

    def revoke(self, revocation: Revocation) -> None:
        """Ends whatever rests on a token from before the revocation."""


class Admission:
    """A session enrols before it is vetted, so a revocation is either found or announced."""

    def __init__(self, state: State) -> None:
        self.state_changed = asyncio.Event()
        self.everyone_vetted = asyncio.Event()
        """Clear while a session may rest on a revocation that this gateway has missed."""
        self._listening = False
        self._state = state
        self._sessions: dict[str, set[Revocable]] = {}
        self._queue: deque[tuple[list[_Question], asyncio.Future[None]]] = deque()
        self._vet_everyone = False
        self._wake = asyncio.Event()

    def enrol(self, member: str, session: Revocable) -> None:
        self._sessions.setdefault(member, set()).add(session)

    def dismiss(self, member: str, session: Revocable) -> None:
        self._sessions[member].discard(session)
        if not self._sessions[member]:
            del self._sessions[member]

    async def vet(self, member: str, rooms: Iterable[int]) -> None:
        """Returns once the member's revocations are applied. Waits while Redis cannot say."""
        done = asyncio.get_running_loop().create_future()
        self._queue.append(([(member, room) for room in (None, *rooms)], done))
        self._wake.set()
        await done

    def doubt_everyone(self) -> None:
        self.everyone_vetted.clear()
        self._vet_everyone = True
        self._wake.set()
        self.state_changed.set()

    def on_gap(self) -> None:
        self._listening = False
        self.everyone_vetted.clear()

    def on_subscribed(self) -> None:
        self._listening = True
        self.doubt_everyone()

    def on_message(self, data: bytes) -> None:
        if revocations := announced(data):
            self._apply(revocations)
        else:  # a new phase of a rebuild, which stores revocations without announcing them
            self.doubt_everyone()

    async def run(self) -> None:
        while True:
            await self._wake.wait()
            self._wake.clear()
            try:
                if self._vet_everyone:
                    await self._answer_everyone()
                # Every room waits for a check of everyone, so a storm must not put one off.
                while self._queue and not self._vet_everyone:
                    await self._answer_some()
            except Outage:
                self._queue = deque(entry for entry in self._queue if not entry[1].done())
                await asyncio.sleep(_RETRY_SECONDS)
                self._wake.set()

    async def _answer_everyone(self) -> None:
        self._vet_everyone = False
        members = list(self._sessions)
        try:
            for at in range(0, len(members), FIELDS_PER_CALL):
                questions = {
                    (member, room)
                    for member in members[at : at + FIELDS_PER_CALL]
                    for session in self._sessions.get(member, ())
                    for room in (None, *session.subscriptions)
                }
                self._apply(await self._state.look_up(list(questions)))
        except Outage:
            self._vet_everyone = True
            raise
        if self._listening and not self._vet_everyone:
            self.everyone_vetted.set()

    async def _answer_some(self) -> None:
        questions: list[_Question] = []
        taken = 0
        for asked, _ in self._queue:
            questions += asked
            taken += 1
            if len(questions) >= FIELDS_PER_CALL:
                break
        self._apply(await self._state.look_up(questions))
        for _ in range(taken):
            with suppress(asyncio.InvalidStateError):  # the session gave up or closed
                self._queue.popleft()[1].set_result(None)

    def _apply(self, revocations: Sequence[Revocation]) -> None:
        for revocation in revocations:
            for session in list(self._sessions.get(revocation.member, ())):
                session.revoke(revocation)
