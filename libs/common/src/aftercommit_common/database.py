"""PostgreSQL for one service: a pool on its schema, where a lost database is an Outage."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager, suppress
from typing import Any, Self

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import AsyncConnectionPool
from pydantic import Field, SecretStr, field_validator

from aftercommit_common.errors import Outage
from aftercommit_common.settings import EnvSettings

Connection = psycopg.AsyncConnection[tuple[Any, ...]]
CONNECT_SECONDS = 5
PROBE_SECONDS = 5


class DatabaseSettings(EnvSettings):
    database_url: SecretStr = Field(
        description="PostgreSQL URL, for a role that owns the service's schema. Connect directly "
        "or through a pooler in session mode: the service uses LISTEN and session settings."
    )
    database_connections: int = Field(
        default=10, ge=2, description="Size limit of the pool. Each outbox listens on one more."
    )
    database_timeout_seconds: float = Field(
        default=15, gt=0, description="A statement or transaction that takes longer is an outage."
    )

    @field_validator("database_url")
    @classmethod
    def _is_a_postgresql_url(cls, url: SecretStr) -> SecretStr:
        try:
            conninfo_to_dict(url.get_secret_value())
        except psycopg.ProgrammingError:
            # The driver's message would quote the password.
            raise ValueError("must look like postgresql://user:password@host/database") from None
        return url


class Database:
    """Use as `async with`. Entering does not wait for the server; the first use does."""

    def __init__(self, settings: DatabaseSettings, schema: str) -> None:
        self.schema = schema
        self._url = settings.database_url.get_secret_value()
        self._timeout_seconds = settings.database_timeout_seconds
        self._options: dict[str, Any] = {
            "autocommit": True,
            "connect_timeout": CONNECT_SECONDS,
            "client_encoding": "UTF8",
            "fallback_application_name": f"aftercommit {schema}",
        }
        self._pool: AsyncConnectionPool[Connection] = AsyncConnectionPool(
            self._url,
            kwargs=self._options,
            configure=self._configure,
            min_size=2,
            max_size=settings.database_connections,
            timeout=min(CONNECT_SECONDS, self._timeout_seconds),
            # Past this the pool stops backing off, and dials again when it is next asked.
            reconnect_timeout=2,
            open=False,
        )

    async def __aenter__(self) -> Self:
        await self._pool.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._pool.close(timeout=1)

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        """A pooled connection in autocommit mode. The whole block has one time limit.

        After an Outage, a write may or may not have been committed.
        """
        with _outages():
            connection = await self._pool.getconn()
            try:
                with self._time_limit(connection):
                    yield connection
            finally:
                if connection.broken:
                    await self._pool.drain()  # Its siblings went to the same server.
                await self._pool.putconn(connection)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Connection]:
        """Like `connection`, committed if the block ends without an exception."""
        async with self.connection() as connection, connection.transaction():
            yield connection

    @asynccontextmanager
    async def dedicated(self) -> AsyncIterator[Connection]:
        """A connection outside the pool. Unlike the pool, it tells why it cannot connect."""
        with _outages():
            async with await Connection.connect(self._url, **self._options) as connection:
                with self._time_limit(connection):
                    await self._configure(connection)
                yield connection

    async def probe(self) -> None:
        """Raise Outage unless the server answers and takes writes."""
        async with self.connection() as connection:
            with _hang_up_after(connection, PROBE_SECONDS):
                cursor = await connection.execute("SHOW transaction_read_only")
            if await cursor.fetchone() != ("off",):
                await self._pool.drain()  # After a failover, new connections find the primary.
                raise Outage("postgres", "the server is read-only")

    async def listen(self, table: str, notify: Callable[[], None]) -> None:
        """Until cancelled, call `notify` when the outbox `table` has, or may have, new work."""
        while True:
            with suppress(Outage):
                async with self.dedicated() as connection:
                    while True:
                        # Repeating LISTEN is harmless, and finds a connection that died silently.
                        with self._time_limit(connection):
                            await connection.execute(f'LISTEN "{self.schema}.{table}"')
                        notify()
                        async for _ in connection.notifies(timeout=self._timeout_seconds):
                            notify()
            await asyncio.sleep(1)

    async def _configure(self, connection: Connection) -> None:
        # The server's limits free the locks of a process that froze in mid-transaction.
        with self._time_limit(connection):
            await connection.execute(
                """
                SELECT set_config('search_path', %(schema)s, false),
                       set_config('statement_timeout', %(limit)s, false),
                       set_config('idle_in_transaction_session_timeout', %(limit)s, false),
                       set_config('default_transaction_isolation', 'read committed', false),
                       set_config('TimeZone', 'UTC', false), set_config('jit', 'off', false)
                """,
                {"schema": self.schema, "limit": str(int(self._timeout_seconds * 1000))},
            )

    def _time_limit(self, connection: Connection) -> AbstractContextManager[None]:
        return _hang_up_after(connection, self._timeout_seconds + 1)


@contextmanager
def _hang_up_after(connection: Connection, seconds: float) -> Iterator[None]:
    """Cancelling a query needs an answer from the server. Shutting its socket down does not."""

    def hang_up() -> None:
        with (
            suppress(OSError, psycopg.Error),
            socket.socket(fileno=os.dup(connection.fileno())) as duplicate,
        ):
            duplicate.shutdown(socket.SHUT_RDWR)

    timer = asyncio.get_running_loop().call_later(seconds, hang_up)
    try:
        yield
    finally:
        timer.cancel()


@contextmanager
def _outages() -> Iterator[None]:
    """Turn the errors that a later, identical attempt can get past into Outage."""
    try:
        yield
    except (
        psycopg.OperationalError,  # Includes deadlocks, timeouts and a full disk.
        psycopg.errors.ReadOnlySqlTransaction,
        psycopg.errors.IdleInTransactionSessionTimeout,
    ) as error:
        if (error.sqlstate or "").startswith("54"):  # A value too large or too deep stays so.
            raise
        raise Outage("postgres", " ".join(str(error).split())) from error
