"""`python -m deploy.compose secrets|setup`. Both are safe to repeat."""

import json
import secrets
from pathlib import Path

import click

from devstack import provision
from devstack.buckets import Bucket
from devstack.connectors import Connector

# These agree with compose.yaml and edge.conf.
BUCKET = ACCESS_KEY = "aftercommit"
PAGE_URL = "http://127.0.0.1:18000"

_state_option = click.option("--state", type=click.Path(path_type=Path), default="/state")
_postgres_option = click.option("--postgres", default="postgres:5432", metavar="HOST:PORT")


def _write(path: Path, text: str) -> None:
    """Readable by all, because each container that mounts the volume has another user."""
    draft = path.with_name(f".{path.name}")
    draft.write_text(text)
    draft.chmod(0o644)
    draft.replace(path)


def _secret(state: Path, name: str) -> str:
    path = state / f"{name}-secret"
    if not path.exists():
        _write(path, secrets.token_hex(20))
    return path.read_text()


def _database_url(state: Path, role: str, address: str, database: str) -> str:
    return f"postgresql://{role}:{_secret(state, role)}@{address}/{database}"


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command("secrets")
@_state_option
@_postgres_option
def write_secrets(state: Path, postgres: str) -> None:
    """Make up each secret at the first start, and write the files that hold them."""
    _secret(state, "postgres")
    for role in provision.SERVICE_ROLES:
        url = _database_url(state, role, postgres, provision.SERVICES_DATABASE)
        _write(state / f"{role}-url", url)
    bucket = Bucket("http://127.0.0.1:18333", ACCESS_KEY, _secret(state, "s3"), BUCKET)
    keys = {"accessKey": bucket.access_key, "secretKey": bucket.secret_key}
    identity = {"name": ACCESS_KEY, "credentials": [keys], "actions": ["Admin"]}
    _write(state / "s3.json", json.dumps({"identities": [identity]}))
    env = {
        "KAFKA_BOOTSTRAP": "127.0.0.1:19092",
        "CDC_TOPIC": provision.CDC_TOPIC,
        "APP_DATABASE_URL": _database_url(state, "app", "127.0.0.1:15432", provision.APP_DATABASE),
        "JWT_SECRET": _secret(state, "jwt"),
        "GATEWAY_URLS": "ws://127.0.0.1:18080/ws,ws://127.0.0.1:18080/ws",
        "THUMBNAIL_URL": "http://127.0.0.1:18081",
        "S3_BUCKET": BUCKET,
        **bucket.settings,
        "MONGO_URL": "mongodb://127.0.0.1:17017",
        "FCM_FAKE_URL": "http://127.0.0.1:18085",
        "DEMO_URL": PAGE_URL,
    }
    _write(state / "env", "".join(f"{key}={value}\n" for key, value in env.items()))


@main.command()
@_state_option
@_postgres_option
@click.option("--kafka", default="kafka:9092", metavar="HOST:PORT")
@click.option("--s3", default="http://s3:8333", metavar="URL")
@click.option("--connect", default="http://connect:8083", metavar="URL")
def setup(state: Path, postgres: str, kafka: str, s3: str, connect: str) -> None:
    """Create the topics, databases and bucket, and wait until Debezium captures."""
    provision.topics(kafka)
    superuser = _database_url(state, "postgres", postgres, "postgres")
    provision.postgres(superuser, lambda role: _secret(state, role))
    origins = [PAGE_URL, PAGE_URL.replace("127.0.0.1", "localhost")]
    provision.bucket(Bucket(s3, ACCESS_KEY, _secret(state, "s3"), BUCKET), origins)
    host, _, port = postgres.rpartition(":")
    database = {"hostname": host, "port": port, "password": _secret(state, "debezium")}
    connector = Connector(connect, "aftercommit")
    connector.register("postgres", {f"database.{key}": value for key, value in database.items()})
    connector.wait_until_capturing()


main()
