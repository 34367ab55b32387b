"""Loopback ports that collide with nothing."""

import random
import socket

from devstack.console import StackError
from devstack.folders import RUN, locked, write_private

HOST = "127.0.0.1"

# Below the ports that the kernel gives to outgoing connections, one of which could otherwise take
# a server's port while it restarts.
PORTS = range(12_000, 32_000)


def free_port() -> int:
    """A port that nobody listens on, and that no other process of this clone was just given."""
    cursor = RUN / "ports" / "last"
    with locked(cursor.with_suffix(".lock")):
        last = int(cursor.read_text()) if cursor.exists() else random.choice(PORTS)
        for step in range(1, len(PORTS)):
            port = PORTS[(last - PORTS.start + step) % len(PORTS)]
            if is_free(port):
                write_private(cursor, str(port))
                return port
    raise StackError(f"No port is free between {PORTS.start} and {PORTS.stop}.")


def is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True


def accepts(port: int) -> bool:
    try:
        socket.create_connection((HOST, port), timeout=5).close()
    except OSError:
        return False
    return True
