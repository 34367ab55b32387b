"""The two result files: `bench.json` with the ratios, `bench-details.json` with all the rest."""

import fcntl
import json
import platform
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import psutil

from bench.catalog import Target

Figures = dict[str, float]
"""One run's figures. Each name is a column heading, so it carries its unit."""

Table = dict[str, Figures]
"""Figures by row: a contender, or a size."""


@dataclass(frozen=True)
class Comparison:
    """Our figure and the peer's in the target's unit, and the table that they come from."""

    ours: float
    peer: float
    table: Table = field(default_factory=dict)
    over_floor: float | None = None


def summarise(target: Target, comparison: Comparison) -> dict[str, Any]:
    """The entry in `bench.json`, in which a ratio above 1 is always in our favour."""
    ours, peer = comparison.ours, comparison.peer
    ratio = peer / ours if target.lower_is_better else ours / peer
    entry = {"ours": ours, "peer": peer, "unit": target.unit, "ratio": ratio}
    if comparison.over_floor is not None:
        entry["over_floor"] = comparison.over_floor
    return entry


def is_met(target: Target, entry: dict[str, Any]) -> bool:
    near_floor = target.over_floor is not None and entry["over_floor"] <= target.over_floor
    return entry["ratio"] >= target.ratio or near_floor


def hardware() -> str:
    cpu = next(
        (
            line.partition(":")[2].strip()
            for line in Path("/proc/cpuinfo").read_text().splitlines()
            if line.startswith("model name")
        ),
        platform.machine(),
    )
    return (
        f"{psutil.cpu_count()} cores of {cpu}, {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"Linux {platform.release().partition('-')[0]}, Python {platform.python_version()}"
    )


class Results:
    """Results by key. Storing one key leaves the others as they are."""

    def __init__(self, folder: Path) -> None:
        self._ratios = folder / "bench.json"
        self._details = folder / "bench-details.json"

    def ratios(self) -> dict[str, Any]:
        return json.loads(self._ratios.read_text()) if self._ratios.exists() else {}

    def details(self) -> dict[str, Any]:
        return json.loads(self._details.read_text()) if self._details.exists() else {}

    def forget(self, key: str) -> None:
        """Drop a key's result, so that a run that fails leaves no older figure in its place."""
        for path in (self._ratios, self._details):
            _update(path, key, None)

    def store_ratio(self, target: Target, comparison: Comparison) -> None:
        _update(self._ratios, target.key, summarise(target, comparison))

    def store_table(self, key: str, table: Table, method: str) -> None:
        today = datetime.now(UTC).date().isoformat()
        entry = {"table": table, "method": method, "hardware": hardware(), "date": today}
        _update(self._details, key, entry)


def _update(path: Path, key: str, entry: dict[str, Any] | None) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        entries = json.loads(file.read() or "{}") | {key: entry}
        file.truncate(0)
        kept = {name: value for name, value in entries.items() if value is not None}
        file.write(json.dumps(kept, indent=2) + "\n")
