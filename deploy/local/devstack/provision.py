"""Applies the shared definitions to servers at given addresses. Every step is safe to repeat."""

import json
from collections.abc import Callable, Sequence
from contextlib import closing

import click
import psycopg
import yaml
from psycopg import sql

from devstack.buckets import Bucket
from devstack.connectors import Connector
from devstack.folders import DEFINITIONS
from devstack.topics import Topic, create_topics

APP_DATABASE = "app"
SERVICES_DATABASE = "aftercommit"
SERVICE_ROLES = ("scheduler", "thumbnail", "outbox_worker")
CDC_TOPIC = "app.chat.message_read_status"


def script(name: str) -> str:
    return (DEFINITIONS / "sql" / f"{name}.sql").read_text()


def topics(bootstrap: str) -> None:
    defined = yaml.safe_load((DEFINITIONS / "topics.yaml").read_text())["topics"]
    create_topics(bootstrap, [Topic(**topic) for topic in defined])


def postgres(superuser_url: str, password_of: Callable[[str], str]) -> None:
    """Make the application's database, owned by the role `app`, and the services' database."""

    def connect(database: str | None = None) -> psycopg.Connection:
        return psycopg.connect(superuser_url, dbname=database, autocommit=True)

    with connect() as server:
        if not server.execute("SELECT FROM pg_roles WHERE rolname = 'app'").rowcount:
            server.execute("CREATE ROLE app LOGIN")
        existing = {name for (name,) in server.execute("SELECT datname FROM pg_database")}
        for name in (APP_DATABASE, SERVICES_DATABASE):
            if name not in existing:
                server.execute(f"CREATE DATABASE {name}")
            server.execute(f"REVOKE ALL ON DATABASE {name} FROM PUBLIC")
        server.execute(f"ALTER DATABASE {APP_DATABASE} OWNER TO app")

        with connect(APP_DATABASE) as app:
            app.execute("SET ROLE app")
            app.execute(script("app-postgres"))
            app.execute("RESET ROLE")
            app.execute(script("debezium-postgres"))
        with connect(SERVICES_DATABASE) as services:
            services.execute(script("service-roles"))

        set_password = sql.SQL("ALTER ROLE {} PASSWORD {}")
        for role in ("app", "debezium", *SERVICE_ROLES):
            server.execute(set_password.format(sql.Identifier(role), password_of(role)))


def bucket(target: Bucket, origins: Sequence[str]) -> None:
    """Make a private bucket to which pages from these origins may upload."""
    target.create()
    cors = json.loads((DEFINITIONS / "bucket-cors.json").read_text())
    cors["CORSRules"][0]["AllowedOrigins"] = list(origins)
    with closing(target.client()) as client:
        client.put_bucket_cors(Bucket=target.bucket, CORSConfiguration=cors)


@click.group(help=__doc__, context_settings={"auto_envvar_prefix": "PROVISION"})
def main() -> None:
    pass


@main.command("topics")
@click.option("--bootstrap", required=True)
def _topics(bootstrap: str) -> None:
    """Create the topics of topics.yaml, with one replica each."""
    topics(bootstrap)


@main.command("postgres")
@click.option("--url", required=True, help="A superuser's connection URL.")
@click.option("--password", required=True, help="For app, debezium and each service's role.")
def _postgres(url: str, password: str) -> None:
    """Create the databases `app` and `aftercommit`, with their roles and schemas."""
    postgres(url, lambda _role: password)


@main.command("bucket")
@click.option("--endpoint", required=True)
@click.option("--access-key", required=True)
@click.option("--secret-key", required=True)
@click.option("--name", required=True)
@click.option("--origin", multiple=True, required=True, help="Of a page that uploads.")
def _bucket(endpoint: str, access_key: str, secret_key: str, name: str, origin: list[str]) -> None:
    """Create the bucket, with CORS."""
    bucket(Bucket(endpoint, access_key, secret_key, name), origin)


@main.command("connector")
@click.option("--connect-url", required=True)
@click.option("--kind", type=click.Choice(["postgres", "mysql"]), default="postgres")
@click.option("--name", default="aftercommit")
@click.option("--password", required=True, help="Of the database user.")
@click.option("--set", "changes", multiple=True, metavar="KEY=VALUE", help="Change a setting.")
def _connector(connect_url: str, kind: str, name: str, password: str, changes: list[str]) -> None:
    """Register a Debezium connector, and wait until it captures changes."""
    if not all("=" in change for change in changes):
        raise click.BadParameter("write it as KEY=VALUE", param_hint="--set")
    overrides = dict(change.split("=", 1) for change in changes)
    connector = Connector(connect_url, name)
    connector.register(kind, {"database.password": password, **overrides})
    connector.wait_until_capturing()


if __name__ == "__main__":
    main()
