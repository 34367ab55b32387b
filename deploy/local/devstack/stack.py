"""A set of servers that share one state folder."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from devstack.folders import RUN, remove
from devstack.server import Server
from devstack.servers.connect import Connect
from devstack.servers.kafka import Kafka
from devstack.servers.mongo import Mongo
from devstack.servers.mysql import MySQL
from devstack.servers.postgres import Postgres
from devstack.servers.redis import Redis, RedisCluster
from devstack.servers.s3 import S3


class Stack:
    """Nothing runs until a server's `start` is called. Any process may open the same folder."""

    def __init__(self, state_dir: Path | str) -> None:
        self.state_dir = folder = Path(state_dir).resolve()
        self.kafka = Kafka(folder / "kafka")
        self.connect = Connect(folder / "connect", self.kafka)
        self.postgres = Postgres(folder / "postgres")
        self.mysql = MySQL(folder / "mysql")
        self.mongo = Mongo(folder / "mongo")
        self.s3 = S3(folder / "s3")
        self.redis = Redis(folder / "redis")
        self.redis_cluster = RedisCluster(folder)

    @property
    def servers(self) -> dict[str, Server]:
        single = (self.kafka, self.connect, self.postgres, self.mysql, self.mongo, self.s3)
        return {server.name: server for server in (*single, self.redis, *self.redis_cluster.nodes)}

    def start(self, *names: str) -> None:
        """Start these servers side by side, such as `start("kafka", "redis")`."""
        in_parallel(getattr(self, name.replace("-", "_")).start for name in names)

    def stop(self, *, only_started_here: bool = False) -> None:
        """Stop every server, or only those that this object started. Their data stays."""
        chosen = [s for s in self.servers.values() if s.started_here or not only_started_here]
        if self.connect in chosen:
            self.connect.stop()  # It saves its offsets to Kafka on the way out.
        in_parallel(server.stop for server in chosen)

    def erase(self) -> None:
        """End every server and delete the state folder."""
        in_parallel(server.erase for server in self.servers.values())
        remove(self.state_dir)


def shared_stack() -> Stack:
    """The servers that test runs share."""
    return Stack(RUN / "test")


def in_parallel(steps: Iterable[Callable[[], object]]) -> None:
    """Run every step to its end, then raise the first failure."""
    with ThreadPoolExecutor(max_workers=32) as pool:
        for future in [pool.submit(step) for step in steps]:
            future.result()
