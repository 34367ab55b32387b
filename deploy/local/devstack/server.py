"""The life cycle that every server of a stack shares."""

import os
import signal
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

from devstack.console import StackError, progress
from devstack.folders import locked, remove
from devstack.memory import Memory
from devstack.process import Process
from devstack.waiting import wait_until

START_SECONDS = 240


class Server(Process, ABC):
    """A server whose data, ports and secrets stay in one folder over restarts."""

    stop_signal: ClassVar[int] = signal.SIGTERM
    stop_seconds: ClassVar[float] = 30

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.name = folder.name
        self.data = folder / "data"
        self.memory = Memory(folder)
        self.started_here = False

    @abstractmethod
    def prepare(self) -> Sequence[str | Path]:
        """Install and configure what is missing, and give the command that runs the server."""

    @abstractmethod
    def answers(self) -> bool:
        """Whether the server does its job now."""

    def start(self) -> Self:
        """Return once the server answers. One that is already running is left as it is."""
        with locked(self.folder / "lock"):
            if not self.running:
                self.memory.forget_taken_ports()
                command = self.prepare()
                progress(f"Starting {self.name}")
                self.started_here = True
                self.launch(command, self.environment(), **self.launch_options())
        try:
            wait_until(self._answers_or_died, START_SECONDS)
        except TimeoutError:
            raise self._failure(f"did not answer within {START_SECONDS} s") from None
        return self

    def stop(self) -> None:
        self._end(self.stop_signal)

    def kill(self) -> None:
        """End the server as a crash would."""
        self._end(signal.SIGKILL)

    def restart(self) -> Self:
        self.stop()
        return self.start()

    def erase(self) -> None:
        """End the server and delete its data."""
        self.kill()
        remove(self.folder)

    @property
    def port(self) -> int:
        return self.memory.port()

    def environment(self) -> dict[str, str]:
        """Little is inherited, so that the user's PGPORT or JAVA_TOOL_OPTIONS changes nothing."""
        return {"PATH": os.defpath, "HOME": str(self.folder), "TZ": "UTC"}

    def launch_options(self) -> dict[str, Any]:
        return {}

    def initialise(self, command: Sequence[str | Path], **run: Any) -> None:
        """Run a set-up program to its end, with its output in the server's log."""
        with self.log_file.open("ab") as log:
            options = {"cwd": self.folder, **self.launch_options(), **run}
            done = subprocess.run(
                command, env=self.environment(), stdout=log, stderr=log, **options
            )
        if done.returncode:
            raise self._failure("could not be set up")

    def _end(self, number: int) -> None:
        if self.folder.exists():
            with locked(self.folder / "lock"):
                self.end(number, self.stop_seconds)

    def _answers_or_died(self) -> bool:
        if not self.running:
            raise self._failure("exited")
        return self.answers()

    def _failure(self, what: str) -> StackError:
        return StackError(f"{self.logs[-3000:]}\n{self.name} {what}. Its log is {self.log_file}")
