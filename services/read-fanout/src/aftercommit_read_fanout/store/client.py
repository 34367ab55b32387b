"""The connection to Redis, standalone or Cluster, and the names of the keys."""

import asyncio
import hashlib
import random
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from redis.asyncio import Redis, RedisCluster
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.connection import AbstractConnection
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import NoScriptError, RedisClusterException, RedisError

from aftercommit_common.errors import Outage

TIMEOUT_SECONDS = 5
HOME = 0
"""The bucket whose state hash also holds the revocations."""

_CLUSTER_BUCKETS = 64
_FAILURES = (RedisError, RedisClusterException, OSError)

Call = tuple[int, Sequence[bytes | str | int]]
"""A bucket and a script's arguments."""


@dataclass(frozen=True, slots=True)
class Layout:
    """Rooms are spread over buckets. A bucket is one hash tag, so one script call covers it.

    Each key is also the name of its channel. Channels ignore the database number, so the tag
    includes it.
    """

    stems: tuple[str, ...]

    @classmethod
    def of(cls, prefix: str, database: int, buckets: int) -> "Layout":
        return cls(tuple(f"{prefix}:{{{database}.{bucket}}}:" for bucket in range(buckets)))

    @property
    def buckets(self) -> range:
        return range(len(self.stems))

    def bucket(self, room: int) -> int:
        # The prime first mixes the high bits in: generated ids often end in zero bits.
        return room % 1_000_003 % len(self.stems)

    def state(self, bucket: int) -> str:
        return f"{self.stems[bucket]}state"

    def room(self, room: int) -> str:
        return f"{self.stems[self.bucket(room)]}room:{room}"


@dataclass(frozen=True, slots=True)
class Server:
    """A connected client, with the layout that suits its kind of Redis."""

    redis: Any
    layout: Layout
    prefix: str

    async def run(self, script: str, calls: Sequence[Call]) -> list[Any]:
        """Runs the calls in one round trip. Any of them may run twice."""
        source, digest = _script(script)
        try:
            return await self._pipeline("EVALSHA", digest, calls)
        except NoScriptError:
            return await self._pipeline("EVAL", source, calls)

    async def _pipeline(self, command: str, script: str, calls: Sequence[Call]) -> list[Any]:
        pipeline = self.redis.pipeline(transaction=False)
        for bucket, arguments in calls:
            pipeline.execute_command(command, script, 1, self.layout.state(bucket), *arguments)
        replies: list[Any] = await pipeline.execute()
        return replies

    def subscribers(self) -> list[AbstractConnection]:
        """For each bucket, a new unopened connection to its node, shared by that node's buckets."""
        if not isinstance(self.redis, RedisCluster):
            pool = self.redis.connection_pool
            return [pool.connection_class(**pool.connection_kwargs)]
        nodes: list[Any] = [self.redis.get_node_from_key(stem) for stem in self.layout.stems]
        distinct = {node.name: node for node in nodes}
        opened = {name: n.connection_class(**n.connection_kwargs) for name, n in distinct.items()}
        return [opened[node.name] for node in nodes]


class Client:
    """Connects on first use, and afresh after any failure, which also follows a failover."""

    def __init__(self, url: str, prefix: str) -> None:
        self._url, self._prefix = url, prefix
        self._server: Server | None = None
        self._connecting = asyncio.Lock()
        self._cluster_nodes: list[ClusterNode] = []
        """Kept over reconnects, since the node in the URL may be the one that failed."""

    @asynccontextmanager
    async def server(self) -> AsyncIterator[Server]:
        """Whatever Redis does wrong inside the block is raised as Outage."""
        server = self._server
        try:
            if server is None:
                async with self._connecting:
                    server = self._server = self._server or await self._connect()
            yield server
        except _FAILURES as error:
            await self._close(server)
            raise Outage("redis", _cause(error)) from error

    def is_current(self, server: Server) -> bool:
        """False once a failure has made this connect afresh."""
        return server is self._server

    async def aclose(self) -> None:
        await self._close(self._server)

    async def _close(self, server: Server | None) -> None:
        if server is self._server:
            self._server = None
        if server:
            with suppress(*_FAILURES):
                await server.redis.aclose()

    async def _connect(self) -> Server:
        options: dict[str, Any] = {
            "protocol": 2,
            "socket_timeout": TIMEOUT_SECONDS,
            "socket_connect_timeout": TIMEOUT_SECONDS,
            "retry": Retry(NoBackoff(), 0),
        }
        if not self._cluster_nodes:
            async with Redis.from_url(self._url, **options) as first:
                info = await first.info()
                database = first.connection_pool.connection_kwargs.get("db", 0)
            if int(str(info["redis_version"]).partition(".")[0]) < 7:
                raise Outage("redis", "sharded pub/sub needs Redis 7 or later")
            if not info.get("cluster_enabled"):
                layout = Layout.of(self._prefix, database, 1)
                return Server(Redis.from_url(self._url, **options), layout, self._prefix)
        # Shuffled, so that a node that hangs is not the first to be asked every time.
        known = random.sample(self._cluster_nodes, len(self._cluster_nodes))
        cluster = await RedisCluster.from_url(
            self._url, startup_nodes=known, **options
        ).initialize()
        self._cluster_nodes = cluster.get_nodes()
        return Server(cluster, Layout.of(self._prefix, 0, _CLUSTER_BUCKETS), self._prefix)


def _cause(error: Exception) -> str:
    # A pipeline's error quotes the command before the reason, and commands hold members' ids.
    return str(error).rpartition("caused error: ")[2] or type(error).__name__


@cache
def _script(name: str) -> tuple[str, str]:
    folder = files(__package__) / "lua"
    source = (folder / "prelude.lua").read_text() + (folder / f"{name}.lua").read_text()
    return source, hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()
