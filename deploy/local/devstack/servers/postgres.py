"""PostgreSQL, with logical replication on."""

import os
import pwd
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psycopg

from devstack import tools
from devstack.folders import make_reachable, remove
from devstack.ports import HOST
from devstack.server import Server

# PostgreSQL does not run as root, so root starts it as this user.
UNPRIVILEGED_USER = "nobody"


class Postgres(Server):
    stop_signal = signal.SIGINT  # SIGTERM would wait for every client to leave.

    def url(self, database: str = "postgres", user: str = "postgres") -> str:
        return f"postgresql://{user}:{self.memory.secret(user)}@{HOST}:{self.port}/{database}"

    def execute(self, statement: str) -> None:
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(statement)

    def prepare(self) -> Sequence[str | Path]:
        programs = tools.environment("postgres") / "bin"
        initialised = self.folder / "initialised"
        if not (initialised.exists() and self.data.exists()):
            initialised.unlink(missing_ok=True)
            self._create_cluster(programs)
            initialised.touch()
        # No server of this folder is running, but a killed one's pid may still look alive.
        (self._cluster / "postmaster.pid").unlink(missing_ok=True)
        settings = {
            "listen_addresses": HOST,
            "port": self.port,
            "unix_socket_directories": "",
            "max_connections": 500,
            "shared_buffers": "256MB",
            "wal_level": "logical",
            "max_replication_slots": 32,
            "max_wal_senders": 32,
        }
        options = [f"--{name}={value}" for name, value in settings.items()]
        return [programs / "postgres", "-D", self._cluster, *options]

    def answers(self) -> bool:
        try:
            psycopg.connect(self.url(), connect_timeout=5).close()
        except psycopg.OperationalError:
            return False
        return True

    def launch_options(self) -> dict[str, Any]:
        if os.geteuid() != 0:
            return {}
        user = pwd.getpwnam(UNPRIVILEGED_USER)
        return {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": [], "cwd": "/"}

    @property
    def _cluster(self) -> Path:
        return self.data.resolve() / "cluster"

    def _create_cluster(self, programs: Path) -> None:
        remove(self.data)
        data = make_reachable(self.data)
        data.mkdir(mode=0o700)
        password = data / "password"
        password.write_text(self.memory.secret("postgres"))
        if owner := self.launch_options():
            for path in (password, data):
                os.chown(path, owner["user"], owner["group"])
        options = ["--username=postgres", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"]
        self.initialise([programs / "initdb", *options, f"--pwfile={password}", self._cluster])
        password.unlink()
