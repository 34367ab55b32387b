"""A process that outlives its launcher, and is found again by its record."""

import json
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from devstack.folders import write_private
from devstack.waiting import wait_until


class Process:
    """Recorded by pid and start time, so that a stranger who inherits the pid is left alone."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.log_file = folder / "log"
        self._record = folder / "process.json"
        self._child: subprocess.Popen[bytes] | None = None

    def launch(self, command: Sequence[str | Path], env: Mapping[str, str], **popen: Any) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with self.log_file.open("ab") as log:
            self._child = subprocess.Popen(
                command,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **{"cwd": self.folder, **popen},
            )
        pid = self._child.pid
        write_private(
            self._record, json.dumps({"pid": pid, "started": _started(psutil.Process(pid))})
        )

    @property
    def pid(self) -> int | None:
        """None unless the recorded process is running."""
        found = self._find()
        return found.pid if found else None

    @property
    def running(self) -> bool:
        return self._find() is not None

    @property
    def exit_code(self) -> int | None:
        """Known only to the object that launched the process."""
        return self._child.poll() if self._child else None

    @property
    def logs(self) -> str:
        return self.log_file.read_text(errors="replace") if self.log_file.exists() else ""

    def family(self) -> list[psutil.Process]:
        """The process and its descendants."""
        with suppress(psutil.NoSuchProcess):
            if found := self._find():
                return [found, *found.children(recursive=True)]
        return []

    def cpu_seconds(self) -> float:
        """User and system time of the family, with the children that have already ended."""
        total = 0.0
        for member in self.family():
            with suppress(psutil.NoSuchProcess):
                times = member.cpu_times()
                total += times.user + times.system + times.children_user + times.children_system
        return total

    def send_signal(self, number: int) -> None:
        with suppress(psutil.NoSuchProcess):
            if found := self._find():
                found.send_signal(number)

    def end(self, number: int = signal.SIGTERM, patience_seconds: float = 30) -> None:
        """Signal the process, wait for it, then kill whatever is left of its family."""
        family = self.family()
        self.send_signal(number)
        with suppress(TimeoutError):
            wait_until(lambda: not self.running, patience_seconds)
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        wait_until(lambda: not any(map(_alive, family)))
        if self._child:
            self._child.wait()
        self._record.unlink(missing_ok=True)

    def _find(self) -> psutil.Process | None:
        try:
            record = json.loads(self._record.read_text())
            found = psutil.Process(record["pid"])
            if abs(_started(found) - record["started"]) < 0.005 and _alive(found):
                return found
        except (FileNotFoundError, psutil.NoSuchProcess):
            pass
        return None


def _started(process: psutil.Process) -> float:
    """Counted from boot, which a change of the clock does not move."""
    return process.create_time() - psutil.boot_time()


def _alive(process: psutil.Process) -> bool:
    try:
        # A killed process looks like a zombie while its other threads still hold its ports.
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    except psutil.NoSuchProcess:
        return False
