"""The launcher behind `make up` and `make down`."""

import socket
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import psycopg
import pytest

from devstack import web
from devstack.provision import SERVICE_ROLES, SERVICES_DATABASE
from devstack.service import run_command
from devstack.system import System
from devstack.topics import consumed
from devstack.waiting import eventually

pytestmark = pytest.mark.timeout(900)

PROMISED_KEYS = {
    "KAFKA_BOOTSTRAP",
    "CDC_TOPIC",
    "APP_DATABASE_URL",
    "JWT_SECRET",
    "GATEWAY_URLS",
    "THUMBNAIL_URL",
    "S3_ENDPOINT",
    "S3_BUCKET",
    "S3_ACCESS_KEY",
    "S3_SECRET_KEY",
    "MONGO_URL",
    "FCM_FAKE_URL",
}


def devstack(system, *arguments, check=True):
    command = [sys.executable, "-m", "devstack", "--folder", system.folder, *arguments]
    return run_command(command, check=check, timeout=800)


def read_env(system):
    return dict(line.split("=", 1) for line in system.env_file.read_text().splitlines())


def families(system):
    everything = {**system.stack.servers, **system.processes()}
    return {name: process.family() for name, process in everything.items() if process.running}


def pids(system):
    return {name: family[0].pid for name, family in families(system).items()}


@pytest.fixture(scope="module")
def system(tmp_path_factory):
    """Under a folder that only its owner can enter, as a clone in /root is."""
    closed = tmp_path_factory.mktemp("closed")
    closed.chmod(0o700)
    system = System(closed / "run")
    try:
        devstack(system, "up")
        yield system
    finally:
        system.erase()


def test_env_file_has_the_promised_keys_and_is_private(system):
    env = read_env(system)
    assert env.keys() >= PROMISED_KEYS
    assert len(set(env["GATEWAY_URLS"].split(","))) == 2
    assert system.env_file.stat().st_mode & 0o077 == 0
    ops_urls = [url for key in env if key.endswith("_OPS_URLS") for url in env[key].split(",")]
    assert [web.is_ok(f"{url}/readyz") for url in ops_urls] == [True] * 5


def test_second_up_restarts_nothing(system):
    before = pids(system), read_env(system)
    assert read_env(system)["DEMO_URL"] in devstack(system, "up").stdout
    assert (pids(system), read_env(system)) == before
    devstack(system, "status")


def test_up_replaces_only_what_died(system):
    before = pids(system)
    system.replica("read-fanout", 2).kill()
    assert devstack(system, "status", check=False).returncode == 1
    devstack(system, "up")
    assert {name for name, pid in pids(system).items() if before[name] != pid} == {"read-fanout-2"}


def test_every_listener_is_on_loopback(system, stack, mysql, redis_cluster_url):
    others = {server.name: server.family() for server in (mysql, *stack.redis_cluster.nodes)}
    for name, family in {**families(system), **others}.items():
        listeners = [
            connection.laddr
            for connection in family[0].net_connections()
            if connection.status == psutil.CONN_LISTEN
        ]
        assert {address.ip for address in listeners} == {"127.0.0.1"}, name
        assert max(address.port for address in listeners) < 32768, name


def test_postgres_never_runs_as_root(system):
    assert psutil.Process(system.stack.postgres.pid).uids().effective != 0


@pytest.mark.parametrize("role", SERVICE_ROLES)
def test_a_service_can_use_no_schema_but_its_own(system, role):
    postgres = system.stack.postgres
    with psycopg.connect(postgres.url(SERVICES_DATABASE, role)) as connection:
        usable = connection.execute(
            "SELECT name FROM unnest(%s::text[]) name WHERE has_schema_privilege(name, 'USAGE')",
            [list(SERVICE_ROLES)],
        )
        assert usable.fetchall() == [(role,)]
    with pytest.raises(psycopg.OperationalError, match="permission denied"):
        psycopg.connect(postgres.url("app", role))


def test_bucket_is_private_and_takes_uploads_from_the_demo_page_only(system):
    env = read_env(system)
    url = f"{env['S3_ENDPOINT']}/{env['S3_BUCKET']}/users/a"

    def allowed(origin):
        asks = {"Origin": origin, "Access-Control-Request-Method": "PUT"}
        return "access-control-allow-origin" in web.client().options(url, headers=asks).headers

    assert allowed(env["DEMO_URL"])
    assert not allowed("https://elsewhere.example")
    assert web.client().get(url).status_code == httpx.codes.FORBIDDEN


@pytest.mark.parametrize("service", ["read-fanout", "scheduler", "thumbnail", "outbox-worker"])
def test_each_service_passes_its_own_check(system, service):
    assert "warning" not in devstack(system, "cli", service, "check").stdout


async def test_down_stops_exactly_its_own_and_up_carries_on_from_there(system):
    env = read_env(system)
    started = [process for family in families(system).values() for process in family]
    with psycopg.connect(env["APP_DATABASE_URL"], autocommit=True) as app:
        app.execute("INSERT INTO chat.message_read_status (room_no, message_no) VALUES (1, 1)")
        system.stack.connect.stop()
        app.execute("UPDATE chat.message_read_status SET batch_in = 4242")

    # It looks like one of the stack's own, and its pid is in a record from long ago.
    stranger = subprocess.Popen([sys.executable, "-c", "import signal; signal.pause()", "kafka"])
    try:
        stale = system.wiring.processes / "scheduler-9"
        stale.mkdir()
        Path(stale, "process.json").write_text(f'{{"pid": {stranger.pid}, "started": 1.5}}')
        devstack(system, "down")
        assert stranger.poll() is None
    finally:
        stranger.kill()
        stranger.wait()
    await eventually(
        lambda: not [p for p in started if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]
    )

    # Meanwhile something else takes Redis's port.
    with socket.create_server(("127.0.0.1", system.stack.redis.port)):
        devstack(system, "up")
    assert {key for key, value in read_env(system).items() if env[key] != value} == {"REDIS_URL"}

    async def update_made_while_connect_was_down_arrives():
        records = await consumed(env["KAFKA_BOOTSTRAP"], env["CDC_TOPIC"])
        return [record for record in records if b'"batch_in":4242' in record.value]

    await eventually(update_made_while_connect_was_down_arrives)
