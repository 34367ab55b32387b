"""The system under test: private servers, and replicas that reach them through proxies."""

import asyncio
import shutil
import signal
import sys
import time
from collections.abc import Collection
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from chaos.history import Exit, History
from devstack.ports import HOST
from devstack.proxy import Proxy
from devstack.service import PREFIX, run_command, variables
from devstack.stack import in_parallel
from devstack.system import READY_SECONDS, System

LINKS = {
    "read-fanout": {"redis": "REDIS_URL"},
    "scheduler": {"postgres": "DATABASE_URL"},
    "thumbnail": {"postgres": "DATABASE_URL", "s3": "S3_ENDPOINT"},
    "outbox-worker": {"postgres": "DATABASE_URL", "s3": "S3_ENDPOINT", "mongodb": "MONGO_URL"},
}
"""Each service's dependencies but Kafka and FCM, with the setting that holds the address."""
SERVICES = tuple(LINKS)
SPARE = 3
"""The number of the replica that runs only while a fault adds it."""

LEASE_SECONDS = 8
ROOMS_PER_SOCKET = 100
MEMORY_CAP_BYTES = 512 * 2**20

_EVERY = {"KAFKA_SESSION_SECONDS": 4}
_OUTBOX = {"OUTBOX_LEASE_SECONDS": LEASE_SECONDS, "OUTBOX_RETRY_CAP_SECONDS": 4}
_DATABASE = {"DATABASE_TIMEOUT_SECONDS": 5, **_OUTBOX}
_SETTINGS: dict[str, dict[str, float]] = {
    "read-fanout": {"MAX_ROOMS_PER_SOCKET": ROOMS_PER_SOCKET},
    # Neither wait runs out, so the checker can demand that a timely cancel or join always counts.
    "scheduler": {
        **_DATABASE,
        "FCM_TIMEOUT_SECONDS": 4,
        "INTAKE_WAIT_SECONDS": 900,
        "JOIN_WAIT_SECONDS": 900,
    },
    "thumbnail": {**_DATABASE, "UPLOAD_URL_SECONDS": 4, "GRACE_SECONDS": 3, "SWEEP_SECONDS": 1},
    "outbox-worker": {**_DATABASE},
}


class Replica:
    def __init__(self, system: System, history: History, service: str, number: int) -> None:
        self.service = service
        self.number = number
        self.name = f"{service}-{number}"
        self.process = system.replica(service, number)
        self.running = False
        """It was started, and has not been told to end."""
        self.links: dict[str, Proxy] = {}
        self._history = history
        env = self.process.env
        env |= variables({**_EVERY, **_SETTINGS[service]})
        if service == "thumbnail":
            env[f"{PREFIX}S3_PUBLIC_ENDPOINT"] = env[f"{PREFIX}S3_ENDPOINT"]
        for dependency, setting in LINKS[service].items():
            self.links[dependency] = Proxy(env[PREFIX + setting])
            env[PREFIX + setting] = self.links[dependency].url

    @property
    def port(self) -> int:
        """Where it serves clients."""
        return int(self.process.env[f"{PREFIX}PORT"])

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    def start(self) -> None:
        if pid := self.process.start().pid:
            psutil.Process(pid).rlimit(psutil.RLIMIT_DATA, (MEMORY_CAP_BYTES, MEMORY_CAP_BYTES))
        self.running = True

    async def stop(self, number: int = signal.SIGTERM) -> None:
        self.revive()
        self.running = False
        await asyncio.to_thread(self.process.end, number, 60)
        self._record_exit(asked=True)

    def revive(self) -> None:
        """If it has ended by itself, record that and start it again, so that the run goes on."""
        if self.running and self.process.exit_code is not None:
            self._record_exit(asked=False)
            self.start()

    def _record_exit(self, *, asked: bool) -> None:
        self._history.exits.append(Exit(self.name, time.time(), self.process.exit_code, asked))


class Deployment:
    def __init__(self, folder: Path, history: History) -> None:
        self.system = System(folder)
        self.stack = self.system.stack
        self.replicas: list[Replica] = []
        self._history = history

    def up(self, sabotage: Collection[tuple[str, str]]) -> None:
        """Return when two replicas of each service are ready. `sabotage` is (service, flaw)."""
        self.system.erase()
        self.system.up(services=False)
        self.env = self.system.env
        in_parallel(
            partial(run_command, f"aftercommit-{name} migrate", settings, check=True)
            for name in SERVICES
            if f"{PREFIX}DATABASE_URL" in (settings := self.system.service_env(name))
        )
        for service in SERVICES:
            for number in range(1, SPARE + 1):
                replica = Replica(self.system, self._history, service, number)
                self.replicas.append(replica)
                if flaws := [flaw for victim, flaw in sabotage if victim == service]:
                    launcher = Path(__file__).with_name("sabotage.py")
                    replica.process.command = [sys.executable, "-P", str(launcher), service, *flaws]
                if number != SPARE:
                    replica.start()
        for replica in self.running():
            replica.process.ready(READY_SECONDS)

    def erase(self, logs: Path) -> None:
        """End everything and delete its data. Only the logs are kept."""
        logs.mkdir(parents=True, exist_ok=True)
        try:
            for name, process in {**self.system.processes(), **self.stack.servers}.items():
                if process.log_file.exists():
                    shutil.copyfile(process.log_file, logs / f"{name}.log")
        finally:
            self.system.erase()
            for replica in self.replicas:
                for link in replica.links.values():
                    link.close()

    def running(self, service: str | None = None) -> list[Replica]:
        return [one for one in self.replicas if one.running and service in (None, one.service)]

    def replica(self, service: str, number: int) -> Replica:
        return next(one for one in self.replicas if one.name == f"{service}-{number}")

    def key_of(self, url: str) -> str:
        """The object that a read URL names."""
        return urlsplit(url).path.removeprefix(f"/{self.env['S3_BUCKET']}/")
