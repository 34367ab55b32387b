"""Revocations, and whether what Redis holds can be trusted.

Each bucket's state hash names its epoch (one rebuild and the time after it) and its phase. The home
bucket's hash also holds every revocation, so those cannot vanish without the loss being seen.
"""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import msgspec

from aftercommit_common.errors import Outage

from .client import HOME, Call, Client
from .markers import READER_BYTES

FIELDS_PER_CALL = 1000


class Phase(StrEnum):
    LOST = "lost"
    REVOCATIONS = "revocations"
    MARKERS = "markers"
    READY = "ready"


class Status(NamedTuple):
    epoch: str
    phase: Phase
    withdrawals: int
    """The length of the log of withdrawn readers."""
    erased: int
    """How much of that log has had its markers dropped."""

    @property
    def has_revocations(self) -> bool:
        return self.phase in (Phase.MARKERS, Phase.READY)


class Revocation(msgspec.Struct, frozen=True, omit_defaults=True):
    """A member's tokens up to `at_ms` no longer open `room`, or anything if that is None."""

    member: str
    at_ms: int
    room: int | None = None
    reader: str | None = None


def announced(data: bytes) -> list[Revocation]:
    """The revocations in a message on a state's channel. A change of phase is sent as none."""
    return msgspec.msgpack.decode(data, type=list[Revocation]) if data else []


class State:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def status(self) -> Status:
        """The home bucket's status, in the earliest phase of any bucket."""
        home, *others = map(_status, await self._everywhere("read_state"))
        phases = [home.phase, *(s.phase if s.epoch == home.epoch else Phase.LOST for s in others)]
        return home._replace(phase=min(phases, key=list(Phase).index))

    async def probe(self) -> None:
        """Markers may still be missing: reads flow and clients are admitted meanwhile."""
        if not (await self.status()).has_revocations:
            raise Outage("redis", "waiting for a consumer to rebuild the revocations")

    async def look_up(self, wanted: Sequence[tuple[str, int | None]]) -> list[Revocation]:
        """The revocations of these members and rooms. Raises Outage unless all are in Redis."""
        times = await self._read([_field(member, room) for member, room in wanted])
        return [
            Revocation(member, int(at), room)
            for (member, room), at in zip(wanted, times, strict=True)
            if at is not None
        ]

    async def withdrawn_readers(self, start: int, end: int) -> dict[str, int]:
        """That part of the log, as each reader's latest withdrawal in epoch milliseconds."""
        log = await self._read([f"log:{index + 1}" for index in range(start, end)])
        return {e[:READER_BYTES].decode(): int(e[READER_BYTES:]) for e in log if e is not None}

    async def revoke(self, revocations: Sequence[Revocation], *, announce: bool) -> None:
        """On return, no consumer can write a marker that these withdrawals cover.

        Nor can a later read overtake the announcement, which every bucket repeats.
        """
        calls: list[Call] = []
        for at in range(0, len(revocations), FIELDS_PER_CALL):
            some = revocations[at : at + FIELDS_PER_CALL]
            arguments: list[bytes | str | int] = [msgspec.msgpack.encode(some) if announce else ""]
            for each in some:
                arguments += (_field(each.member, each.room), each.at_ms, each.reader or "")
            calls.append((HOME, arguments))
        async with self._client.server() as server:
            replies = await server.run("revoke", calls)
            if announce and (others := [each for each in server.layout.buckets if each != HOME]):
                for _, stored in calls:
                    await server.run("revoke", [(bucket, stored[:1]) for bucket in others])
        if any(each.reader for each in revocations):
            epoch, logged = replies[-1]
            await self.fence(epoch.decode(), logged)

    async def fence(self, epoch: str, withdrawals: int) -> None:
        await self._everywhere("fence", epoch, withdrawals)

    async def begin(self, epoch: str) -> None:
        await self._everywhere("begin", epoch)

    async def advance(self, epoch: str, field: str, value: str | int) -> None:
        """Raises Outage if Redis was lost again since the epoch began."""
        if not all(await self._everywhere("advance", epoch, field, value)):
            raise Outage("redis", "its data was lost again during recovery")

    async def lease(self, owner: str, seconds: int) -> bool:
        async with self._client.server() as server:
            (held,) = await server.run("lease", [(HOME, (owner, seconds * 1000))])
        return bool(held)

    async def _everywhere(self, script: str, *arguments: str | int) -> list[Any]:
        async with self._client.server() as server:
            return await server.run(script, [(each, arguments) for each in server.layout.buckets])

    async def _read(self, fields: Sequence[str]) -> list[bytes | None]:
        values = []
        for at in range(0, len(fields), FIELDS_PER_CALL):
            async with self._client.server() as server:
                (reply,) = await server.run(
                    "read_state", [(HOME, fields[at : at + FIELDS_PER_CALL])]
                )
            if not _status(reply).has_revocations:
                raise Outage("redis", "revocations are being rebuilt")
            values += reply[4]
        return values


def _field(member: str, room: int | None) -> str:
    return f"withdrawn:{member}" if room is None else f"left:{room}:{member}"


def _status(reply: list[Any]) -> Status:
    return Status(reply[0].decode(), Phase(reply[1].decode()), reply[2], reply[3])
