"""Topics, databases, buckets and processes that belong to one test or benchmark."""

import itertools
import secrets
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Self

import psycopg

from devstack.buckets import Bucket
from devstack.connectors import Connector
from devstack.folders import PRIVATE, remove
from devstack.proxy import Proxy
from devstack.server import Server
from devstack.service import Command, Service, Settings
from devstack.stack import Stack
from devstack.topics import Topic, create_topics, delete_topics
from devstack.waiting import wait_until


class Sandbox:
    """Starts servers as they are needed. `close` removes what was made, and no server."""

    def __init__(self, stack: Stack) -> None:
        self.stack = stack
        self.services: list[Service] = []
        self._prefix = f"t{secrets.token_hex(6)}x"
        self._numbers = itertools.count(1)
        self._has_topics = False
        self._cleanup = ExitStack()

    def name(self) -> str:
        """A name that nothing else has, and that every server accepts."""
        return f"{self._prefix}{next(self._numbers)}"

    def topic(self, partitions: int = 1, *, name: str | None = None, **config: object) -> str:
        """A new topic. Give `retention.ms` as `retention_ms`. A `name` must hold a `name()`."""
        dotted = {key.replace("_", "."): value for key, value in config.items()}
        topic = Topic(name or self.name(), partitions, dotted)
        create_topics(self.stack.kafka.start().bootstrap, [topic])
        self._has_topics = True
        return topic.name

    def database(self) -> str:
        """The URL of a new PostgreSQL database, as its superuser."""
        postgres, name = self.stack.postgres.start(), self.name()

        def dropped() -> bool:
            try:
                postgres.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
            except psycopg.errors.ObjectInUse:  # A deleted connector still holds its slot.
                return False
            return True

        postgres.execute(f"CREATE DATABASE {name}")
        self._on_close(postgres, lambda: wait_until(dropped))
        return postgres.url(name)

    def mysql_database(self) -> str:
        """The name of a new MySQL database."""
        mysql, name = self.stack.mysql.start(), self.name()
        mysql.execute(f"CREATE DATABASE {name}")
        self._on_close(mysql, lambda: mysql.execute(f"DROP DATABASE IF EXISTS {name}"))
        return name

    def bucket(self) -> Bucket:
        bucket = self.stack.s3.start().bucket(self.name())
        bucket.create()
        self._on_close(self.stack.s3, bucket.drop)
        return bucket

    def connector(self, kind: str, overrides: Mapping[str, object]) -> Connector:
        """A shipped Debezium connector, once it captures. Its `topic.prefix` must be a `name()`."""
        connector = Connector(self.stack.connect.start().url, self.name())
        connector.register(kind, overrides)
        self._has_topics = True
        self._on_close(self.stack.connect, connector.delete)
        connector.wait_until_capturing()
        return connector

    def spawn(self, command: Command, env: Settings | None = None) -> Service:
        """Start a process. The names in `env` need no AFTERCOMMIT_ prefix."""
        service = Service(PRIVATE / self.name(), command, env)
        self.services.append(service)
        self._cleanup.callback(remove, service.folder)
        return service.start()

    def proxy(self, target: str, port: int | None = None) -> Proxy:
        proxy = Proxy(target, port)
        self._cleanup.callback(proxy.close)
        return proxy

    def close(self) -> None:
        with self._cleanup:
            for service in self.services:
                service.kill()
        if self._has_topics and self.stack.kafka.running:
            delete_topics(self.stack.kafka.bootstrap, self._prefix)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _on_close(self, server: Server, step: Callable[[], object]) -> None:
        """A private server that a test has left stopped needs no cleaning."""
        self._cleanup.callback(lambda: step() if server.running else None)
