"""What every benchmark is given: real servers, a size, and a fair way to repeat."""

import sys
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from statistics import median
from typing import TypeVar

from bench.report import number
from bench.results import Comparison, Figures, Table
from devstack import Sandbox, Stack
from devstack.console import progress

__all__ = ["OURS", "Bench", "Comparison", "Figures", "Incomplete", "Table", "peer_command"]

OURS = "Aftercommit"

T = TypeVar("T")


class Incomplete(Exception):
    """Work went missing, so the run's figures mean nothing."""


def peer_command(module: str, *arguments: object) -> list[object]:
    """The command that runs `bench/peers/<module>.py`, for `Sandbox.spawn`."""
    return [sys.executable, "-m", f"bench.peers.{module}", *arguments]


@dataclass(frozen=True)
class Bench:
    stack: Stack
    quick: bool = False
    runs: int = 3

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    @contextmanager
    def sandbox(self) -> Iterator[Sandbox]:
        """Topics, databases, buckets and processes for one run. A failure shows their logs."""
        with Sandbox(self.stack) as box:
            try:
                yield box
            except Exception as error:
                for service in box.services:
                    error.add_note(f"Log of {service.command[:3]}:\n{service.logs[-3000:]}")
                raise

    async def alternate(self, contenders: Mapping[str, Callable[[], Awaitable[Figures]]]) -> Table:
        """Run the contenders in turn, `runs` times over, and give the median of each figure.

        Taking turns spreads a slow spell of the machine over all of them.
        """
        samples: dict[str, list[Figures]] = {name: [] for name in contenders}
        for run in range(1, self.runs + 1):
            for name, contender in contenders.items():
                samples[name].append(figures := await contender())
                shown = ", ".join(f"{number(value)} {column}" for column, value in figures.items())
                progress(f"  {run}/{self.runs} {name}: {shown}")
        return {
            name: {column: median(figures[column] for figures in runs) for column in runs[0]}
            for name, runs in samples.items()
        }
