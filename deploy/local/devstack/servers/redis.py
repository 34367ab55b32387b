"""Redis, alone or as a three-node cluster."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from devstack import tools
from devstack.folders import locked
from devstack.ports import HOST
from devstack.server import Server
from devstack.waiting import wait_until

SLOTS = 16384


class Redis(Server):
    @property
    def url(self) -> str:
        return f"redis://{HOST}:{self.port}"

    def prepare(self) -> Sequence[str | Path]:
        self.data.mkdir(exist_ok=True)
        return [
            tools.environment("redis") / "bin" / "redis-server",
            *("--bind", HOST, "--port", str(self.port), "--dir", self.data),
            *("--appendonly", "yes", "--save", ""),
        ]

    def answers(self) -> bool:
        try:
            return bool(self.command("PING"))
        except (redis.ConnectionError, redis.TimeoutError):
            return False

    def command(self, *words: object) -> Any:
        once = Retry(NoBackoff(), 0)
        with redis.Redis(HOST, self.port, socket_timeout=5, retry=once) as client:
            return client.execute_command(*words)


class ClusterNode(Redis):
    def prepare(self) -> Sequence[str | Path]:
        bus = str(self.memory.port("bus"))
        return [*super().prepare(), "--cluster-enabled", "yes", "--cluster-port", bus]

    def cluster_info(self) -> dict[str, str]:
        info: dict[str, str] = self.command("CLUSTER INFO")
        return info


class RedisCluster:
    """Three primaries that share the slots. Each of `nodes` can be stopped on its own."""

    def __init__(self, state_dir: Path) -> None:
        self.nodes = [ClusterNode(state_dir / f"redis-cluster-{n}") for n in (1, 2, 3)]
        self._lock = state_dir / "redis-cluster.lock"

    @property
    def url(self) -> str:
        return self.nodes[0].url

    def start(self) -> Self:
        with locked(self._lock):
            for index, node in enumerate(self.nodes):
                if int(node.start().cluster_info()["cluster_slots_assigned"]) == 0:
                    first, end = (SLOTS * n // len(self.nodes) for n in (index, index + 1))
                    node.command("CLUSTER ADDSLOTSRANGE", first, end - 1)
            for node in self.nodes[1:]:
                self.nodes[0].command("CLUSTER MEET", HOST, node.port, node.memory.port("bus"))
        wait_until(lambda: all(n.cluster_info()["cluster_state"] == "ok" for n in self.nodes))
        return self

    def stop(self) -> None:
        for node in self.nodes:
            node.stop()

    def kill(self) -> None:
        for node in self.nodes:
            node.kill()

    def restart(self) -> Self:
        self.stop()
        return self.start()

    def cpu_seconds(self) -> float:
        return sum(node.cpu_seconds() for node in self.nodes)
