"""Lets aiokafka past a header name that is not UTF-8. It overrides private parts, like the driver.

Brokers store such a name, and aiokafka raises at it on every fetch, so one record would stop every
replica for good. Here the rest of that fetch is read again by the slower parser in Python, and the
name's odd bytes become U+FFFD.
"""

from collections.abc import Iterator
from typing import Any

from aiokafka.consumer import fetcher
from aiokafka.record.default_records import _DefaultRecordBatchPy
from aiokafka.record.memory_records import MemoryRecords, _MemoryRecordsPy


def tolerate() -> None:
    """Applies to every consumer in this process."""
    fetcher.MemoryRecords, fetcher.PartitionRecords = _Fetch, _PartitionRecords


class _Fetch(MemoryRecords):  # type: ignore[misc]
    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        self.data = data


class _PartitionRecords(fetcher.PartitionRecords):  # type: ignore[misc]
    _records: Any

    def _unpack_records(self) -> Iterator[Any]:
        try:
            yield from super()._unpack_records()
        except UnicodeDecodeError:
            self._records = _TolerantFetch(self._records.data, self.next_fetch_offset)
            yield from super()._unpack_records()


class _TolerantFetch(_MemoryRecordsPy):  # type: ignore[misc]
    def __init__(self, data: bytes, offset: int) -> None:
        super().__init__(data)
        while self.has_next() and _TolerantBatch(self._next_slice).next_offset <= offset:
            self._cache_next()

    def next_batch(self) -> Any:
        batch = _TolerantBatch(self._next_slice)
        self._cache_next()
        return batch


class _TolerantBatch(_DefaultRecordBatchPy):  # type: ignore[misc]
    _buffer: bytearray

    def __iter__(self) -> Any:
        self._maybe_uncompress()
        self._buffer = _TolerantBytes(self._buffer)
        return self


class _TolerantBytes(bytearray):
    def __getitem__(self, at: Any) -> Any:
        part = super().__getitem__(at)
        return _TolerantBytes(part) if isinstance(at, slice) else part

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)
