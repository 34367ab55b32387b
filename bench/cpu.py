"""What groups of processes spend: CPU-seconds and memory, each with its descendants."""

import time
from collections.abc import Iterable
from typing import Self

from devstack.process import Process

TICK_SECONDS = 0.01


def memory_bytes(processes: Iterable[Process]) -> int:
    """Resident memory, with pages that several processes share counted once."""
    return sum(member.memory_full_info().pss for each in processes for member in each.family())


class CpuMeter:
    """Measures a `with` block: `seconds[group]` for each named group, and `wall_seconds`.

    Children count, also those that end in the block, such as PostgreSQL's backends. The kernel
    reports in ticks of 10 ms, so give each group that matters about a second of work.
    """

    def __init__(self, **groups: Iterable[Process]) -> None:
        self._groups = {name: list(processes) for name, processes in groups.items()}
        self.seconds: dict[str, float] = {}
        self.wall_seconds = 0.0
        self.generator_seconds = 0.0  # The benchmark's own process.

    def __enter__(self) -> Self:
        self._before = self._read()
        self._started = time.perf_counter(), time.process_time()
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self.wall_seconds = time.perf_counter() - self._started[0]
        self.generator_seconds = time.process_time() - self._started[1]
        if error_type is None:
            self.seconds = {name: now - self._before[name] for name, now in self._read().items()}

    def total(self, *groups: str) -> float:
        """The sum of the named groups, or of all; at least one tick, so that it can divide."""
        return max(sum(self.seconds[name] for name in groups or self.seconds), TICK_SECONDS)

    def _read(self) -> dict[str, float]:
        if not all(each.running for processes in self._groups.values() for each in processes):
            raise ProcessLookupError("a process that is being measured has ended")
        return {
            name: sum(each.cpu_seconds() for each in processes)
            for name, processes in self._groups.items()
        }
