"""Creating and upgrading a schema."""

import asyncio

import psycopg
import pytest
from click.testing import CliRunner
from psycopg.conninfo import make_conninfo

from aftercommit_common.database import DatabaseSettings
from aftercommit_common.errors import Misconfigured
from aftercommit_common.migrations import Schema, check_schema, migrate, migrate_command

FIRST = "CREATE TABLE things (name text CHECK (name LIKE '%')); SELECT make_outbox('things');"


@pytest.fixture
def release(tmp_path, monkeypatch, sandbox):
    """Sets the migrations that a service ships, and gives its schema."""
    package = f"aftercommit_{sandbox.name()}"
    folder = tmp_path / package / "migrations"
    folder.mkdir(parents=True)
    (folder.parent / "__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)

    def ship(*scripts):
        for file in folder.iterdir():
            file.unlink()
        for number, script in enumerate(scripts, 1):
            (folder / f"{number:04}_step.sql").write_text(script)
        return Schema("service", package)

    return ship


@pytest.fixture
def settings(database_url):
    return DatabaseSettings(database_url=database_url)


async def test_replicas_that_start_together_apply_each_migration_once(settings, release):
    schema = release(FIRST, "ALTER TABLE things ADD size int")
    applied = await asyncio.gather(*(migrate(settings, schema) for _ in range(4)))
    assert sorted(applied) == [[], [], [], list(schema.scripts())]


async def test_old_schema_is_refused_with_the_command_and_a_newer_one_accepted(settings, release):
    with pytest.raises(Misconfigured, match=r"Run `aftercommit-\w+ migrate`"):
        await check_schema(settings, release(FIRST))
    await migrate(settings, release(FIRST))
    newer = release(FIRST, "ALTER TABLE things ADD size int")
    with pytest.raises(Misconfigured, match="0002_step"):
        await check_schema(settings, newer)
    await migrate(settings, newer)
    await check_schema(settings, release(FIRST))
    assert await migrate(settings, release(FIRST)) == []


async def test_failed_migration_leaves_nothing_behind(settings, release):
    with pytest.raises(psycopg.errors.SyntaxError):
        await migrate(settings, release(FIRST, "NOT SQL"))
    schema = release(FIRST)
    assert await migrate(settings, schema) == list(schema.scripts())


def test_role_needs_to_own_its_schema_and_nothing_more(database_url, release, sandbox):
    role, command = sandbox.name(), migrate_command(release(FIRST))
    env = {"AFTERCOMMIT_DATABASE_URL": make_conninfo(database_url, user=role, password=role)}
    with psycopg.connect(database_url, autocommit=True) as admin:
        admin.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{role}'")
        try:
            assert "owns the schema service" in str(CliRunner().invoke(command, env=env).exception)
            admin.execute(f"CREATE SCHEMA service AUTHORIZATION {role}")
            assert "0001_step.sql" in CliRunner().invoke(command, env=env).output
            assert "up to date" in CliRunner().invoke(command, env=env).output
        finally:
            admin.execute(f"DROP OWNED BY {role}; DROP ROLE {role}")


async def test_database_that_cannot_hold_all_text_is_refused(database_url, release, sandbox):
    name = sandbox.name()
    settings = DatabaseSettings(database_url=make_conninfo(database_url, dbname=name))
    with psycopg.connect(database_url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
        try:
            for step in migrate, check_schema:
                with pytest.raises(Misconfigured, match=r"LATIN1.*UTF8"):
                    await step(settings, release(FIRST))
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
