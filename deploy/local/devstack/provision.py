"""Applies the shared definitions to servers at given addresses. Every step is safe to repeat."""

import json
from collections.abc import Callable, Sequence
from contextlib import closing

import psycopg
import yaml
from psycopg import sql

from devstack.buckets import Bucket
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
