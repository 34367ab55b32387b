"""A service process, started as its users start it."""

import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from prometheus_client.parser import text_string_to_metric_families

from devstack import web
from devstack.console import StackError
from devstack.ports import HOST, free_port
from devstack.process import Process
from devstack.waiting import wait_until

PREFIX = "AFTERCOMMIT_"
_TAKEN_AS_WRITTEN = (PREFIX, "AWS_", "OTEL_", "GOOGLE_", "PYTHON", "SSL_")
_NOT_INHERITED = (PREFIX, "AWS_", "OTEL_", "GOOGLE_")

Command = str | Sequence[object]
Settings = Mapping[str, object]


def variables(settings: Settings) -> dict[str, str]:
    """Settings as environment variables: prefixed, lists joined by commas, None left out."""
    return {
        name if name.startswith(_TAKEN_AS_WRITTEN) else PREFIX + name: (
            ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        )
        for name, value in settings.items()
        if value is not None
    }


def environment(settings: Settings) -> dict[str, str]:
    """The caller's environment, without its own settings, cloud credentials and proxies."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_NOT_INHERITED) and not name.lower().endswith("_proxy")
    }
    return {
        **inherited,
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
        "PYTHONUNBUFFERED": "1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_GCE_CHECK": "true",
        **variables(settings),
    }


def words(command: Command) -> list[str]:
    return shlex.split(command) if isinstance(command, str) else [str(word) for word in command]


def run_command(
    command: Command, env: Settings | None = None, *, check: bool = False, timeout: float = 120
) -> subprocess.CompletedProcess[str]:
    """Run a command such as `aftercommit-scheduler migrate` to its end."""
    done = subprocess.run(
        words(command),
        env=environment(env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    if check and done.returncode:
        raise StackError(f"{done.stdout}{done.stderr}\n`{shlex.join(done.args)}` failed.")
    return done


class Service(Process):
    """One replica. It keeps its ports and its log over restarts."""

    def __init__(self, folder: Path, command: Command, env: Settings | None = None) -> None:
        super().__init__(folder)
        self.command = words(command)
        self.env = variables(env or {})
        if f"{PREFIX}OPS_PORT" not in self.env:
            self.env[f"{PREFIX}OPS_PORT"] = str(free_port())

    @property
    def ops_url(self) -> str:
        return f"http://{HOST}:{self.env[f'{PREFIX}OPS_PORT']}"

    def start(self) -> Self:
        """Return at once; `ready` waits."""
        if not self.running:
            self.launch(self.command, environment(self.env))
        return self

    def ready(self, timeout: float = 120, url: str | None = None) -> Self:
        """Wait until /readyz, or else this URL, answers with success."""

        def answers() -> bool:
            if not self.running:
                raise self._failure(f"exited with {self.exit_code}")
            return web.is_ok(url or f"{self.ops_url}/readyz")

        try:
            wait_until(answers, timeout)
        except TimeoutError:
            raise self._failure(f"was not ready within {timeout:g} s") from None
        return self

    def kill(self) -> None:
        self.end(signal.SIGKILL)

    def terminate(self, timeout: float = 60) -> int | None:
        """Send SIGTERM, and give the exit code: -9 if the process had to be killed."""
        self.end(signal.SIGTERM, timeout)
        return self.exit_code

    def restart(self) -> Self:
        self.terminate()
        return self.start()

    def wait(self, timeout: float = 60) -> int | None:
        """The exit code of a process that ends by itself."""
        wait_until(lambda: self.exit_code is not None, timeout)
        return self.exit_code

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples that have this name and these labels; 0 if there is none."""
        page = web.client().get(f"{self.ops_url}/metrics").raise_for_status().text
        return sum(
            sample.value
            for family in text_string_to_metric_families(page)
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def _failure(self, what: str) -> StackError:
        return StackError(f"{self.logs[-5000:]}\n`{shlex.join(self.command)}` {what}.")
