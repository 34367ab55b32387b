"""One MongoDB node."""

from collections.abc import Sequence
from pathlib import Path

from devstack import tools
from devstack.ports import HOST, accepts
from devstack.server import Server


class Mongo(Server):
    @property
    def url(self) -> str:
        return f"mongodb://{HOST}:{self.port}"

    def prepare(self) -> Sequence[str | Path]:
        self.data.mkdir(exist_ok=True)
        return [
            tools.environment("mongo") / "bin" / "mongod",
            *("--bind_ip", HOST, "--port", str(self.port), "--nounixsocket", "--quiet"),
            *("--dbpath", self.data, "--wiredTigerCacheSizeGB", "0.5"),
            *("--setParameter", "diagnosticDataCollectionEnabled=false"),
        ]

    def answers(self) -> bool:
        return accepts(self.port)  # It listens only after recovery.
