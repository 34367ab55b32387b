"""The highest message read, per room and reader.

A room is a hash from reader to marker. Its channel carries either entries (a reader and their
marker, end to end) or "-" and a reader whose marker was dropped.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import msgpack

from ..cdc.decoder import Receipts
from .client import Call, Client

DROPPED = b"-"
READER_BYTES = 36

_MESSAGE_END = READER_BYTES + 20
_ENTRY_BYTES = _MESSAGE_END + 13
# A script blocks Redis while it runs, and Lua unpacks at most 8,000 values at once.
_READERS_PER_CALL = 1000
_ROOMS_PER_LOAD = 100
_KEYS_PER_SCAN = 1000


def entries(data: bytes) -> Iterator[tuple[str, int]]:
    """Each reader and message in a publication or a loaded room."""
    text = data.decode()
    for at in range(0, len(text), _ENTRY_BYTES):
        yield text[at : at + READER_BYTES], int(text[at + READER_BYTES : at + _MESSAGE_END])


def first_commit_ms(data: bytes) -> int:
    return int(data[_MESSAGE_END:_ENTRY_BYTES])


class Markers:
    def __init__(self, client: Client, ttl_seconds: int) -> None:
        self._client = client
        self.ttl_seconds = ttl_seconds

    async def raise_to(
        self, receipts: Receipts, *, epoch: str, withdrawals: int, publish: bool
    ) -> int | None:
        """Raises and publishes atomically, in one round trip, and returns how many markers rose.

        Returns None if Redis is in another epoch or knows of more withdrawals than the caller.
        Some rooms may have been written even so, and repeating them is harmless.
        """
        async with self._client.server() as server:
            stems = server.layout.stems
            bucket_of = server.layout.bucket if len(stems) > 1 else None
            batches: list[list[Any]] = [[] for _ in stems]
            full: list[tuple[int, list[Any]]] = []
            for room, readers in _in_slices(receipts):
                bucket = bucket_of(room) if bucket_of else 0
                batch = batches[bucket]
                batch += (f"{stems[bucket]}room:{room}", len(readers), *readers)
                for marker in readers.values():
                    batch.append("%020d%013d" % marker)  # noqa: UP031 (the fastest spelling)
                if len(batch) > 2 * _READERS_PER_CALL:
                    full.append((bucket, batch))
                    batches[bucket] = []
            terms = (epoch, withdrawals, self.ttl_seconds, int(publish))
            calls: list[Call] = [
                (bucket, (*terms, msgpack.encode(batch)))
                for bucket, batch in (*full, *enumerate(batches))
                if batch
            ]
            risen = await server.run("raise", calls)
        return None if -1 in risen else sum(risen)

    async def load(self, rooms: Sequence[int]) -> dict[int, bytes]:
        """Each room's entries. A room is left out while its bucket is being rebuilt."""
        async with self._client.server() as server:
            layout = server.layout
            by_bucket = defaultdict(list)
            for room in rooms:
                by_bucket[layout.bucket(room)].append(room)
            groups = [
                (bucket, members[at : at + _ROOMS_PER_LOAD])
                for bucket, members in by_bucket.items()
                for at in range(0, len(members), _ROOMS_PER_LOAD)
            ]
            calls = [(bucket, [layout.room(room) for room in group]) for bucket, group in groups]
            replies = await server.run("load", calls)
        return {
            room: data
            for (_, group), reply in zip(groups, replies, strict=True)
            if reply is not None
            for room, data in zip(group, reply, strict=True)
        }

    async def erase(self, withdrawn: dict[str, int]) -> None:
        """Drops each reader's markers up to their time, in one pass over all rooms.

        An index from reader to rooms would double the memory and the cost of every first read,
        for the sake of an event that is rare.
        """
        readers, times = list(withdrawn), list(withdrawn.values())
        slices = [
            [msgpack.encode(column[at : at + _READERS_PER_CALL]) for column in (readers, times)]
            for at in range(0, len(readers), _READERS_PER_CALL)
        ]
        rooms_per_call = max(1, 10 * _READERS_PER_CALL // min(len(readers), _READERS_PER_CALL))
        async with self._client.server() as server:
            buckets = {stem.encode(): bucket for bucket, stem in enumerate(server.layout.stems)}
            found: defaultdict[int, list[bytes]] = defaultdict(list)

            async def erase_in(bucket: int) -> None:
                keys = found.pop(bucket)
                for arguments in slices:
                    await server.run("erase", [(bucket, (*arguments, *keys))])

            pattern = f"{server.prefix}:{{*}}:room:*"
            async for key in server.redis.scan_iter(match=pattern, count=_KEYS_PER_SCAN):
                if (bucket := buckets.get(key.rpartition(b"room:")[0])) is not None:
                    found[bucket].append(key)
                    if len(found[bucket]) >= min(rooms_per_call, _KEYS_PER_SCAN):
                        await erase_in(bucket)
            for bucket in list(found):
                await erase_in(bucket)


def _in_slices(receipts: Receipts) -> Iterator[tuple[int, dict[str, tuple[int, int]]]]:
    for room, readers in receipts.items():
        if len(readers) <= _READERS_PER_CALL:
            yield room, readers
        else:
            items = list(readers.items())
            for at in range(0, len(items), _READERS_PER_CALL):
                yield room, dict(items[at : at + _READERS_PER_CALL])
