"""The whole suite: servers, their set-up, the four services, the FCM stand-in and the demo page."""

import hashlib
import shlex
import sys
from functools import partial
from pathlib import Path
from typing import Self

import psycopg

from devstack import provision
from devstack.connectors import Connector
from devstack.console import progress
from devstack.folders import RUN, locked, remove, write_private
from devstack.ports import HOST
from devstack.process import Process
from devstack.service import Service, run_command
from devstack.stack import Stack, in_parallel
from devstack.waiting import wait_until
from devstack.wiring import REPLICAS, Wiring

SERVES_CLIENTS = ("read-fanout", "thumbnail")
READY_SECONDS = 240


class System:
    def __init__(self, folder: Path | str = RUN) -> None:
        self.folder = Path(folder).resolve()
        self.env_file = self.folder / "env"
        self.lock = self.folder / "system.lock"
        self.stack = Stack(self.folder / "servers")
        self.wiring = Wiring(self.folder, self.stack)

    @property
    def env(self) -> dict[str, str]:
        return self.wiring.env()

    def service_env(self, service: str) -> dict[str, str]:
        return self.wiring.service_env(service)

    @property
    def connector(self) -> Connector:
        return Connector(self.stack.connect.url, "aftercommit")

    def replica(self, service: str, number: int = 1) -> Service:
        """A replica, running or not. Numbers beyond those that `up` starts give more."""
        name = f"{service}-{number}"
        memory = self.wiring.memory(name)
        settings: dict[str, object] = {**self.service_env(service), "OPS_PORT": memory.port("ops")}
        if service in SERVES_CLIENTS:
            settings["PORT"] = memory.port()
        return Service(self.wiring.processes / name, f"aftercommit-{service} run", settings)

    def processes(self) -> dict[str, Process]:
        """Everything but the servers that was ever started here, by name."""
        return {path.name: Process(path) for path in sorted(self.wiring.processes.glob("*/"))}

    def up(self, *, services: bool = True) -> Self:
        """Start what is not running, and return when all of it is ready.

        Without `services`, the four services are neither migrated nor started.
        """
        with locked(self.lock):
            for name, process in self.processes().items():
                if not process.running:
                    self.wiring.memory(name).forget_taken_ports()
            in_parallel(
                [
                    self._kafka,
                    self._postgres,
                    self._bucket,
                    self._fcm,
                    self.stack.redis.start,
                    self.stack.mongo.start,
                ]
            )
            wanted = [partial(self._service, service) for service in REPLICAS if services]
            in_parallel([self._debezium, *wanted])
            self._write_env_files()
            self._page()
        return self

    def down(self) -> None:
        """Stop all that was started here. Data, ports and secrets stay for the next `up`."""
        with locked(self.lock):
            in_parallel(process.end for process in self.processes().values())
            self.stack.stop()

    def erase(self) -> None:
        """Stop at once, and delete the data."""
        with locked(self.lock):
            in_parallel(partial(p.end, patience_seconds=0) for p in self.processes().values())
            self.stack.erase()
            remove(self.wiring.processes)
            for file in (self.env_file, *map(self._settings_file, REPLICAS), self.lock):
                file.unlink(missing_ok=True)
        if not any(self.folder.iterdir()):
            self.folder.rmdir()

    def _settings_file(self, service: str) -> Path:
        return self.folder / f"{service}.env"

    def _kafka(self) -> None:
        provision.topics(self.stack.kafka.start().bootstrap)

    def _postgres(self) -> None:
        postgres = self.stack.postgres.start()
        provision.postgres(postgres.url(), postgres.memory.secret)

    def _bucket(self) -> None:
        self.stack.s3.start()
        provision.bucket(self.wiring.bucket, self.wiring.origins)

    def _debezium(self) -> None:
        postgres = self.stack.postgres
        self.stack.connect.start()
        address = {"database.hostname": HOST, "database.port": postgres.port}
        password = postgres.memory.secret("debezium")
        self.connector.register("postgres", {**address, "database.password": password})
        self.connector.wait_until_capturing(READY_SECONDS)
        with psycopg.connect(postgres.url(), autocommit=True) as connection:
            active = "SELECT FROM pg_replication_slots WHERE active"
            wait_until(
                lambda: self.connector.running() and connection.execute(active).rowcount,
                READY_SECONDS,
            )
        progress("Debezium is capturing chat.message_read_status")

    def _service(self, service: str) -> None:
        replicas = [self.replica(service, n + 1) for n in range(REPLICAS[service])]
        settings = self.service_env(service)
        if "AFTERCOMMIT_DATABASE_URL" in settings and not any(r.running for r in replicas):
            run_command(f"aftercommit-{service} migrate", settings, check=True)
        for replica in replicas:
            _keep_running(replica)
        for replica in replicas:
            replica.ready(READY_SECONDS)

    def _fcm(self) -> None:
        credentials = ["--write-credentials", self.wiring.fcm_credentials]
        self._module("fcm", ["fcm_standin", *credentials], "/_count")

    def _page(self) -> None:
        self._module("page", ["examples.page", "--env", self.env_file], "/", self.env)

    def _module(self, name: str, arguments: list[object], path: str, *reads: object) -> None:
        port = self.wiring.memory(name).port()
        command = [sys.executable, "-m", *arguments, "--port", port]
        process = Service(self.wiring.processes / name, command, {"OPS_PORT": port})
        _keep_running(process, *reads)
        process.ready(READY_SECONDS, self.wiring.url(name) + path)

    def _write_env_files(self) -> None:
        files = {self._settings_file(name): self.service_env(name) for name in REPLICAS}
        for file, values in {self.env_file: self.env, **files}.items():
            lines = (f"{key}={shlex.quote(value)}\n" for key, value in values.items())
            write_private(file, "".join(lines))


def _keep_running(process: Service, *reads: object) -> None:
    """Leave a process alone if it runs with these settings, and else start it with them."""
    wanted = hashlib.sha256(repr((process.command, process.env, reads)).encode()).hexdigest()
    started_with = process.folder / "settings.sha256"
    if not (process.running and started_with.exists() and started_with.read_text() == wanted):
        progress(f"Starting {process.folder.name}")
        process.restart()
        started_with.write_text(wanted)
