"""Numbered SQL files that build a service's schema, and the check that they have been applied."""

import asyncio
from dataclasses import dataclass
from importlib.resources import files

import click
import psycopg
from psycopg import sql

from aftercommit_common.database import Connection, Database, DatabaseSettings
from aftercommit_common.errors import Misconfigured
from aftercommit_common.runtime import Runtime
from aftercommit_common.settings import load


@dataclass(frozen=True)
class Schema:
    """A service's schema. Its SQL is in `migrations/NNNN_name.sql` inside `package`."""

    name: str
    package: str

    @property
    def command(self) -> str:
        return self.package.replace("_", "-")

    def scripts(self) -> dict[str, str]:
        """Every migration by name, in order. The outbox's own come first."""
        return {
            f"{package}/{file.name}": file.read_text(encoding="utf-8")
            for package in ("aftercommit_common.outbox", self.package)
            for file in sorted((files(package) / "migrations").iterdir(), key=lambda f: f.name)
            if file.name.endswith(".sql")
        }


async def migrate(settings: DatabaseSettings, schema: Schema) -> list[str]:
    """Apply what is missing, all or nothing, and return its names. Replicas may run it at once."""
    async with Database(settings, schema.name).dedicated() as connection, connection.transaction():
        await connection.execute("SET LOCAL statement_timeout = 0")
        await connection.execute(
            "SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [f"aftercommit {schema.name}"]
        )
        # IF NOT EXISTS would ask for CREATE on the database, which a service's role need not have.
        found = await connection.execute(
            "SELECT FROM pg_namespace WHERE nspname = %s", [schema.name]
        )
        if not found.rowcount:
            await connection.execute(
                sql.SQL("CREATE SCHEMA {}").format(sql.Identifier(schema.name))
            )
        await connection.execute("""
            CREATE TABLE IF NOT EXISTS migrations (
                name text PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())
        """)
        missing = await _missing(connection, schema)
        for name, script in missing.items():
            await connection.execute(script)
            await connection.execute("INSERT INTO migrations (name) VALUES (%s)", [name])
        return list(missing)


async def check_schema(settings: DatabaseSettings, schema: Schema) -> None:
    """Raise Misconfigured or Outage. A newer schema passes, so a release can be rolled back."""
    async with Database(settings, schema.name).dedicated() as connection:
        missing = await _missing(connection, schema)
    if missing:
        raise Misconfigured(
            f"The schema {schema.name} lacks {', '.join(missing)}. "
            f"Run `{schema.command} migrate` first."
        )


async def open_database(settings: DatabaseSettings, runtime: Runtime, schema: Schema) -> Database:
    """The pool for `run`, watched for readiness. Waits for the server; refuses an old schema."""
    await runtime.persist(lambda: check_schema(settings, schema))
    database = await runtime.enter(Database(settings, schema.name))
    runtime.watch("postgres", database.probe)
    return database


def migrate_command(schema: Schema) -> click.Command:
    @click.command("migrate")
    def command() -> None:
        """Create or upgrade the service's PostgreSQL schema."""
        try:
            applied = asyncio.run(migrate(load(DatabaseSettings), schema))
        except psycopg.errors.InsufficientPrivilege as error:
            raise Misconfigured(
                f"{error.diag.message_primary}. Connect as a role that owns the schema "
                f"{schema.name}, or that may create it."
            ) from None
        click.echo("\n".join(f"applied {name}" for name in applied) or "The schema is up to date.")

    return command


async def _missing(connection: Connection, schema: Schema) -> dict[str, str]:
    # In any other encoding, one record with a foreign letter would stop its partition for good.
    if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
        raise Misconfigured(f"The database's encoding is {encoding}. Use one created with UTF8.")
    applied = set()
    cursor = await connection.execute("SELECT to_regclass('migrations') IS NOT NULL")
    if await cursor.fetchone() == (True,):
        applied = {
            name async for (name,) in await connection.execute("SELECT name FROM migrations")
        }
    return {name: script for name, script in schema.scripts().items() if name not in applied}
