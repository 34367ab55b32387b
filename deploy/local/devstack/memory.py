"""The ports and secrets that a process keeps over restarts, one file each."""

import secrets
from collections.abc import Callable
from pathlib import Path

from devstack.console import progress
from devstack.folders import locked, write_private
from devstack.ports import free_port, is_free


class Memory:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def port(self, name: str = "main") -> int:
        return int(self._value(f"{name}.port", lambda: str(free_port())))

    def secret(self, name: str) -> str:
        return self._value(f"{name}.secret", lambda: secrets.token_hex(20))

    def forget_taken_ports(self) -> None:
        """Call this while the owner is stopped: a port that is in use is then a stranger's."""
        for file in self._folder.glob("*.port"):
            if not is_free(int(file.read_text())):
                progress(f"Port {file.read_text()} is taken: {self._folder.name} moves to another")
                file.unlink()

    def _value(self, name: str, make: Callable[[], str]) -> str:
        file = self._folder / name
        with locked(self._folder / "memory.lock"):
            if not file.exists():
                write_private(file, make())
            return file.read_text()
