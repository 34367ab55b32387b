"""The open sockets by file descriptor, and the cheapest way to write to many of them."""

import os
from array import array
from typing import Protocol

from .frames import Close


class Outlet(Protocol):
    closed: bool

    def close(self, code: Close, reason: str) -> None: ...

    def send(self, frames: bytes) -> None:
        """Writes through the transport, which queues what the kernel does not take."""

    def can_queue(self, size: int) -> bool: ...


class Outlets:
    """Fan-out goes from a descriptor straight to the system call.

    With thousands of sockets, every object on the way through a transport is a cache miss, and
    together they cost a third as much as the write. An event loop closes a descriptor only after
    `connection_lost`, so one that is listed here cannot have passed to another client.
    """

    def __init__(self) -> None:
        self.open: dict[int, Outlet] = {}
        self.congested: set[int] = set()
        """Those whose transport holds unsent bytes, which later bytes must not overtake."""

    def write(self, frames: dict[int, bytes]) -> None:
        """Sends each descriptor its bytes, in order with whatever else it is sent."""
        for descriptor in frames.keys() & self.congested:
            self.open[descriptor].send(frames.pop(descriptor))
        # The writes cost less in about the order in which the kernel allocated the sockets.
        descriptors = array("i", sorted(frames))
        payloads = list(map(frames.__getitem__, descriptors))
        # Each system call leaves the caches cold, so the loop runs in C, over adjacent memory.
        writes = map(os.write, descriptors, payloads)
        taken: list[int] = []
        while len(taken) < len(frames):
            try:
                taken.extend(writes)
            except OSError:  # The transport meets the same error, and waits or closes.
                taken.append(0)
        if sum(taken) < sum(map(len, payloads)):
            for descriptor, data, size in zip(descriptors, payloads, taken, strict=True):
                if size < len(data):
                    self.open[descriptor].send(data[size:])
